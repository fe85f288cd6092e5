#include "proxy/net/resolver.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <resolv.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "policy/time/clock.h"
#include "policy/time/loop.h"

enum {
    CACHE_SLOTS = 256,
    THREAD_STACK = 512 * 1024,
};

/* Its thread has `name` and `answer` to itself until it sets `done`. */
struct query {
    struct resolver *resolver;
    TAILQ_ENTRY(query) link;
    LIST_HEAD(, lookup) waiters;
    bool done; /* under the lock */
    int64_t expires_ms;
    struct answer answer;
    char name[HOST_MAX + 1];
    const char *zone; /* the end of `name` */
};

TAILQ_HEAD(queries, query);

struct resolver {
    struct event_base *base;
    struct event *event;
    int doorbell;
    pthread_mutex_t lock;
    size_t users; /* under the lock: the owner and each thread. The last one frees. */
    struct queries running, queued;
    size_t queued_count;
    struct query *cache[CACHE_SLOTS];
};

struct resolver *resolver_new(struct event_base *base)
{
    struct resolver *resolver = calloc(1, sizeof(*resolver));

    if (resolver == NULL || pthread_mutex_init(&resolver->lock, NULL) != 0) {
        free(resolver);
        return NULL;
    }
    resolver->base = base;
    resolver->doorbell = -1;
    resolver->users = 1;
    TAILQ_INIT(&resolver->running);
    TAILQ_INIT(&resolver->queued);
    return resolver;
}

/* Called with the lock held, and releases it. */
static void leave(struct resolver *resolver)
{
    const bool is_last = --resolver->users == 0;

    (void)pthread_mutex_unlock(&resolver->lock);
    if (!is_last)
        return;
    TAILQ_CONCAT(&resolver->running, &resolver->queued, link);
    for (struct query *query = TAILQ_FIRST(&resolver->running), *next; query != NULL;
         query = next) {
        next = TAILQ_NEXT(query, link);
        free(query);
    }
    for (size_t i = 0; i < CACHE_SLOTS; i++)
        free(resolver->cache[i]);
    if (resolver->doorbell >= 0)
        (void)close(resolver->doorbell);
    (void)pthread_mutex_destroy(&resolver->lock);
    free(resolver);
}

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

static void look_up(const char *name, struct answer *answer)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;

    /*
     * With a search domain, a missing example.com would become example.com.corp.example, which is
     * not the name that was allowed. A final dot would say the same, but misses the hosts file.
     */
    if (strchr(name, '.') != NULL && res_init() == 0)
        _res.options &= ~(unsigned long)(RES_DNSRCH | RES_DEFNAMES);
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

static void mark_done(struct query *query)
{
    query->done = true;
    (void)eventfd_write(query->resolver->doorbell, 1);
}

static void *run_query(void *context)
{
    struct query *query = context;
    struct resolver *resolver = query->resolver;

    look_up(query->name, &query->answer);
    (void)pthread_mutex_lock(&resolver->lock);
    mark_done(query);
    leave(resolver);
    return NULL;
}

static struct query **cache_slot(struct resolver *resolver, const char *name)
{
    size_t hash = 0;

    for (; *name != '\0'; name++)
        hash = hash * 31 + (uint8_t)*name;
    return &resolver->cache[hash % CACHE_SLOTS];
}

/* The thread takes no signal. Returns an errno. */
static int start_thread(struct query *query)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all;
    sigset_t before;
    int error = pthread_attr_init(&attributes);

    if (error != 0)
        return error;
    (void)pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    (void)pthread_attr_setstacksize(&attributes, THREAD_STACK);
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    (void)pthread_mutex_lock(&query->resolver->lock);
    error = pthread_create(&thread, &attributes, run_query, query);
    if (error == 0)
        query->resolver->users++;
    (void)pthread_mutex_unlock(&query->resolver->lock);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)pthread_attr_destroy(&attributes);
    return error;
}

static bool has_thread_for(const struct resolver *resolver, const struct query *query)
{
    size_t total = 0;
    size_t in_zone = 0;

    for (const struct query *each = TAILQ_FIRST(&resolver->running); each != NULL;
         each = TAILQ_NEXT(each, link)) {
        total++;
        in_zone += strcmp(each->zone, query->zone) == 0;
    }
    return total < RESOLVER_THREADS_MAX && in_zone < RESOLVER_ZONE_THREADS_MAX;
}

static void run(struct resolver *resolver, struct query *query)
{
    const int error = start_thread(query);

    TAILQ_INSERT_TAIL(&resolver->running, query, link);
    if (error != 0) {
        query->answer = (struct answer){.error = EAI_SYSTEM, .system_error = error};
        mark_done(query);
    }
}

/* Starts the queued names that now can be, and forgets those that nobody waits for. */
static void serve_queue(struct resolver *resolver)
{
    for (struct query *query = TAILQ_FIRST(&resolver->queued), *next; query != NULL; query = next) {
        const bool is_wanted = !LIST_EMPTY(&query->waiters);

        next = TAILQ_NEXT(query, link);
        if (is_wanted && !has_thread_for(resolver, query))
            continue;
        TAILQ_REMOVE(&resolver->queued, query, link);
        resolver->queued_count--;
        if (is_wanted)
            run(resolver, query);
        else
            free(query);
    }
}

static struct query *take_done(struct resolver *resolver)
{
    struct query *query = NULL;

    (void)pthread_mutex_lock(&resolver->lock);
    query = TAILQ_FIRST(&resolver->running);
    while (query != NULL && !query->done)
        query = TAILQ_NEXT(query, link);
    (void)pthread_mutex_unlock(&resolver->lock);
    if (query != NULL)
        TAILQ_REMOVE(&resolver->running, query, link);
    return query;
}

static void on_doorbell(evutil_socket_t fd, short what, void *context)
{
    struct resolver *resolver = context;
    eventfd_t rings = 0;

    (void)what;
    (void)eventfd_read(fd, &rings);
    for (struct query *query; (query = take_done(resolver)) != NULL;) {
        struct query **slot = cache_slot(resolver, query->name);
        const int error = query->answer.error;

        query->expires_ms = clock_now_ms();
        if (error != EAI_SYSTEM)
            query->expires_ms +=
                clock_limit("PROXY", error == 0 ? RESOLVER_CACHE_MS : RESOLVER_FAILURE_CACHE_MS);
        free(*slot);
        *slot = query;
        while (!LIST_EMPTY(&query->waiters)) {
            struct lookup *lookup = LIST_FIRST(&query->waiters);
            resolver_cancel(lookup);
            lookup->on_answer(lookup->context, &query->answer);
        }
    }
    serve_queue(resolver);
}

static bool open_doorbell(struct resolver *resolver)
{
    if (resolver->doorbell < 0)
        resolver->doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (resolver->doorbell < 0)
        return false;
    if (resolver->event == NULL)
        resolver->event = event_new(resolver->base, resolver->doorbell, EV_READ | EV_PERSIST,
                                    on_doorbell, resolver);
    return resolver->event != NULL && event_add(resolver->event, NULL) == 0;
}

static struct query *find_in(const struct queries *queries, const char *name)
{
    struct query *query = TAILQ_FIRST(queries);

    while (query != NULL && strcmp(query->name, name) != 0)
        query = TAILQ_NEXT(query, link);
    return query;
}

/* The last two labels: near enough to who runs a name's servers. */
static const char *zone_of(const char *name)
{
    const char *last = strrchr(name, '.');
    const char *before = last != NULL ? memrchr(name, '.', (size_t)(last - name)) : NULL;

    return before != NULL ? before + 1 : name;
}

/* NULL with errno set. */
static struct query *add_query(struct resolver *resolver, const char *name)
{
    struct query *query = open_doorbell(resolver) ? calloc(1, sizeof(*query)) : NULL;

    if (query == NULL)
        return NULL;
    query->resolver = resolver;
    (void)slice_copy(slice_of(name), query->name, sizeof(query->name));
    query->zone = zone_of(query->name);
    if (has_thread_for(resolver, query)) {
        run(resolver, query);
        return query;
    }
    if (resolver->queued_count == RESOLVER_QUEUE_MAX)
        serve_queue(resolver);
    if (resolver->queued_count == RESOLVER_QUEUE_MAX) {
        free(query);
        errno = EBUSY;
        return NULL;
    }
    TAILQ_INSERT_TAIL(&resolver->queued, query, link);
    resolver->queued_count++;
    return query;
}

bool resolver_find(struct resolver *resolver, const char *name, struct lookup *lookup,
                   struct answer *answer)
{
    static const struct answer loopback = {
        .count = 2, .addresses = {{{[10] = 0xff, 0xff, 127, 0, 0, 1}}, {{[15] = 1}}}};
    struct query *query = *cache_slot(resolver, name);

    if (strcmp(name, "localhost") == 0) {
        *answer = loopback;
        return true;
    }
    if (query != NULL && strcmp(query->name, name) == 0 && clock_now_ms() < query->expires_ms) {
        *answer = query->answer;
        return true;
    }
    query = find_in(&resolver->running, name);
    if (query == NULL)
        query = find_in(&resolver->queued, name);
    if (query == NULL)
        query = add_query(resolver, name);
    if (query == NULL) {
        *answer = (struct answer){.error = EAI_SYSTEM, .system_error = errno};
        return true;
    }
    LIST_INSERT_HEAD(&query->waiters, lookup, link);
    lookup->waiting = true;
    return false;
}

void resolver_cancel(struct lookup *lookup)
{
    if (lookup->waiting)
        LIST_REMOVE(lookup, link);
    lookup->waiting = false;
}

void resolver_free(struct resolver *resolver)
{
    if (resolver == NULL)
        return;
    loop_drop(&resolver->event);
    (void)pthread_mutex_lock(&resolver->lock);
    leave(resolver);
}
