#include "launcher/supervisor/job.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "policy/time/clock.h"
#include "policy/time/loop.h"

/* From SIGTERM at the time limit to SIGKILL. */
enum {
    GRACE_MS = 2000
};

enum reach {
    REACH_NOBODY,
    REACH_COMMAND,
    REACH_GROUP, /* as a terminal sends it */
};

static const struct {
    int number;
    enum reach reach;
} signals[] = {
    {SIGTERM, REACH_COMMAND}, {SIGUSR1, REACH_COMMAND}, {SIGUSR2, REACH_COMMAND},
    {SIGINT, REACH_GROUP},    {SIGQUIT, REACH_GROUP},   {SIGHUP, REACH_GROUP},
    {SIGTSTP, REACH_GROUP},   {SIGCONT, REACH_GROUP},   {SIGWINCH, REACH_NOBODY},
};

struct job {
    const struct supervisor *supervisor;
    struct sandbox *sandbox;
    sigset_t handled;
    struct event *watches[COUNT_OF(signals)];
    struct event *time_limit;
    int64_t deadline;
    bool ran_out_of_time;
    bool was_asked_to_stop;
};

static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct job *job = context;

    (void)what;
    if (number == SIGWINCH)
        terminal_resize(job->supervisor->terminal);
    if (number == SIGCONT)
        terminal_resume(job->supervisor->terminal);
    if (number == SIGTSTP || number == SIGCONT)
        job->was_asked_to_stop = number == SIGTSTP;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (signals[i].number == number && signals[i].reach != REACH_NOBODY)
            sandbox_signal(job->sandbox, number, signals[i].reach == REACH_GROUP);
}

static void on_time_limit(evutil_socket_t fd, short what, void *context)
{
    struct job *job = context;

    (void)fd;
    (void)what;
    if (job->ran_out_of_time || !loop_timer(job->time_limit, clock_limit("JOB", GRACE_MS)))
        sandbox_kill(job->sandbox);
    else
        sandbox_signal(job->sandbox, SIGTERM, true);
    job->ran_out_of_time = true;
}

/* A signal that the caller chose to ignore, as nohup does, stays ignored. */
static bool is_ignored(int number)
{
    struct sigaction action;

    return number != SIGCONT && sigaction(number, NULL, &action) == 0 &&
           action.sa_handler == SIG_IGN;
}

struct job *job_new(const struct supervisor *supervisor, struct fault *fault)
{
    struct job *job = calloc(1, sizeof(*job));
    bool is_ready = job != NULL && sigemptyset(&job->handled) == 0;

    for (size_t i = 0; i < COUNT_OF(signals) && is_ready; i++)
        is_ready =
            is_ignored(signals[i].number) || sigaddset(&job->handled, signals[i].number) == 0;
    if (!is_ready || sigprocmask(SIG_BLOCK, &job->handled, NULL) != 0) {
        (void)fault_errno(fault, "cannot set up signals");
        free(job);
        return NULL;
    }
    job->supervisor = supervisor;
    return job;
}

bool job_start(struct job *job, struct sandbox *sandbox, struct fault *fault)
{
    struct event_base *base = job->supervisor->base;
    const uint64_t time_limit = job->supervisor->launched->limits[LIMIT_TIME].amount;

    job->sandbox = sandbox;
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (sigismember(&job->handled, signals[i].number) != 1)
            continue;
        job->watches[i] = loop_watch(base, signals[i].number, EV_SIGNAL, on_signal, job);
        if (job->watches[i] == NULL)
            return fault_errno(fault, "cannot set up signals");
    }
    if (time_limit > 0) {
        job->deadline = clock_now_ms() + (int64_t)time_limit;
        job->time_limit = evtimer_new(base, on_time_limit, job);
        if (!loop_timer(job->time_limit, (int64_t)time_limit))
            return fault_memory(fault);
    }
    return sigprocmask(SIG_UNBLOCK, &job->handled, NULL) == 0 ||
           fault_errno(fault, "cannot set up signals");
}

/* Returns when continued, or at once if no shell is there to do that. */
static void stop(pid_t whom)
{
    const struct sigaction plain = {.sa_handler = SIG_DFL};
    struct sigaction handler;

    if (sigaction(SIGTSTP, &plain, &handler) != 0)
        return;
    (void)kill(whom, SIGTSTP);
    (void)sigaction(SIGTSTP, &handler, NULL);
}

/* Other processes inside may run on, so a stopped postern has to wake for the time limit. */
static void stop_until_deadline(const struct job *job, pid_t whom)
{
    struct sigevent wake = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    const struct itimerspec when = {.it_value.tv_sec = (time_t)(job->deadline / 1000) + 1};
    timer_t timer;

    if (clock_now_ms() >= job->deadline || timer_create(CLOCK_MONOTONIC, &wake, &timer) != 0)
        return;
    if (timer_settime(timer, TIMER_ABSTIME, &when, NULL) == 0)
        stop(whom);
    (void)timer_delete(timer);
}

void job_follow_stop(struct job *job)
{
    struct terminal *terminal = job->supervisor->terminal;

    /* With no terminal of its own to see Ctrl-Z on, the command cannot stop its supervisor. */
    if (!job->was_asked_to_stop && !terminal_is_interactive(terminal))
        return;

    /* A raw terminal has sent the signal to nobody outside, so the whole job is sent it now. */
    const pid_t whom = job->was_asked_to_stop ? getpid() : 0;
    job->was_asked_to_stop = false;
    queue_hide(job->supervisor->queue);
    terminal_suspend(terminal);
    /* Processes inside may run on, and a stopped postern neither logs nor follows new rules. */
    proxy_pause(job->supervisor->proxy, true);
    if (job->time_limit != NULL)
        stop_until_deadline(job, whom);
    else
        stop(whom);
    proxy_pause(job->supervisor->proxy, false);
    terminal_resume(terminal);
    /* The limit comes before the command can run on, and perhaps end as if it had been in time. */
    if (job->time_limit != NULL && !job->ran_out_of_time && clock_now_ms() >= job->deadline)
        on_time_limit(-1, EV_TIMEOUT, job);
    sandbox_signal(job->sandbox, SIGCONT, true);
}

bool job_ran_out_of_time(const struct job *job)
{
    return job->ran_out_of_time;
}

void job_free(struct job *job)
{
    if (job == NULL)
        return;
    (void)sigprocmask(SIG_BLOCK, &job->handled, NULL);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        loop_drop(&job->watches[i]);
    loop_drop(&job->time_limit);
    free(job);
}
