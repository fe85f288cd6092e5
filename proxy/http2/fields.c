#include "proxy/http2/fields.h"

#include <stdlib.h>

enum {
    ADDED_FIELDS_MAX = 4 /* :method, :scheme, :path and te, which have no line of their own */
};

#define CHUNKED_LINE "transfer-encoding: chunked\r\n"

static size_t size_of(const struct fields *fields)
{
    return fields->method.length + fields->authority.length + fields->path.length +
           fields->cookies.length + fields->lines.length;
}

/* nghttp2 has checked that each comes once, before the other fields, and suits the message. */
static void add_pseudo_field(struct fields *fields, struct slice name, struct slice value)
{
    if (slice_is(name, ":method"))
        buffer_add(&fields->method, value);
    else if (slice_is(name, ":authority"))
        buffer_add(&fields->authority, value);
    else if (slice_is(name, ":path"))
        buffer_add(&fields->path, value);
    else if (slice_is(name, ":status"))
        buffer_add(&fields->status, value);
}

bool fields_add(struct fields *fields, struct slice name, struct slice value)
{
    if (size_of(fields) > HTTP_HEAD_MAX)
        return true;
    if (!http_is_text(value))
        return false;
    if (slice_starts(name, ":")) {
        add_pseudo_field(fields, name, value);
        return !slice_has(value, ' ');
    }
    if (!http_is_token(name))
        return false;
    /* A Host that differs from :authority stays, and the request is refused for having two. */
    if (slice_is(name, "host") && http_same_name(value, buffer_slice(&fields->authority)))
        return true;
    fields->has_length |= slice_is(name, "content-length");
    if (slice_is(name, "cookie")) {
        buffer_add_text(&fields->cookies, fields->cookies.length > 0 ? "; " : "");
        buffer_add(&fields->cookies, value);
    } else {
        http_add_field(&fields->lines, name, value);
    }
    return true;
}

void fields_write_trailers(const struct fields *fields, struct buffer *out)
{
    buffer_add(out, buffer_slice(&fields->lines));
    if (fields->cookies.length > 0)
        http_add_field(out, slice_of("cookie"), buffer_slice(&fields->cookies));
    out->failed |= fields->method.failed || fields->authority.failed || fields->path.failed ||
                   fields->status.failed || fields->cookies.failed || fields->lines.failed;
}

void fields_write_request(const struct fields *fields, bool has_body, struct buffer *out)
{
    /* HTTP/1 servers answer these with 411 unless they state a length. */
    static const char *const with_body[] = {"POST", "PUT", "PATCH"};
    const struct buffer *target = fields->path.length > 0 ? &fields->path : &fields->authority;

    buffer_printf(out, "%s %s HTTP/1.1\r\n", buffer_text(&fields->method), buffer_text(target));
    if (fields->authority.length > 0)
        http_add_field(out, slice_of("host"), buffer_slice(&fields->authority));
    fields_write_trailers(fields, out);
    if (!fields->has_length && has_body)
        buffer_add_text(out, CHUNKED_LINE);
    else if (!fields->has_length &&
             http_is_among(buffer_slice(&fields->method), with_body, COUNT_OF(with_body)))
        buffer_add_text(out, "content-length: 0\r\n");
    buffer_add_text(out, "\r\n");
}

void fields_write_response(const struct fields *fields, struct buffer *out)
{
    buffer_printf(out, "HTTP/1.1 %s \r\n", buffer_text(&fields->status));
    fields_write_trailers(fields, out);
    buffer_add_text(out, fields->has_length ? "\r\n" : CHUNKED_LINE "\r\n");
}

void fields_clear(struct fields *fields)
{
    buffer_free(&fields->method);
    buffer_free(&fields->authority);
    buffer_free(&fields->path);
    buffer_free(&fields->status);
    buffer_free(&fields->cookies);
    buffer_free(&fields->lines);
    fields->has_length = false;
}

static bool make_room(struct field_list *list, struct slice text)
{
    size_t lines = 0;

    for (struct slice line; slice_cut(&text, '\n', &line);)
        lines++;
    *list = (struct field_list){.at = calloc(lines + ADDED_FIELDS_MAX, sizeof(*list->at))};
    return list->at != NULL;
}

/* nghttp2 only copies these, in lower case, but its pointers are not const. */
static void add(struct field_list *list, struct slice name, struct slice value)
{
    const union {
        const char *given;
        uint8_t *taken;
    } name_at = {name.at}, value_at = {value.at};

    list->at[list->count++] = (nghttp2_nv){name_at.taken, value_at.taken, name.length, value.length,
                                           NGHTTP2_NV_FLAG_NONE};
}

static struct slice take_line(struct slice *text)
{
    struct slice line;

    (void)slice_cut(text, '\n', &line);
    if (slice_ends(line, "\r"))
        line.length--;
    return line;
}

/* The proxy writes Host as a request's first field, which is where :authority belongs. */
static void add_lines(struct field_list *list, struct slice text)
{
    static const char *const of_http1[] = {"Connection", "Transfer-Encoding"};
    struct slice name;

    for (struct slice line = take_line(&text); line.length > 0; line = take_line(&text)) {
        (void)slice_cut(&line, ':', &name);
        if (!http_is_among(name, of_http1, COUNT_OF(of_http1)))
            add(list, slice_is_nocase(name, "Host") ? slice_of(":authority") : name,
                slice_trim(line));
    }
}

bool field_list_of_request(struct field_list *list, struct slice head, bool is_secure,
                           bool wants_trailers)
{
    struct slice line = take_line(&head);
    struct slice word;

    if (!make_room(list, head))
        return false;
    (void)slice_cut(&line, ' ', &word);
    add(list, slice_of(":method"), word);
    add(list, slice_of(":scheme"), slice_of(is_secure ? "https" : "http"));
    (void)slice_cut(&line, ' ', &word);
    add(list, slice_of(":path"), word);
    add_lines(list, head);
    if (wants_trailers)
        add(list, slice_of("te"), slice_of("trailers"));
    return true;
}

bool field_list_of_response(struct field_list *list, struct slice head)
{
    struct slice line = take_line(&head);
    struct slice word;

    if (!make_room(list, head))
        return false;
    (void)slice_cut(&line, ' ', &word);
    (void)slice_cut(&line, ' ', &word);
    add(list, slice_of(":status"), word);
    add_lines(list, head);
    return true;
}

bool field_list_of_trailers(struct field_list *list, struct slice lines)
{
    if (!make_room(list, lines))
        return false;
    add_lines(list, lines);
    return true;
}

void field_list_free(struct field_list *list)
{
    free(list->at);
    *list = (struct field_list){0};
}
