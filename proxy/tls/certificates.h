/* What sessions get from a context: certificates, which the caller releases, and threads. */
#pragma once

#include "proxy/threads/pool.h"
#include "proxy/tls/chain.h"
#include "proxy/tls/context.h"

enum {
    CERTIFICATES_LEAVES_MAX = 256 /* past it, the one unused for longest is dropped */
};

/* These two may be slow, and are for any thread. */
struct chain *certificates_roots(struct tls_context *context, struct fault *fault);
struct chain *certificates_leaf(struct tls_context *context, const struct target *host,
                                struct fault *fault);

/* Either is NULL when the policy names none. */
struct chain *certificates_listener(struct tls_context *context);
struct chain *certificates_client_roots(struct tls_context *context);

struct pool *tls_context_handshakes(const struct tls_context *context);
struct pool *tls_context_decrypters(const struct tls_context *context);

/* Keeps the context until one more tls_context_free. */
struct tls_context *tls_context_hold(struct tls_context *context);
