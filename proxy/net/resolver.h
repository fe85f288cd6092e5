/* Looks names up as the rest of the machine does, on threads, with a cache for all workers. */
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

/* The caller's, and starts as zero but for the first three fields. */
struct lookup {
    struct event_base *base; /* the loop that calls `on_answer` */
    void (*on_answer)(void *context, const struct answer *answer);
    void *context;
    struct answer answer;
    struct event *answered; /* NULL unless it waits */
    struct query *query;
    LIST_ENTRY(lookup) link;
};

struct resolver;

/* Starts no thread and opens nothing. `base` comes from thread_new_loop. */
struct resolver *resolver_new(struct event_base *base);

/* Fills `answer` and is true if it is known now, be it a failure. Otherwise `on_answer` follows. */
bool resolver_find(struct resolver *resolver, const char *name, struct lookup *lookup);

void resolver_cancel(struct resolver *resolver, struct lookup *lookup);

/* Does not wait for the threads, which clean up after themselves. */
void resolver_free(struct resolver *resolver);
