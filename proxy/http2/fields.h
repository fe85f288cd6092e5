/*
 * Converts between HTTP/2's header blocks and the text of HTTP/1 heads. The rest of the proxy knows
 * heads only as that text, so one strict parser, one set of request rules and one swap of secrets
 * serve both versions. Pure.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "proxy/http/head.h"

/* A header block that is being received. Zero is an empty one. */
struct fields {
    struct buffer method, authority, path, status;
    struct buffer cookies; /* HTTP/2 may split them, and HTTP/1 takes one field */
    struct buffer lines;   /* all other fields */
    bool has_length;
};

/*
 * False for a field that HTTP/1 could not carry as it is. Once the block is longer than
 * HTTP_HEAD_MAX it grows no more, and the parser refuses its text as too large.
 */
bool fields_add(struct fields *fields, struct slice name, struct slice value);

/*
 * Each appends a whole head. Where a body of unknown length may follow, the head says
 * "Transfer-Encoding: chunked", although the body's bytes come without chunks.
 */
void fields_write_request(const struct fields *fields, bool has_body, struct buffer *out);
void fields_write_response(const struct fields *fields, struct buffer *out);

/* Appends the lines of a block of trailers. */
void fields_write_trailers(const struct fields *fields, struct buffer *out);

void fields_clear(struct fields *fields);

/* A header block to send. It points into the text that it was made from. */
struct field_list {
    nghttp2_nv *at;
    size_t count;
};

#define AUTO_FIELD_LIST __attribute__((cleanup(field_list_free)))

/* The text is the proxy's own writing, so it is sound. Each is false when out of memory. */
bool field_list_of_request(struct field_list *list, struct slice head, bool is_secure,
                           bool wants_trailers);
bool field_list_of_response(struct field_list *list, struct slice head);
bool field_list_of_trailers(struct field_list *list, struct slice lines);

void field_list_free(struct field_list *list);
