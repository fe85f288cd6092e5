#include "proxy/threads/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/loop.h"
#include "proxy/threads/thread.h"

enum {
    DESCRIPTORS_A_WORKER = 256 /* so that under a low ulimit -n they go to connections */
};

STAILQ_HEAD(tasks, task);

/* Any worker but the first. */
struct worker_thread {
    struct worker worker;
    struct event *wake;
    struct tasks inbox; /* under the lock */
};

struct workers {
    struct worker *first;
    struct worker_thread *others[POLICY_WORKERS_MAX - 1];
    size_t count, limit; /* both include the first */
    _Atomic size_t pipes;

    pthread_mutex_t lock; /* for the rest, and for the inboxes */
    pthread_cond_t changed;
    bool is_pausing;
    size_t paused;
    uint64_t resumptions;
};

bool workers_new(struct worker *first)
{
    struct workers *all = malloc(sizeof(*all));

    if (all == NULL)
        return false;
    *all = (struct workers){.first = first,
                            .count = 1,
                            .limit = 1,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    first->all = all;
    first->pipes = pipes_new(first->base, &all->pipes);
    return first->pipes != NULL;
}

size_t workers_allowed(uint32_t configured, size_t cores, uint64_t descriptors)
{
    const uint64_t fitting = descriptors / DESCRIPTORS_A_WORKER;
    size_t wanted = configured;

    if (configured == 0)
        wanted = cores < WORKERS_AUTO_MAX ? cores : WORKERS_AUTO_MAX;
    if (wanted > fitting)
        wanted = (size_t)fitting;
    return wanted > 0 ? wanted : 1;
}

struct worker *workers_at(struct workers *all, size_t index)
{
    if (index >= all->count)
        return NULL;
    return index == 0 ? all->first : &all->others[index - 1]->worker;
}

/* Takes all that is in the inbox. With an empty one, waits out a pause if there is one. */
static bool take_tasks(struct worker_thread *thread, struct tasks *tasks)
{
    struct workers *all = thread->worker.all;
    THREAD_LOCK(&all->lock);
    const uint64_t resumptions = all->resumptions;

    if (!STAILQ_EMPTY(&thread->inbox)) {
        STAILQ_CONCAT(tasks, &thread->inbox);
        return all->is_pausing;
    }
    if (!all->is_pausing)
        return false;
    all->paused++;
    (void)pthread_cond_broadcast(&all->changed);
    while (all->resumptions == resumptions)
        (void)pthread_cond_wait(&all->changed, &all->lock);
    return false;
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    struct worker_thread *thread = context;
    struct tasks tasks = STAILQ_HEAD_INITIALIZER(tasks);
    const bool owes_a_pause = take_tasks(thread, &tasks);

    (void)fd;
    (void)what;
    for (struct task *task = STAILQ_FIRST(&tasks), *next; task != NULL; task = next) {
        next = STAILQ_NEXT(task, link);
        task->run(&thread->worker, task);
    }
    if (owes_a_pause)
        event_active(thread->wake, EV_TIMEOUT, 0);
}

/* The loop returns only if it fails. Its clients would hang, so the whole proxy ends. */
static void *run_worker(void *context)
{
    struct worker_thread *thread = context;

    thread_name("worker");
    (void)event_base_loop(thread->worker.base, EVLOOP_NO_EXIT_ON_EMPTY);
    _exit(EXIT_FAILURE);
}

static void free_thread(struct worker_thread *thread)
{
    loop_drop(&thread->wake);
    pipes_free(thread->worker.pipes);
    free(thread->worker.interfaces.addresses);
    if (thread->worker.base != NULL)
        event_base_free(thread->worker.base);
    free(thread);
}

/* libevent ends the process if it cannot open a new loop's descriptors, so try that first. */
static bool has_descriptors_for_a_loop(void)
{
    int fds[WORKERS_DESCRIPTORS];
    size_t opened = 0;

    while (opened < COUNT_OF(fds) && (fds[opened] = fcntl(STDIN_FILENO, F_DUPFD, 0)) >= 0)
        opened++;
    for (size_t i = 0; i < opened; i++)
        (void)close(fds[i]);
    return opened == COUNT_OF(fds);
}

/* Returns 0 or an errno. */
static int start_worker(struct workers *all)
{
    if (!has_descriptors_for_a_loop())
        return EMFILE;

    struct worker_thread *thread = calloc(1, sizeof(*thread));
    if (thread == NULL)
        return ENOMEM;

    struct worker *worker = &thread->worker;
    memcpy(worker, all->first, offsetof(struct worker, base));
    STAILQ_INIT(&thread->inbox);
    (void)interfaces_refresh(&worker->interfaces); /* while there is a descriptor for it */
    worker->base = thread_new_loop();
    if (worker->base != NULL) {
        worker->pipes = pipes_new(worker->base, &all->pipes);
        thread->wake = evtimer_new(worker->base, on_wake, thread);
    }

    const int error =
        worker->pipes != NULL && thread->wake != NULL ? thread_start(run_worker, thread) : ENOMEM;
    if (error != 0)
        free_thread(thread);
    else
        all->others[all->count++ - 1] = thread;
    return error;
}

/* After a failure it tries no more until the next reload. */
static bool grow(struct workers *all)
{
    const int error = start_worker(all);
    struct fault notice;

    if (error == 0)
        return true;
    fault_format(&notice, error, "the proxy goes on with %zu of %zu workers", all->count,
                 all->limit);
    report_notice(all->first->report, notice.text);
    all->limit = all->count;
    return false;
}

void workers_set_limit(struct workers *all, size_t limit)
{
    all->limit = limit;
    while (all->first->standalone && all->count < all->limit)
        (void)grow(all);
}

static size_t choose(struct workers *all)
{
    size_t best = 0;
    size_t least = all->first->load;

    for (size_t i = 1; i < all->count && i < all->limit; i++) {
        const size_t load = workers_at(all, i)->load;
        if (load < least) {
            best = i;
            least = load;
        }
    }
    return least >= WORKERS_LOAD && all->count < all->limit && grow(all) ? all->count - 1 : best;
}

void workers_assign(struct workers *all, struct task *task)
{
    const size_t index = choose(all);

    if (index == 0) {
        all->first->load++;
        task->run(all->first, task);
        return;
    }

    struct worker_thread *thread = all->others[index - 1];
    thread->worker.load++;
    {
        THREAD_LOCK(&all->lock);
        STAILQ_INSERT_TAIL(&thread->inbox, task, link);
    }
    event_active(thread->wake, EV_TIMEOUT, 0);
}

/* The wait is bounded, since no callback blocks and none runs for long. */
void workers_pause(struct workers *all)
{
    THREAD_LOCK(&all->lock);

    all->is_pausing = true;
    for (size_t i = 0; i + 1 < all->count; i++)
        event_active(all->others[i]->wake, EV_TIMEOUT, 0);
    while (all->paused + 1 < all->count)
        (void)pthread_cond_wait(&all->changed, &all->lock);
}

void workers_resume(struct workers *all)
{
    THREAD_LOCK(&all->lock);

    all->is_pausing = false;
    all->paused = 0;
    all->resumptions++;
    (void)pthread_cond_broadcast(&all->changed);
}
