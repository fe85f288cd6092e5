/* macOS has no timer that sends SIGCONT, so a child process sends it. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/storage.h"
#include "policy/base/wakeup.h"

enum {
    STEP_MS = 500
};

struct wakeup {
    pid_t child;
    int lifeline; /* a pipe; the child ends when it closes */
};

/* It keeps signalling, since the parent may stop only just after the deadline. */
static _Noreturn void keep_time(pid_t parent, int lifeline, int64_t deadline_ms)
{
    struct pollfd closed = {.fd = lifeline, .events = POLLIN};

    storage_close_others(&lifeline, 1);
    while (poll(&closed, 1, STEP_MS) <= 0 && getppid() == parent)
        if (clock_now_ms() >= deadline_ms)
            (void)kill(parent, SIGCONT);
    _exit(EXIT_SUCCESS);
}

struct wakeup *wakeup_new(int64_t deadline_ms)
{
    struct wakeup *wakeup = malloc(sizeof(*wakeup));
    const pid_t parent = getpid();
    sigset_t all, before;
    int ends[2];

    if (wakeup == NULL || !fd_pipe(ends, 0)) {
        free(wakeup);
        return NULL;
    }
    /* The child must not be stopped with its process group. */
    (void)sigfillset(&all);
    (void)sigprocmask(SIG_SETMASK, &all, &before);
    *wakeup = (struct wakeup){fork(), ends[1]};
    if (wakeup->child == 0)
        keep_time(parent, ends[0], deadline_ms);
    (void)sigprocmask(SIG_SETMASK, &before, NULL);
    storage_close(&ends[0]);
    if (wakeup->child > 0)
        return wakeup;
    wakeup_free(wakeup);
    return NULL;
}

void wakeup_free(struct wakeup *wakeup)
{
    if (wakeup == NULL)
        return;
    storage_close(&wakeup->lifeline);
    if (wakeup->child > 0 && kill(wakeup->child, SIGKILL) == 0)
        while (waitpid(wakeup->child, NULL, 0) < 0 && errno == EINTR)
            continue;
    free(wakeup);
}
