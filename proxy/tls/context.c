#include "proxy/tls/context.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "proxy/tls/holdings.h"
#include "proxy/tls/issue.h"
#include "proxy/tls/material.h"
#include "proxy/tls/parcel.h"

enum {
    LEAF_RENEWAL_SECONDS = ISSUE_LEAF_DAYS / 2 * ISSUE_DAY_SECONDS
};

struct leaf {
    char host[HOST_MAX + 1];
    struct chain *chain;
    time_t issued;
    uint64_t last_use;
};

struct tls_context {
    struct buffer roots_text;
    struct chain *roots; /* parsed at first use, which takes longer than a whole launch */
    struct chain *authority, *listener, *client_roots;
    struct leaf *leaves; /* HOLDINGS_LEAVES_MAX of them, once there is one */
    uint64_t uses;
};

struct tls_context *tls_context_new(void)
{
    return calloc(1, sizeof(struct tls_context));
}

static void clear(struct tls_context *context)
{
    buffer_free(&context->roots_text);
    chain_release(&context->roots);
    chain_release(&context->authority);
    chain_release(&context->listener);
    chain_release(&context->client_roots);
    for (size_t i = 0; context->leaves != NULL && i < HOLDINGS_LEAVES_MAX; i++)
        chain_release(&context->leaves[i].chain);
    free(context->leaves);
}

static bool unpack(struct tls_context *context, struct slice material, struct fault *fault)
{
    struct slice parts[MATERIAL_KINDS];

    for (size_t i = 0; i < MATERIAL_KINDS; i++)
        if (!parcel_take(&material, &parts[i]))
            return fault_set(fault, "the certificates did not reach the proxy whole");

    buffer_add(&context->roots_text, parts[MATERIAL_ROOTS]);
    if (context->roots_text.failed)
        return fault_memory(fault);
    if (parts[MATERIAL_AUTHORITY].length > 0) {
        context->authority =
            chain_with_key(parts[MATERIAL_AUTHORITY], parts[MATERIAL_AUTHORITY], fault);
        if (context->authority == NULL)
            return false;
    }
    if (parts[MATERIAL_CERTIFICATE].length > 0) {
        context->listener = chain_with_key(parts[MATERIAL_CERTIFICATE], parts[MATERIAL_KEY], fault);
        if (context->listener == NULL)
            return false;
    }
    if (parts[MATERIAL_CLIENT_ROOTS].length == 0)
        return true;
    context->client_roots = chain_of_roots(parts[MATERIAL_CLIENT_ROOTS], fault);
    return context->client_roots != NULL;
}

bool tls_context_load(struct tls_context *context, struct slice material, struct fault *fault)
{
    struct tls_context fresh = {0};

    if (!unpack(&fresh, material, fault)) {
        clear(&fresh);
        return false;
    }
    if (fresh.authority == NULL) /* a run's own, which its sandbox trusts already */
        fresh.authority = chain_hold(context->authority);
    clear(context);
    *context = fresh;
    return true;
}

struct tls_context *tls_context_for_client(const struct policy *policy, struct fault *fault)
{
    struct tls_context *context = tls_context_new();

    if (context == NULL) {
        fault_format(fault, 0, "out of memory");
    } else if (!material_roots(policy, &context->roots_text, fault)) {
        tls_context_free(context);
        return NULL;
    }
    return context;
}

static bool have_authority(struct tls_context *context, struct fault *fault)
{
    if (context->authority == NULL)
        context->authority = issue_authority(fault);
    return context->authority != NULL;
}

bool tls_context_authority(struct tls_context *context, struct buffer *out, struct fault *fault)
{
    return have_authority(context, fault) &&
           issue_write_certificate(&context->authority->certificates, out, fault);
}

bool tls_context_listens(const struct tls_context *context)
{
    return context->listener != NULL;
}

void tls_context_free(struct tls_context *context)
{
    if (context != NULL)
        clear(context);
    free(context);
}

struct chain *holdings_roots(struct tls_context *context, struct fault *fault)
{
    /* No policy foresees a client that asks the proxy for a whole https:// URL. */
    if (context->roots_text.length == 0 && !material_system_roots(&context->roots_text, fault))
        return NULL;
    if (context->roots == NULL)
        context->roots = chain_of_roots(buffer_slice(&context->roots_text), fault);
    if (context->roots == NULL)
        fault_format(fault, 0,
                     "there are no root certificates to verify it with: install ca-certificates, "
                     "or name a file with \"ca\" under [tls]");
    return chain_hold(context->roots);
}

/* The host's own place, or else the one unused for longest. */
static struct leaf *find_leaf(struct leaf *leaves, const char *host)
{
    struct leaf *oldest = leaves;

    for (struct leaf *leaf = leaves; leaf < leaves + HOLDINGS_LEAVES_MAX; leaf++) {
        if (strcmp(leaf->host, host) == 0)
            return leaf;
        if (leaf->last_use < oldest->last_use)
            oldest = leaf;
    }
    return oldest;
}

struct chain *holdings_leaf(struct tls_context *context, const struct target *host,
                            struct fault *fault)
{
    const time_t now = time(NULL);

    if (!have_authority(context, fault))
        return NULL;
    if (context->leaves == NULL)
        context->leaves = calloc(HOLDINGS_LEAVES_MAX, sizeof(*context->leaves));
    if (context->leaves == NULL) {
        fault_format(fault, 0, "out of memory");
        return NULL;
    }

    struct leaf *leaf = find_leaf(context->leaves, host->host);
    if (leaf->chain == NULL || strcmp(leaf->host, host->host) != 0 || now < leaf->issued ||
        now - leaf->issued > LEAF_RENEWAL_SECONDS) {
        chain_release(&leaf->chain);
        memcpy(leaf->host, host->host, sizeof(leaf->host));
        leaf->chain = issue_leaf(context->authority, host, fault);
        leaf->issued = now;
    }
    leaf->last_use = ++context->uses;
    return chain_hold(leaf->chain);
}

struct chain *holdings_listener(struct tls_context *context)
{
    return chain_hold(context->listener);
}

struct chain *holdings_client_roots(struct tls_context *context)
{
    return chain_hold(context->client_roots);
}
