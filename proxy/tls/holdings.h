/* How sessions get their certificates from a context. The caller releases what is returned. */
#pragma once

#include "proxy/tls/chain.h"
#include "proxy/tls/context.h"

enum {
    HOLDINGS_LEAVES_MAX = 256 /* past it, the one unused for longest is made again when needed */
};

struct chain *holdings_roots(struct tls_context *context, struct fault *fault);
struct chain *holdings_leaf(struct tls_context *context, const struct target *host,
                            struct fault *fault);

/* Either is NULL when the policy names none. */
struct chain *holdings_listener(struct tls_context *context);
struct chain *holdings_client_roots(struct tls_context *context);
