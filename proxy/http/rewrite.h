/*
 * Writes heads afresh for the next hop. Hop-by-hop fields are dropped, and the framing is stated as
 * this proxy understood it, so that the next reader cannot understand it otherwise. Pure.
 */
#pragma once

#include "proxy/http/request.h"

/* Appends all but the last, empty line. `whole_url` is for an upstream proxy. */
void rewrite_request(const struct request *request, const struct http_head *head, bool whole_url,
                     struct buffer *out);

/* How a response goes on to the client. */
struct rewrite_framing {
    const struct body *body;
    bool chunked;
    bool closing;
};

/* Appends a whole head, interim or final. */
void rewrite_response(const struct http_head *head, struct rewrite_framing framing,
                      struct buffer *out);

/* Whether a trailer of that name ends at this proxy. */
bool rewrite_drops_trailer(struct slice name);
