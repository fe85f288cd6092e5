/* A job on Windows, where nothing is suspended and no program can be asked politely to end. */
#include "launcher/supervisor/job.h"

#include "policy/base/loop.h"

static const int signals[] = {SIGINT, SIGTERM, SIGWINCH};

struct job {
    struct job_setup setup;
    struct event *watches[COUNT_OF(signals)];
    struct event *time_limit;
    bool ran_out_of_time;
};

static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct job *job = context;

    (void)what;
    if (number == SIGWINCH)
        terminal_resize(job->setup.terminal);
    else
        job->setup.signal(job->setup.context, number, true);
}

static void on_time_limit(evutil_socket_t fd, short what, void *context)
{
    struct job *job = context;

    (void)fd;
    (void)what;
    job->ran_out_of_time = true;
    job_end(job);
}

/* A signal that is watched waits for the event loop to run. */
struct job *job_new(const struct job_setup *setup, struct fault *fault)
{
    struct job *job = calloc(1, sizeof(*job));
    bool is_ready = job != NULL;

    for (size_t i = 0; i < COUNT_OF(signals) && is_ready; i++) {
        job->watches[i] = loop_watch(setup->base, signals[i], EV_SIGNAL, on_signal, job);
        is_ready = job->watches[i] != NULL;
    }
    if (!is_ready) {
        (void)fault_memory(fault);
        job_free(job);
        return NULL;
    }
    job->setup = *setup;
    return job;
}

bool job_start(struct job *job, struct fault *fault)
{
    if (job->setup.time_limit_ms == 0)
        return true;
    job->time_limit = evtimer_new(job->setup.base, on_time_limit, job);
    return loop_timer(job->time_limit, (int64_t)job->setup.time_limit_ms) || fault_memory(fault);
}

void job_follow_stop(struct job *job)
{
    (void)job;
}

void job_end(struct job *job)
{
    job->setup.signal_all(job->setup.context, SIGKILL);
}

bool job_ran_out_of_time(const struct job *job)
{
    return job->ran_out_of_time;
}

void job_free(struct job *job)
{
    if (job == NULL)
        return;
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        loop_drop(&job->watches[i]);
        (void)signal(signals[i], SIG_IGN);
    }
    loop_drop(&job->time_limit);
    free(job);
}
