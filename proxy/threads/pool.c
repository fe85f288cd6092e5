#include "proxy/threads/pool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "proxy/threads/thread.h"

enum {
    IDLE_S = 1
};

/* Exists while it has a job. */
struct job_group {
    TAILQ_ENTRY(job_group) link;
    TAILQ_HEAD(, job) waiting;
    size_t jobs; /* waiting and running */
    size_t running;
    char name[];
};

struct pool {
    struct pool_limits limits;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    TAILQ_HEAD(, job_group) groups; /* the next to be served comes first */
    size_t jobs;                    /* waiting and running */
    size_t runnable;                /* those of them that are within their group's limit */
    size_t threads;
    bool is_closed; /* the last thread then frees it */
};

struct pool *pool_new(struct pool_limits limits)
{
    struct pool *pool = malloc(sizeof(*pool));

    if (pool == NULL)
        return NULL;
    *pool = (struct pool){
        .limits = limits, .lock = PTHREAD_MUTEX_INITIALIZER, .has_work = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&pool->groups);
    return pool;
}

/* From here to run_job, the caller holds the lock. */

static struct job_group *find_group(struct pool *pool, const char *name)
{
    const size_t size = strlen(name) + 1;
    struct job_group *group = TAILQ_FIRST(&pool->groups);

    while (group != NULL && strcmp(group->name, name) != 0)
        group = TAILQ_NEXT(group, link);
    if (group != NULL)
        return group;
    group = calloc(1, sizeof(*group) + size);
    if (group == NULL)
        return NULL;
    memcpy(group->name, name, size);
    TAILQ_INIT(&group->waiting);
    TAILQ_INSERT_TAIL(&pool->groups, group, link);
    return group;
}

static void remove_job(struct pool *pool, struct job *job)
{
    struct job_group *group = job->group;

    if (job->is_running)
        group->running--;
    else
        TAILQ_REMOVE(&group->waiting, job, link);
    job->group = NULL;
    job->is_running = false;
    pool->jobs--;
    pool->runnable -= group->jobs <= pool->limits.group_threads;
    if (--group->jobs > 0)
        return;
    TAILQ_REMOVE(&pool->groups, group, link);
    free(group);
}

static struct job *take_job(struct pool *pool)
{
    struct job_group *group = TAILQ_FIRST(&pool->groups);

    while (group != NULL &&
           (TAILQ_EMPTY(&group->waiting) || group->running == pool->limits.group_threads))
        group = TAILQ_NEXT(group, link);
    if (group == NULL)
        return NULL;

    struct job *job = TAILQ_FIRST(&group->waiting);
    TAILQ_REMOVE(&group->waiting, job, link);
    TAILQ_REMOVE(&pool->groups, group, link);
    TAILQ_INSERT_TAIL(&pool->groups, group, link);
    group->running++;
    job->is_running = true;
    return job;
}

/* NULL if none came in time. */
static struct job *await_job(struct pool *pool)
{
    struct timespec deadline = {0};
    struct job *job = take_job(pool);
    int error = clock_gettime(CLOCK_REALTIME, &deadline);

    deadline.tv_sec += IDLE_S;
    while (job == NULL && error == 0 && !pool->is_closed) {
        error = pthread_cond_timedwait(&pool->has_work, &pool->lock, &deadline);
        job = take_job(pool);
    }
    return job;
}

static void run_job(struct pool *pool, struct job *job)
{
    pthread_mutex_t *const lock = &pool->lock;

    thread_unlock(&lock);
    job->run(job->context);
    (void)thread_lock(lock);
    remove_job(pool, job);
    if (job->done != NULL) {
        event_active(job->done, EV_TIMEOUT, 0);
        return;
    }
    thread_unlock(&lock);
    job->discard(job->context);
    (void)thread_lock(lock);
}

/* True if this was the last thread of a closed pool. */
static bool serve(struct pool *pool)
{
    THREAD_LOCK(&pool->lock);

    for (struct job *job; (job = await_job(pool)) != NULL;)
        run_job(pool, job);
    return --pool->threads == 0 && pool->is_closed;
}

static void *run_thread(void *context)
{
    struct pool *pool = context;

    thread_name(pool->limits.name);
    if (serve(pool))
        free(pool);
    return NULL;
}

int pool_submit(struct pool *pool, struct job *job, const char *group)
{
    const struct pool_limits *limits = &pool->limits;
    THREAD_LOCK(&pool->lock);
    int error = 0;

    job->group = find_group(pool, group);
    if (job->group == NULL)
        return ENOMEM;
    TAILQ_INSERT_TAIL(&job->group->waiting, job, link);
    pool->jobs++;
    pool->runnable += ++job->group->jobs <= limits->group_threads;

    const size_t wanted = pool->runnable < limits->threads ? pool->runnable : limits->threads;
    if (pool->jobs - wanted > limits->queue)
        error = EBUSY;
    else if (pool->threads < wanted && (error = thread_start(run_thread, pool)) == 0)
        pool->threads++;
    if (error != 0)
        remove_job(pool, job);
    else
        (void)pthread_cond_signal(&pool->has_work);
    return error;
}

bool pool_has_room(struct pool *pool)
{
    THREAD_LOCK(&pool->lock);

    return pool->runnable < pool->limits.threads;
}

bool pool_is_done(struct pool *pool, const struct job *job)
{
    THREAD_LOCK(&pool->lock);

    return job->group == NULL;
}

bool pool_withdraw(struct pool *pool, struct job *job)
{
    THREAD_LOCK(&pool->lock);
    const bool is_waiting = job->group != NULL && !job->is_running;

    if (is_waiting)
        remove_job(pool, job);
    return is_waiting;
}

/* True if the job's thread will discard it. */
static bool disown(struct pool *pool, struct job *job)
{
    THREAD_LOCK(&pool->lock);

    if (job->group != NULL && !job->is_running)
        remove_job(pool, job);
    job->done = NULL;
    return job->is_running;
}

void pool_abandon(struct pool *pool, struct job *job)
{
    if (!disown(pool, job))
        job->discard(job->context);
}

/* True if no thread is left to free it. */
static bool close_pool(struct pool *pool)
{
    THREAD_LOCK(&pool->lock);

    pool->is_closed = true;
    (void)pthread_cond_broadcast(&pool->has_work);
    return pool->threads == 0;
}

void pool_free(struct pool *pool)
{
    if (pool != NULL && close_pool(pool))
        free(pool);
}
