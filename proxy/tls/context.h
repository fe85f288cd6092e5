/* What a process's TLS sessions share: roots, the authority and the listener's certificate. */
#pragma once

#include "policy/config/policy.h"

enum {
    TLS_THREADS_MAX = 64,     /* handshakes that compute at once */
    TLS_PEER_THREADS_MAX = 8, /* those of one peer, or fewer with fewer cores */
};

struct tls_context;

/*
 * For the supervisor: reads and checks every file that the policy's TLS needs, and appends them as
 * bytes for tls_context_load, to be wiped after use. Reads nothing for a policy with no TLS.
 */
bool tls_material_gather(const struct policy *policy, bool standalone, struct buffer *out,
                         struct fault *fault);

/* Keys are made, and roots parsed, when a session first needs them. */
struct tls_context *tls_context_new(void);

/* At start and on reload. Opens no file. Open sessions keep what they began with. */
bool tls_context_load(struct tls_context *context, struct slice material, struct fault *fault);

/* For a process that is not confined: a context that can verify servers, whatever the policy. */
struct tls_context *tls_context_for_client(const struct policy *policy, struct fault *fault);

/* Appends the authority's certificate as PEM. A run's authority is made by the first use. */
bool tls_context_authority(struct tls_context *context, struct buffer *out, struct fault *fault);

/* Whether `postern proxy` has a certificate, so that its listener speaks TLS and nothing else. */
bool tls_context_listens(const struct tls_context *context);

/* It lasts until its sessions have ended too. Accepts NULL. */
void tls_context_free(struct tls_context *context);
