/* Parses the head of an HTTP/1 request or response (RFC 9112). Pure, and it copies nothing. */
#pragma once

#include "policy/base/buffer.h"

enum {
    HTTP_HEAD_MAX = 32 * 1024,
    HTTP_FIELDS_MAX = 256,
};

enum http_parse {
    HTTP_MALFORMED,
    HTTP_TOO_LARGE,
    HTTP_INCOMPLETE,
    HTTP_COMPLETE,
};

struct http_field {
    struct slice name, value;
};

/* Its slices point into the bytes that were parsed. */
struct http_head {
    size_t length;               /* with the empty line that ends it */
    uint8_t minor;               /* HTTP/1.0 or 1.1 */
    struct slice method, target; /* of a request */
    uint16_t status;             /* of a response */
    struct slice phrase;
    const char *problem; /* for HTTP_MALFORMED and HTTP_TOO_LARGE; quotes none of the input */
    size_t field_count;
    struct http_field *fields; /* the caller's room for HTTP_FIELDS_MAX */
};

/* Declares a head, with room for its fields. */
#define HTTP_HEAD(name)                                        \
    UNZEROED struct http_field name##_fields[HTTP_FIELDS_MAX]; \
    struct http_head name = {.fields = name##_fields}

enum http_parse http_parse_request(struct http_head *head, struct slice bytes);
enum http_parse http_parse_response(struct http_head *head, struct slice bytes);

/*
 * Whether parsing could give a new answer, when the first `seen` bytes were incomplete. It keeps a
 * head that comes a byte at a time from being parsed once for each.
 */
bool http_worth_parsing(struct slice bytes, size_t seen);

/* How many fields have that name. `value`, unless NULL, gets the first, or an empty slice. */
size_t http_find(const struct http_head *head, const char *name, struct slice *value);

/* Starts as zero. */
struct http_cursor {
    size_t field;
    struct slice rest;
};

/* Gives the comma-separated items of every field of that name, one for each call. */
bool http_next_item(const struct http_head *head, const char *name, struct http_cursor *cursor,
                    struct slice *item);

/* Whether any field of that name lists the token, in any case. */
bool http_lists(const struct http_head *head, const char *name, struct slice token);

/* Reads one line, without its end. Returns the problem, or NULL. */
const char *http_parse_field(struct http_field *field, struct slice line, bool in_response);

bool http_is_token(struct slice text);
bool http_is_text(struct slice text); /* no control character but tab */

/* Both ignore case. */
bool http_same_name(struct slice one, struct slice other);
bool http_is_among(struct slice name, const char *const *names, size_t count);

/* Appends "NAME: VALUE" and its line end. */
void http_add_field(struct buffer *out, struct slice name, struct slice value);

/* Fills an empty buffer with the values of every field of that name, as one list. */
void http_join(const struct http_head *head, const char *name, struct buffer *out);
