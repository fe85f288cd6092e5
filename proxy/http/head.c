#include "proxy/http/head.h"

#include <string.h>
#include <strings.h>

static bool is_token_byte(uint8_t byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || (byte != 0 && strchr("-!#$%&'*+.^_`|~", byte) != NULL);
}

bool http_is_token(struct slice text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!is_token_byte((uint8_t)text.at[i]))
            return false;
    return text.length > 0;
}

bool http_is_text(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        const uint8_t byte = (uint8_t)text.at[i];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            return false;
    }
    return true;
}

/* A bare LF ends a line too. That is safe because every head is written afresh. */
static bool take_line(struct slice *rest, struct slice *line)
{
    if (!slice_cut(rest, '\n', line))
        return false;
    if (line->length > 0 && line->at[line->length - 1] == '\r')
        line->length--;
    return true;
}

static bool parse_version(struct http_head *head, struct slice text)
{
    if (text.length != sizeof("HTTP/1.1") - 1 || !slice_starts(text, "HTTP/1.") ||
        text.at[7] < '0' || text.at[7] > '9')
        return false;
    head->minor = text.at[7] != '0';
    return true;
}

/* The next three return the problem, or NULL. */

static const char *parse_request_line(struct http_head *head, struct slice line)
{
    if (!http_is_text(line) || !slice_cut(&line, ' ', &head->method) ||
        !slice_cut(&line, ' ', &head->target) || !http_is_token(head->method) ||
        head->target.length == 0 || memchr(head->target.at, '\t', head->target.length) != NULL)
        return "the request line is not METHOD TARGET HTTP/1.1";
    return parse_version(head, line) ? NULL : "the request is not HTTP/1.0 or HTTP/1.1";
}

static const char *parse_status_line(struct http_head *head, struct slice line)
{
    struct slice version;
    struct slice code;
    uint64_t status = 0;

    (void)slice_cut(&line, ' ', &version);
    (void)slice_cut(&line, ' ', &code);
    if (!parse_version(head, version) || code.length != 3 || !slice_number(code, 999, &status) ||
        status < 100 || !http_is_text(line))
        return "the status line is not HTTP/1";
    head->status = (uint16_t)status;
    head->phrase = line;
    return NULL;
}

const char *http_parse_field(struct http_field *field, struct slice line, bool in_response)
{
    if (slice_starts(line, " ") || slice_starts(line, "\t"))
        return "a header is folded over lines";
    if (!slice_cut(&line, ':', &field->name))
        return "a header has no colon";
    /* RFC 9112 section 5.1: blanks before the colon are refused in one and removed in the other. */
    if (in_response)
        field->name = slice_trim(field->name);
    field->value = slice_trim(line);
    if (!http_is_token(field->name))
        return "a header's name is not a token";
    return http_is_text(field->value) ? NULL : "a header holds a control character";
}

static enum http_parse refuse(struct http_head *head, enum http_parse how, const char *problem)
{
    head->problem = problem;
    return how;
}

static enum http_parse parse(struct http_head *head, struct slice bytes, bool is_response)
{
    struct slice rest = {bytes.at, bytes.length < HTTP_HEAD_MAX ? bytes.length : HTTP_HEAD_MAX};
    struct slice line;
    bool has_begun = false;

    *head = (struct http_head){.fields = head->fields};
    if (bytes.length > 0 && !is_token_byte((uint8_t)bytes.at[0]) && bytes.at[0] != '\r' &&
        bytes.at[0] != '\n')
        return refuse(head, HTTP_MALFORMED, "it is not HTTP");
    while (take_line(&rest, &line)) {
        if (line.length == 0 && has_begun) {
            head->length = (size_t)(rest.at - bytes.at);
            return HTTP_COMPLETE;
        }
        if (line.length == 0)
            continue;
        if (!has_begun)
            head->problem =
                is_response ? parse_status_line(head, line) : parse_request_line(head, line);
        else if (head->field_count == HTTP_FIELDS_MAX)
            return refuse(head, HTTP_TOO_LARGE, "the head has over 256 headers");
        else
            head->problem = http_parse_field(&head->fields[head->field_count++], line, is_response);
        if (head->problem != NULL)
            return HTTP_MALFORMED;
        has_begun = true;
    }
    if (bytes.length >= HTTP_HEAD_MAX)
        return refuse(head, HTTP_TOO_LARGE, "the head is over 32 KiB");
    return HTTP_INCOMPLETE;
}

enum http_parse http_parse_request(struct http_head *head, struct slice bytes)
{
    return parse(head, bytes, false);
}

enum http_parse http_parse_response(struct http_head *head, struct slice bytes)
{
    return parse(head, bytes, true);
}

bool http_worth_parsing(struct slice bytes, size_t seen)
{
    const struct slice fresh = slice_skip(bytes, seen);

    return fresh.length > 0 && (seen == 0 || bytes.length >= HTTP_HEAD_MAX ||
                                memchr(fresh.at, '\n', fresh.length) != NULL);
}

size_t http_find(const struct http_head *head, const char *name, struct slice *value)
{
    size_t count = 0;

    if (value != NULL)
        *value = slice_of("");
    for (size_t i = 0; i < head->field_count; i++)
        if (slice_is_nocase(head->fields[i].name, name) && count++ == 0 && value != NULL)
            *value = head->fields[i].value;
    return count;
}

bool http_same_name(struct slice one, struct slice other)
{
    return one.length == other.length && one.length > 0 &&
           strncasecmp(one.at, other.at, one.length) == 0;
}

bool http_is_among(struct slice name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (slice_is_nocase(name, names[i]))
            return true;
    return false;
}

bool http_next_item(const struct http_head *head, const char *name, struct http_cursor *cursor,
                    struct slice *item)
{
    for (;;) {
        while (cursor->rest.length > 0) {
            (void)slice_cut(&cursor->rest, ',', item);
            *item = slice_trim(*item);
            if (item->length > 0)
                return true;
        }
        if (cursor->field == head->field_count)
            return false;
        if (slice_is_nocase(head->fields[cursor->field].name, name))
            cursor->rest = head->fields[cursor->field].value;
        cursor->field++;
    }
}

bool http_lists(const struct http_head *head, const char *name, struct slice token)
{
    struct http_cursor cursor = {0};
    struct slice item;

    while (http_next_item(head, name, &cursor, &item))
        if (http_same_name(item, token))
            return true;
    return false;
}

void http_add_field(struct buffer *out, struct slice name, struct slice value)
{
    buffer_add(out, name);
    buffer_add_text(out, ": ");
    buffer_add(out, value);
    buffer_add_text(out, "\r\n");
}

void http_join(const struct http_head *head, const char *name, struct buffer *out)
{
    for (size_t i = 0; i < head->field_count; i++) {
        if (!slice_is_nocase(head->fields[i].name, name))
            continue;
        buffer_add_text(out, out->length > 0 ? ", " : "");
        buffer_add(out, head->fields[i].value);
    }
}
