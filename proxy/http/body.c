#include "proxy/http/body.h"

#include <string.h>

/* The next two return the problem, or NULL. */

static const char *read_length(struct body *body, const struct http_head *head)
{
    struct http_cursor cursor = {0};
    struct slice item;
    uint64_t length = 0;
    size_t count = 0;

    while (http_next_item(head, "Content-Length", &cursor, &item)) {
        if (!slice_number(item, INT64_MAX, &length))
            return "Content-Length is not a number";
        if (count++ > 0 && length != body->left)
            return "there are two different Content-Lengths";
        body->left = length;
    }
    body->framing = BODY_LENGTH;
    body->state = length > 0 ? BODY_IN_DATA : BODY_DONE;
    return count >= http_find(head, "Content-Length", NULL) ? NULL : "Content-Length is empty";
}

static const char *read_framing(struct body *body, const struct http_head *head)
{
    struct slice coding;
    const size_t codings = http_find(head, "Transfer-Encoding", &coding);
    const bool has_length = http_find(head, "Content-Length", NULL) > 0;

    if (codings == 0)
        return has_length ? read_length(body, head) : NULL;
    if (has_length)
        return "both Content-Length and Transfer-Encoding are given";
    if (head->minor == 0)
        return "HTTP/1.0 has no Transfer-Encoding";
    if (codings > 1 || !slice_is_nocase(coding, "chunked"))
        return "Transfer-Encoding is not just chunked";
    *body = (struct body){.framing = BODY_CHUNKED, .state = BODY_AT_SIZE};
    return NULL;
}

bool body_of_request(struct body *body, struct http_head *head)
{
    *body = (struct body){0};
    head->problem = read_framing(body, head);
    return head->problem == NULL;
}

bool body_of_response(struct body *body, struct http_head *head, bool answers_head)
{
    *body = (struct body){0};
    if (answers_head || head->status < 200 || head->status == 204 || head->status == 304)
        return true;
    head->problem = read_framing(body, head);
    if (body->framing == BODY_NONE)
        *body = BODY_ENDLESS;
    return head->problem == NULL;
}

/*
 * BODY_DATA for a line. Only CRLF ends one here: parsers that disagree about a bare LF in a chunk's
 * extension are how requests get smuggled.
 */
static enum body_step take_line(struct slice *input, size_t most, struct slice *line)
{
    struct slice rest = {input->at, input->length < most ? input->length : most};

    if (!slice_cut(&rest, '\n', line))
        return input->length < most ? BODY_NEEDS_MORE : BODY_BROKEN;
    if (!slice_ends(*line, "\r"))
        return BODY_BROKEN;
    *input = slice_skip(*input, line->length + 1);
    line->length--;
    return http_is_text(*line) ? BODY_DATA : BODY_BROKEN;
}

static int hex_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    digit |= 0x20;
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

/* Extensions are passed over, and never forwarded. */
static bool read_size(struct body *body, struct slice line)
{
    uint64_t size = 0;
    size_t digits = 0;

    for (; digits < line.length && hex_value(line.at[digits]) >= 0; digits++) {
        if (size > INT64_MAX / 16)
            return false;
        size = size * 16 + (uint64_t)hex_value(line.at[digits]);
    }
    line = slice_trim(slice_skip(line, digits));
    body->state = size > 0 ? BODY_IN_DATA : BODY_IN_TRAILERS;
    body->left = size > 0 ? size : BODY_TRAILERS_MAX;
    return digits > 0 && (line.length == 0 || line.at[0] == ';');
}

static enum body_step take_data(struct body *body, struct slice *input, struct slice *piece)
{
    if (input->length == 0)
        return BODY_NEEDS_MORE;
    *piece = *input;
    if (body->framing != BODY_UNTIL_CLOSE) {
        if (piece->length > body->left)
            piece->length = (size_t)body->left;
        body->left -= piece->length;
        if (body->left == 0)
            body->state = body->framing == BODY_CHUNKED ? BODY_AFTER_DATA : BODY_DONE;
    }
    *input = slice_skip(*input, piece->length);
    return BODY_DATA;
}

static enum body_step take_trailer(struct body *body, struct slice *input, struct slice *piece)
{
    const enum body_step step = take_line(input, (size_t)body->left, piece);
    struct http_field field;

    if (step != BODY_DATA)
        return step;
    if (piece->length == 0) {
        body->state = BODY_DONE;
        return BODY_END;
    }
    body->left -= piece->length + 2;
    return http_parse_field(&field, *piece, false) == NULL ? BODY_TRAILER : BODY_BROKEN;
}

enum body_step body_next(struct body *body, struct slice *input, struct slice *piece)
{
    enum body_step step = BODY_DATA;
    struct slice line;

    if (body->state == BODY_AFTER_DATA && (step = take_line(input, 2, &line)) == BODY_DATA)
        body->state = BODY_AT_SIZE;
    if (body->state == BODY_AT_SIZE &&
        (step = take_line(input, BODY_CHUNK_LINE_MAX, &line)) == BODY_DATA &&
        !read_size(body, line))
        return BODY_BROKEN;
    if (step != BODY_DATA)
        return step;
    if (body->state == BODY_IN_DATA)
        return take_data(body, input, piece);
    return body->state == BODY_IN_TRAILERS ? take_trailer(body, input, piece) : BODY_END;
}
