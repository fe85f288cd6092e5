/* Writes the responses that the proxy makes itself. Each closes an HTTP/1 connection. Pure. */
#pragma once

#include "policy/base/buffer.h"

struct reply {
    uint16_t status;
    const char *error;  /* a proxy error type of RFC 9209 */
    const char *fields; /* whole lines to add, or NULL */
    bool without_body;  /* for HEAD */
};

/*
 * Clients show different parts of a response, so the text, which is printable ASCII, goes into the
 * reason phrase, Proxy-Status and the body.
 */
void reply_format(struct reply reply, const char *text, struct buffer *out);

/* Whether a Content-Type is that of a gRPC call, whose client shows no part of such a response. */
bool reply_is_for_grpc(struct slice content_type);

/* Appends a head that says the same to gRPC: a call that ends with this status and phrase. */
void reply_format_grpc(uint16_t status, struct slice phrase, struct buffer *out);
