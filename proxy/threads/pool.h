/*
 * Runs slow jobs, such as lookups and handshakes, on threads of their own, so that no event loop
 * waits for them. Each job belongs to a group, such as a peer. A group gets only so many threads,
 * and groups take turns, so a slow one holds up its own jobs alone.
 *
 * Threads start when they are needed and end when they are idle. Any thread may call these.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/queue.h>

struct pool_limits {
    const char *name; /* for its threads */
    size_t threads, group_threads;
    size_t queue; /* jobs that may wait for a thread */
};

/* The caller's. It must not move between pool_submit and its end. */
struct job {
    void (*run)(void *context);
    void (*discard)(void *context); /* frees the context of a job that nobody waits for */
    void *context;
    struct event *done; /* made active after `run`; with NULL, `discard` follows instead */

    /* The pool's. */
    TAILQ_ENTRY(job) link;
    struct job_group *group; /* NULL once it has ended */
    bool is_running;
};

struct pool;

struct pool *pool_new(struct pool_limits limits);

/* Returns 0, EBUSY if the queue is full, or another errno if there is no thread to be had. */
int pool_submit(struct pool *pool, struct job *job, const char *group);

/* Whether a thread is to be had now. Another caller may take it first. */
bool pool_has_room(struct pool *pool);

/* Whether the job has ended, so that its results may be read. */
bool pool_is_done(struct pool *pool, const struct job *job);

/* Takes a job out of the queue. False if it has started. */
bool pool_withdraw(struct pool *pool, struct job *job);

/* Has a job discarded: now, or if it is running, by its thread. `done` is not used again. */
void pool_abandon(struct pool *pool, struct job *job);

/* After every job has ended or been abandoned. Waits for no thread. Accepts NULL. */
void pool_free(struct pool *pool);
