#include "proxy/threads/thread.h"

#include <event2/thread.h>
#include <signal.h>
#include <stdlib.h>

enum {
    STACK_SIZE = 1024 * 1024,
    POLL_EVERY_US = 2000,
};

/* Both fail only for a mutex that is damaged, and going on without it would not be safe. */

pthread_mutex_t *thread_lock(pthread_mutex_t *mutex)
{
    if (pthread_mutex_lock(mutex) != 0)
        abort();
    return mutex;
}

void thread_unlock(pthread_mutex_t *const *mutex)
{
    if (pthread_mutex_unlock(*mutex) != 0)
        abort();
}

int thread_start(void *(*run)(void *context), void *context)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all;
    sigset_t before;
    int error = pthread_attr_init(&attributes);

    if (error != 0)
        return error;
    (void)pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    (void)pthread_attr_setstacksize(&attributes, STACK_SIZE);
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    error = pthread_create(&thread, &attributes, run, context);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)pthread_attr_destroy(&attributes);
    return error;
}

/*
 * libevent polls only once no event is active. Other threads could keep one active for ever, so
 * the loop also polls after a fixed time.
 */
struct event_base *thread_new_loop(void)
{
    const struct timeval interval = {.tv_usec = POLL_EVERY_US};
    struct event_config *config = event_config_new();
    struct event_base *base = NULL;

    if (config == NULL)
        return NULL;
    if (evthread_use_pthreads() == 0 &&
        event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV) == 0 &&
        event_config_set_max_dispatch_interval(config, &interval, -1, 0) == 0)
        base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}
