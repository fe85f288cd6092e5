/*
 * One HTTP exchange with an inspected host: stand-ins become values on the way out, and values
 * become stand-ins on the way back. Both have one length, so no Content-Length ever changes.
 *
 * Callers check `failed` on the buffers that they pass.
 */
#pragma once

#include "proxy/secrets/secrets.h"

struct swap;

/* `verified`: the request goes over verified TLS. Keeps nothing of `rules`. NULL without memory. */
struct swap *swap_new(const struct secrets *secrets, const struct rules *rules,
                      const struct target *target, bool verified);

/* Appends the head to send in place of `head`, which is whole, with CRLFs. Wipe `out` after use. */
void swap_request_head(struct swap *swap, struct slice head, struct buffer *out);

/* Looks for stand-ins in the next bytes of the request's body, which go on unchanged. */
void swap_request_body(struct swap *swap, struct slice bytes);

/* Whether a request's trailer of that name must not go on: some servers add them to the head. */
bool swap_withholds_trailer(const struct swap *swap, struct slice name);

/* Each call gives one more secret whose stand-in was seen but is not for this host, or NULL. */
const char *swap_next_stray(struct swap *swap);

/* Likewise for a stand-in that is for this host, but was in a header that is not its own. */
bool swap_next_misplaced(struct swap *swap, struct fault *notice);

/*
 * Appends a whole response head, interim or final, scrubbed. False for a response that cannot be
 * scrubbed, such as a compressed one: the client gets a 502 with the fault's text.
 */
bool swap_response_head(struct swap *swap, struct slice head, struct buffer *out,
                        struct fault *fault);

/*
 * Appends the next bytes of the body, scrubbed: without chunk framing, or after a 101 the raw
 * frames. It may keep back the start of a value, never the end of a line or of a gRPC message.
 * False for bytes that cannot be scrubbed: drop the response.
 */
bool swap_response_body(struct swap *swap, struct slice bytes, struct buffer *out);

/* Appends what was kept back, once the body has ended as its framing said it would. */
void swap_response_end(struct swap *swap, struct buffer *out);

/* Appends trailer lines, scrubbed. */
void swap_response_trailers(struct swap *swap, struct slice lines, struct buffer *out);

void swap_free(struct swap *swap);
