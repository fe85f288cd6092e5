/* Writes the responses that the proxy makes itself. Each closes its connection. Pure. */
#pragma once

#include "policy/text/buffer.h"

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
