/*
 * The set of workers: starts their threads, gives each new connection to one of them, and pauses
 * them for whatever must happen to all at once. Only the first worker's thread calls these.
 */
#pragma once

#include "proxy/worker.h"

enum {
    WORKERS_AUTO_MAX = 16,
    WORKERS_LOAD = 4,        /* in a run, another starts when each has this many connections */
    WORKERS_DESCRIPTORS = 4, /* that each further one's loop holds */
};

/* Work for a worker's inbox. It is the first member of a larger structure, which `run` frees. */
struct task {
    void (*run)(struct worker *worker, struct task *task);
    STAILQ_ENTRY(task) link;
};

/* Sets `first->all`, and gives it its pipes. Further workers copy what is shared from it. */
bool workers_new(struct worker *first);

/* How many workers `[proxy] workers` (0 for auto) comes to, with these cores and ulimit -n. */
size_t workers_allowed(uint32_t configured, size_t cores, uint64_t descriptors);

/*
 * Sets how many workers take new connections; any others finish those that they have.
 * `postern proxy` starts them now, and a run as its load grows.
 */
void workers_set_limit(struct workers *all, size_t limit);

/* Has the worker with the fewest connections run a task that opens one, and counts that one. */
void workers_assign(struct workers *all, struct task *task);

/*
 * Returns once every other worker has emptied its inbox and is waiting between two callbacks. Until
 * workers_resume, the caller may use all of their state as its own.
 */
void workers_pause(struct workers *all);
void workers_resume(struct workers *all);

/* Each worker in turn, from index 0, and then NULL. */
struct worker *workers_at(struct workers *all, size_t index);
