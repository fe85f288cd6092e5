#include "launcher/supervisor/job.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "policy/base/wakeup.h"

/* From SIGTERM at the time limit to SIGKILL. */
enum {
    GRACE_MS = 2000
};

enum recipient {
    TO_NOBODY,
    TO_COMMAND,
    TO_GROUP, /* as a terminal sends it */
};

static const struct {
    int number;
    enum recipient recipient;
} signals[] = {
    {SIGTERM, TO_COMMAND}, {SIGUSR1, TO_COMMAND}, {SIGUSR2, TO_COMMAND},
    {SIGINT, TO_GROUP},    {SIGQUIT, TO_GROUP},   {SIGHUP, TO_GROUP},
    {SIGTSTP, TO_GROUP},   {SIGCONT, TO_GROUP},   {SIGWINCH, TO_NOBODY},
};

/* An interactive shell ignores SIGTERM, but saves its history and ends at SIGHUP. */
static const struct {
    int signal;
    int64_t wait_ms;
} ending[] = {{SIGTERM, 3000}, {SIGHUP, 2000}, {SIGKILL, 0}};

struct job {
    struct job_setup setup;
    sigset_t handled;
    struct event *watches[COUNT_OF(signals)];
    struct event *time_limit, *next_step;
    size_t steps_taken; /* of `ending` */
    int64_t deadline;
    bool ran_out_of_time;
    bool was_asked_to_stop;
};

static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct job *job = context;

    (void)what;
    if (number == SIGWINCH)
        terminal_resize(job->setup.terminal);
    if (number == SIGCONT)
        terminal_resume(job->setup.terminal);
    if (number == SIGTSTP || number == SIGCONT)
        job->was_asked_to_stop = number == SIGTSTP;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (signals[i].number == number && signals[i].recipient != TO_NOBODY)
            job->setup.signal(job->setup.context, number, signals[i].recipient == TO_GROUP);
}

static void on_time_limit(evutil_socket_t fd, short what, void *context)
{
    struct job *job = context;

    (void)fd;
    (void)what;
    if (job->ran_out_of_time || !loop_timer(job->time_limit, clock_limit("JOB", GRACE_MS)))
        job->setup.signal_all(job->setup.context, SIGKILL);
    else
        job->setup.signal(job->setup.context, SIGTERM, true);
    job->ran_out_of_time = true;
}

/* A signal that the caller chose to ignore, as nohup does, stays ignored. */
static bool is_ignored(int number)
{
    struct sigaction action;

    return number != SIGCONT && sigaction(number, NULL, &action) == 0 &&
           action.sa_handler == SIG_IGN;
}

struct job *job_new(const struct job_setup *setup, struct fault *fault)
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
    job->setup = *setup;
    return job;
}

bool job_start(struct job *job, struct fault *fault)
{
    struct event_base *base = job->setup.base;
    const uint64_t time_limit = job->setup.time_limit_ms;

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

/*
 * Suspends `whom`, as kill(2) names it, and returns once postern is continued. The kernel ignores
 * the signal if no shell could continue it.
 */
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
    struct wakeup *wakeup = clock_now_ms() < job->deadline ? wakeup_new(job->deadline) : NULL;

    if (wakeup != NULL)
        stop(whom);
    wakeup_free(wakeup);
}

void job_follow_stop(struct job *job)
{
    struct terminal *terminal = job->setup.terminal;

    /*
     * postern follows a stop only if the user can have asked for it. Otherwise a command that stops
     * itself could suspend its supervisor.
     */
    if (job->steps_taken > 0 || (!job->was_asked_to_stop && !terminal_is_interactive(terminal)))
        return;

    /*
     * Ctrl-Z on a raw terminal reached only the sandbox. The rest of the caller's pipeline has to
     * be stopped too, so the signal goes to the whole process group.
     */
    const pid_t whom = job->was_asked_to_stop ? getpid() : 0;
    job->was_asked_to_stop = false;
    if (job->setup.pause != NULL)
        job->setup.pause(job->setup.context, true);
    terminal_suspend(terminal);
    if (job->time_limit != NULL)
        stop_until_deadline(job, whom);
    else
        stop(whom);
    if (job->setup.pause != NULL)
        job->setup.pause(job->setup.context, false);
    terminal_resume(terminal);
    /*
     * If the time limit passed meanwhile, enforce it before continuing the command, which could
     * otherwise finish as if in time.
     */
    if (job->time_limit != NULL && !job->ran_out_of_time && clock_now_ms() >= job->deadline)
        on_time_limit(-1, EV_TIMEOUT, job);
    job->setup.signal(job->setup.context, SIGCONT, true);
}

static void take_next_step(evutil_socket_t fd, short what, void *context)
{
    struct job *job = context;
    const size_t step = job->steps_taken++;

    (void)fd;
    (void)what;
    if (ending[step].signal == SIGKILL ||
        !loop_timer(job->next_step, clock_limit("JOB", ending[step].wait_ms))) {
        job->setup.signal_all(job->setup.context, SIGKILL);
        return;
    }
    job->setup.signal_all(job->setup.context, ending[step].signal);
    job->setup.signal_all(job->setup.context, SIGCONT); /* for those that are stopped */
}

void job_end(struct job *job)
{
    if (job->steps_taken > 0)
        return;
    job->next_step = evtimer_new(job->setup.base, take_next_step, job);
    take_next_step(-1, EV_TIMEOUT, job);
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
    loop_drop(&job->next_step);
    free(job);
}
