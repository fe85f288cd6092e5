#include "proxy/net/resolver.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "proxy/net/search.h"
#include "proxy/threads/pool.h"
#include "proxy/threads/thread.h"

enum {
    CACHE_SLOTS = 256
};

/* One name being looked up, or in the cache. Its thread writes `answer` and nothing else. */
struct query {
    struct job job;
    LIST_ENTRY(query) link;
    LIST_HEAD(, lookup) waiters;
    int64_t expires_ms;
    struct answer answer;
    char name[HOST_MAX + 1];
};

struct resolver {
    struct pool *pool;
    struct event *answered; /* some query's thread has ended */
    pthread_mutex_t lock;   /* for the rest, and for the lookups that wait */
    LIST_HEAD(, query) queries;
    struct query *cache[CACHE_SLOTS];
};

#ifdef __SANITIZE_THREAD__
/* The C library guards its copy of resolv.conf with a lock that ThreadSanitizer cannot see. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "called_from_lib:libc.so.6";
}
#endif

/* RFC 8305 section 4: keeps the system's order within each family, and alternates the two. */
static void interleave(const struct addrinfo *first, struct answer *answer)
{
    const struct addrinfo *next[2] = {first, first};

    for (size_t turn = 0; next[0] != NULL || next[1] != NULL; turn ^= 1) {
        const struct addrinfo *each = next[turn];
        uint16_t port = 0;

        while (each != NULL && (each->ai_family == first->ai_family) != (turn == 0))
            each = each->ai_next;
        next[turn] = each != NULL ? each->ai_next : NULL;
        if (each != NULL && answer->count < RESOLVER_ADDRESSES_MAX &&
            address_from_socket(each->ai_addr, &answer->addresses[answer->count], &port))
            answer->count++;
    }
}

static void look_up(void *context)
{
    struct query *query = context;
    const char *name = query->name;
    struct answer *answer = &query->answer;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;

    search_avoid_for(name);
    errno = 0;
    answer->error = getaddrinfo(name, NULL, &hints, &found);
    answer->system_error = errno;
    if (answer->error != 0 && (errno == EMFILE || errno == ENFILE))
        answer->error = EAI_SYSTEM;
    if (answer->error != 0)
        return;
    interleave(found, answer);
    freeaddrinfo(found);
}

static struct query **cache_slot(struct resolver *resolver, const char *name)
{
    size_t hash = 0;

    for (; *name != '\0'; name++)
        hash = hash * 31 + (uint8_t)*name;
    return &resolver->cache[hash % CACHE_SLOTS];
}

static void finish(struct resolver *resolver, struct query *query)
{
    struct query **slot = cache_slot(resolver, query->name);
    const int error = query->answer.error;

    LIST_REMOVE(query, link);
    query->expires_ms = clock_now_ms();
    if (error != EAI_SYSTEM)
        query->expires_ms +=
            clock_limit("PROXY", error == 0 ? RESOLVER_CACHE_MS : RESOLVER_FAILURE_CACHE_MS);
    free(*slot);
    *slot = query;
    /* A lookup's worker may free it as soon as its event is active. */
    for (struct lookup *each; (each = LIST_FIRST(&query->waiters)) != NULL;) {
        LIST_REMOVE(each, link);
        each->query = NULL;
        each->answer = query->answer;
        event_active(each->answered, EV_TIMEOUT, 0);
    }
}

static void on_query_answered(evutil_socket_t fd, short what, void *context)
{
    struct resolver *resolver = context;
    THREAD_LOCK(&resolver->lock);

    (void)fd;
    (void)what;
    for (struct query *each = LIST_FIRST(&resolver->queries), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, link);
        if (pool_is_done(resolver->pool, &each->job))
            finish(resolver, each);
    }
}

struct resolver *resolver_new(struct event_base *base)
{
    struct resolver *resolver = malloc(sizeof(*resolver));

    if (resolver == NULL)
        return NULL;
    *resolver = (struct resolver){
        .pool = pool_new((struct pool_limits){"lookup", RESOLVER_THREADS_MAX,
                                              RESOLVER_ZONE_THREADS_MAX, RESOLVER_QUEUE_MAX}),
        .answered = evtimer_new(base, on_query_answered, resolver),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (resolver->pool != NULL && resolver->answered != NULL)
        return resolver;
    resolver_free(resolver);
    return NULL;
}

/* The last two labels: near enough to who runs a name's servers. */
static const char *zone_of(const char *name)
{
    const char *last = strrchr(name, '.');
    const char *before = last != NULL ? memrchr(name, '.', (size_t)(last - name)) : NULL;

    return before != NULL ? before + 1 : name;
}

/* The query that is under way for a name, or a new one. NULL with errno set. */
static struct query *query_for(struct resolver *resolver, const char *name)
{
    struct query *query = LIST_FIRST(&resolver->queries);

    while (query != NULL && strcmp(query->name, name) != 0)
        query = LIST_NEXT(query, link);
    if (query != NULL)
        return query;
    query = calloc(1, sizeof(*query));
    if (query == NULL)
        return NULL;
    query->job =
        (struct job){.run = look_up, .discard = free, .context = query, .done = resolver->answered};
    (void)slice_copy(slice_of(name), query->name, sizeof(query->name));

    const int error = pool_submit(resolver->pool, &query->job, zone_of(name));
    if (error != 0) {
        free(query);
        errno = error;
        return NULL;
    }
    LIST_INSERT_HEAD(&resolver->queries, query, link);
    return query;
}

static void on_lookup_answered(evutil_socket_t fd, short what, void *context)
{
    struct lookup *lookup = context;

    (void)fd;
    (void)what;
    loop_drop(&lookup->answered);
    lookup->on_answer(lookup->context, &lookup->answer);
}

bool resolver_find(struct resolver *resolver, const char *name, struct lookup *lookup)
{
    static const struct answer loopback = {
        .count = 2, .addresses = {{{[10] = 0xff, 0xff, 127, 0, 0, 1}}, {{[15] = 1}}}};
    THREAD_LOCK(&resolver->lock);
    const struct query *cached = *cache_slot(resolver, name);

    if (strcmp(name, "localhost") == 0) {
        lookup->answer = loopback;
        return true;
    }
    if (cached != NULL && strcmp(cached->name, name) == 0 && clock_now_ms() < cached->expires_ms) {
        lookup->answer = cached->answer;
        return true;
    }
    lookup->answered = evtimer_new(lookup->base, on_lookup_answered, lookup);
    lookup->query = lookup->answered != NULL ? query_for(resolver, name) : NULL;
    if (lookup->query == NULL) {
        lookup->answer = (struct answer){.error = EAI_SYSTEM, .system_error = errno};
        loop_drop(&lookup->answered);
        return true;
    }
    LIST_INSERT_HEAD(&lookup->query->waiters, lookup, link);
    return false;
}

void resolver_cancel(struct resolver *resolver, struct lookup *lookup)
{
    if (lookup->answered == NULL)
        return;

    THREAD_LOCK(&resolver->lock);
    struct query *query = lookup->query;
    loop_drop(&lookup->answered);
    if (query == NULL)
        return;
    LIST_REMOVE(lookup, link);
    if (LIST_EMPTY(&query->waiters) && pool_withdraw(resolver->pool, &query->job)) {
        LIST_REMOVE(query, link);
        free(query);
    }
}

void resolver_free(struct resolver *resolver)
{
    if (resolver == NULL)
        return;
    for (struct query *each = LIST_FIRST(&resolver->queries), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, link);
        pool_abandon(resolver->pool, &each->job);
    }
    for (size_t i = 0; i < CACHE_SLOTS; i++)
        free(resolver->cache[i]);
    pool_free(resolver->pool);
    loop_drop(&resolver->answered);
    free(resolver);
}
