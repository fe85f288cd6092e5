#include "proxy/tls/context.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "policy/base/pack.h"
#include "proxy/threads/thread.h"
#include "proxy/tls/certificates.h"
#include "proxy/tls/issue.h"
#include "proxy/tls/material.h"

enum {
    LEAF_RENEWAL_SECONDS = ISSUE_LEAF_DAYS / 2 * ISSUE_DAY_SECONDS
};

struct leaf {
    char host[HOST_MAX + 1];
    struct chain *chain;
    time_t issued;
    uint64_t last_use;
};

/* What a reload replaces. */
struct certificates {
    struct buffer roots_text;
    struct chain *roots; /* parsed at first use, which takes longer than a whole launch */
    struct chain *authority;
    struct leaf *leaves; /* CERTIFICATES_LEAVES_MAX of them, once there is one */
    uint64_t uses;
    struct chain *listener, *client_roots; /* only the workers read these, so with no lock */
};

struct tls_context {
    _Atomic size_t holders;
    struct pool *handshakes, *decrypters;
    pthread_mutex_t lock;
    struct certificates held;
};

/*
 * A connection has one handshake at a time, so max_connections bounds their queue. Decrypting ahead
 * takes a second core beside the worker's, so at most half of them do it, and nothing queues.
 */
struct tls_context *tls_context_new(void)
{
    const size_t cores = thread_cores();
    const size_t for_a_peer = cores < TLS_PEER_THREADS_MAX ? cores : TLS_PEER_THREADS_MAX;
    struct tls_context *context = malloc(sizeof(*context));

    if (context == NULL)
        return NULL;
    *context = (struct tls_context){
        .holders = 1,
        .handshakes =
            pool_new((struct pool_limits){"handshake", TLS_THREADS_MAX, for_a_peer, SIZE_MAX}),
        .decrypters = pool_new((struct pool_limits){"decrypt", cores / 2, cores / 2, 0}),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (context->handshakes != NULL && context->decrypters != NULL)
        return context;
    tls_context_free(context);
    return NULL; /* NOLINT(clang-analyzer-unix.Malloc): that was its only holder */
}

struct tls_context *tls_context_hold(struct tls_context *context)
{
    context->holders++;
    return context;
}

struct pool *tls_context_handshakes(const struct tls_context *context)
{
    return context->handshakes;
}

struct pool *tls_context_decrypters(const struct tls_context *context)
{
    return context->decrypters;
}

static void clear(struct certificates *held)
{
    buffer_free(&held->roots_text);
    chain_release(&held->roots);
    chain_release(&held->authority);
    chain_release(&held->listener);
    chain_release(&held->client_roots);
    for (size_t i = 0; held->leaves != NULL && i < CERTIFICATES_LEAVES_MAX; i++)
        chain_release(&held->leaves[i].chain);
    free(held->leaves);
}

static bool unpack(struct certificates *held, struct slice material, struct fault *fault)
{
    struct slice parts[MATERIAL_KINDS];

    for (size_t i = 0; i < MATERIAL_KINDS; i++)
        if (!pack_take(&material, &parts[i]))
            return fault_set(fault, "the certificates did not reach the proxy whole");

    buffer_add(&held->roots_text, parts[MATERIAL_ROOTS]);
    if (held->roots_text.failed)
        return fault_memory(fault);
    if (parts[MATERIAL_AUTHORITY].length > 0) {
        held->authority =
            chain_with_key(parts[MATERIAL_AUTHORITY], parts[MATERIAL_AUTHORITY], fault);
        if (held->authority == NULL)
            return false;
    }
    if (parts[MATERIAL_CERTIFICATE].length > 0) {
        held->listener = chain_with_key(parts[MATERIAL_CERTIFICATE], parts[MATERIAL_KEY], fault);
        if (held->listener == NULL)
            return false;
    }
    if (parts[MATERIAL_CLIENT_ROOTS].length == 0)
        return true;
    held->client_roots = chain_of_roots(parts[MATERIAL_CLIENT_ROOTS], fault);
    return held->client_roots != NULL;
}

bool tls_context_load(struct tls_context *context, struct slice material, struct fault *fault)
{
    struct certificates fresh = {0};
    THREAD_LOCK(&context->lock);

    if (!unpack(&fresh, material, fault)) {
        clear(&fresh);
        return false;
    }
    if (fresh.authority == NULL) /* a run's own, which its sandbox trusts already */
        fresh.authority = chain_hold(context->held.authority);
    clear(&context->held);
    context->held = fresh;
    return true;
}

struct tls_context *tls_context_for_client(const struct policy *policy, struct fault *fault)
{
    struct tls_context *context = tls_context_new();

    if (context == NULL) {
        fault_format(fault, 0, "out of memory");
    } else if (!material_roots(policy, &context->held.roots_text, fault)) {
        tls_context_free(context);
        return NULL;
    }
    return context;
}

static bool have_authority(struct tls_context *context, struct fault *fault)
{
    if (context->held.authority == NULL)
        context->held.authority = issue_authority(fault);
    return context->held.authority != NULL;
}

bool tls_context_authority(struct tls_context *context, struct buffer *out, struct fault *fault)
{
    THREAD_LOCK(&context->lock);

    return have_authority(context, fault) &&
           issue_write_certificate(&context->held.authority->certificates, out, fault);
}

bool tls_context_listens(const struct tls_context *context)
{
    return context->held.listener != NULL;
}

void tls_context_free(struct tls_context *context)
{
    if (context == NULL || --context->holders > 0)
        return;
    clear(&context->held);
    pool_free(context->handshakes);
    pool_free(context->decrypters);
    free(context);
}

struct chain *certificates_roots(struct tls_context *context, struct fault *fault)
{
    THREAD_LOCK(&context->lock);

    /* No policy foresees a client that asks the proxy for a whole https:// URL. */
    if (context->held.roots_text.length == 0 &&
        !material_system_roots(&context->held.roots_text, fault))
        return NULL;
    if (context->held.roots == NULL)
        context->held.roots = chain_of_roots(buffer_slice(&context->held.roots_text), fault);
    if (context->held.roots == NULL)
        fault_format(fault, 0,
                     "there are no root certificates to verify it with: install ca-certificates, "
                     "or name a file with \"ca\" under [tls]");
    return chain_hold(context->held.roots);
}

/* The host's own place, or else the one unused for longest. */
static struct leaf *find_leaf(struct leaf *leaves, const char *host)
{
    struct leaf *oldest = leaves;

    for (struct leaf *leaf = leaves; leaf < leaves + CERTIFICATES_LEAVES_MAX; leaf++) {
        if (strcmp(leaf->host, host) == 0)
            return leaf;
        if (leaf->last_use < oldest->last_use)
            oldest = leaf;
    }
    return oldest;
}

struct chain *certificates_leaf(struct tls_context *context, const struct target *host,
                                struct fault *fault)
{
    THREAD_LOCK(&context->lock);
    const time_t now = time(NULL);

    if (!have_authority(context, fault))
        return NULL;
    if (context->held.leaves == NULL)
        context->held.leaves = calloc(CERTIFICATES_LEAVES_MAX, sizeof(*context->held.leaves));
    if (context->held.leaves == NULL) {
        fault_format(fault, 0, "out of memory");
        return NULL;
    }

    struct leaf *leaf = find_leaf(context->held.leaves, host->host);
    if (leaf->chain == NULL || strcmp(leaf->host, host->host) != 0 || now < leaf->issued ||
        now - leaf->issued > LEAF_RENEWAL_SECONDS) {
        chain_release(&leaf->chain);
        memcpy(leaf->host, host->host, sizeof(leaf->host));
        leaf->chain = issue_leaf(context->held.authority, host, fault);
        leaf->issued = now;
    }
    leaf->last_use = ++context->held.uses;
    return chain_hold(leaf->chain);
}

struct chain *certificates_listener(struct tls_context *context)
{
    return chain_hold(context->held.listener);
}

struct chain *certificates_client_roots(struct tls_context *context)
{
    return chain_hold(context->held.client_roots);
}
