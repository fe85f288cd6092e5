/* Starts threads, and makes event loops that other threads can wake. */
#pragma once

#include <event2/event.h>
#include <pthread.h>

/* Locks a mutex until the end of the block. */
#define THREAD_LOCK(mutex)                                                             \
    __attribute__((cleanup(thread_unlock), unused)) pthread_mutex_t *const held_lock = \
        thread_lock(mutex)

pthread_mutex_t *thread_lock(pthread_mutex_t *mutex);
void thread_unlock(pthread_mutex_t *const *mutex);

/* Starts a detached thread that takes no signal. Returns 0 or an errno. */
int thread_start(void *(*run)(void *context), void *context);

/* Names the calling thread, as top -H shows it. */
void thread_name(const char *name);

/* How many cores this process may use. At least 1. */
size_t thread_cores(void);

/*
 * A loop on whose events any thread may call event_active and event_add. Only the loop's own
 * thread may delete them: libevent would make another one wait for a running callback.
 */
struct event_base *thread_new_loop(void);
