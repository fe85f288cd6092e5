/* Looks names up as the rest of the machine does, on threads, with a short cache. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "policy/net/target.h"

enum {
    RESOLVER_ADDRESSES_MAX = 16,
    RESOLVER_THREADS_MAX = 128,     /* one for each name being looked up */
    RESOLVER_ZONE_THREADS_MAX = 32, /* so that one zone whose servers hang cannot take them all */
    RESOLVER_QUEUE_MAX = 512,       /* names that wait for a thread */
    RESOLVER_CACHE_MS = 10000,
    RESOLVER_FAILURE_CACHE_MS = 1000,
};

struct answer {
    int error;        /* of getaddrinfo */
    int system_error; /* errno, for EAI_SYSTEM */
    size_t count;
    struct address addresses[RESOLVER_ADDRESSES_MAX]; /* best first, the families alternating */
};

/* The caller's, and starts as zero but for the callback. */
struct lookup {
    void (*on_answer)(void *context, const struct answer *answer);
    void *context;
    LIST_ENTRY(lookup) link;
    bool waiting;
};

struct resolver;

/* Starts no thread and opens nothing. */
struct resolver *resolver_new(struct event_base *base);

/* Fills `answer` and is true if it is known now, be it a failure. Otherwise `on_answer` follows. */
bool resolver_find(struct resolver *resolver, const char *name, struct lookup *lookup,
                   struct answer *answer);

void resolver_cancel(struct lookup *lookup);

/* Does not wait for the threads, which clean up after themselves. */
void resolver_free(struct resolver *resolver);
