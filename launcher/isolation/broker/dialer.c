#include "launcher/isolation/broker/dialer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/isolation/broker/copies.h"
#include "policy/config/storage.h"

enum {
    STACK_SIZE = 256 * 1024
};

struct dialer {
    int results[2];
    struct event *event;
    size_t busy;
    dialer_callback *callback;
    void *context;
};

struct job {
    struct dial dial;
    int results;
};

static void *run_job(void *argument)
{
    struct job job = *(struct job *)argument;
    struct dial_result result = {job.dial.call_id, copies_cookie(job.dial.socket),
                                 job.dial.keep_copy, 0};

    free(argument);
    if (connect(job.dial.socket, (struct sockaddr *)&job.dial.address, job.dial.length) < 0)
        result.error = errno;
    storage_close(&job.dial.socket);
    storage_close(&job.dial.file);
    /* This fails only once the dialer is gone. */
    (void)send(job.results, &result, sizeof(result), MSG_NOSIGNAL);
    close(job.results);
    return NULL;
}

static void on_results(evutil_socket_t fd, short what, void *context)
{
    struct dialer *dialer = context;
    struct dial_result result;

    (void)what;
    while (recv(fd, &result, sizeof(result), MSG_DONTWAIT) == (ssize_t)sizeof(result)) {
        dialer->busy--;
        dialer->callback(dialer->context, &result);
    }
}

struct dialer *dialer_new(struct event_base *base, dialer_callback *callback, void *context)
{
    struct dialer *dialer = malloc(sizeof(*dialer));

    if (dialer == NULL)
        return NULL;
    *dialer = (struct dialer){.results = {-1, -1}, .callback = callback, .context = context};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, dialer->results) == 0)
        dialer->event =
            event_new(base, dialer->results[0], EV_READ | EV_PERSIST, on_results, dialer);
    if (dialer->event != NULL && event_add(dialer->event, NULL) == 0)
        return dialer;
    dialer_free(dialer);
    return NULL;
}

/* Returns 0 or an errno. Signals stay the main thread's. */
static int start_thread(struct job *job)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_t thread;
    int error = pthread_attr_init(&attributes);

    if (error != 0)
        return error;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = pthread_attr_setstacksize(&attributes, STACK_SIZE);
    if (error == 0)
        error = pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    if (error == 0)
        error = pthread_create(&thread, &attributes, run_job, job);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

bool dialer_start(struct dialer *dialer, struct dial *dial)
{
    if (dialer->busy == DIALER_BUSY_MAX) {
        errno = EAGAIN;
        return false;
    }
    AUTO_CLOSE int results = fcntl(dialer->results[1], F_DUPFD_CLOEXEC, 0);
    struct job *job = results < 0 ? NULL : malloc(sizeof(*job));
    if (job == NULL)
        return false;
    *job = (struct job){*dial, results};
    const int error = start_thread(job);
    if (error != 0) {
        free(job);
        errno = error;
        return false;
    }
    (void)storage_take(&results);
    dial->socket = dial->file = -1;
    dialer->busy++;
    return true;
}

void dialer_free(struct dialer *dialer)
{
    if (dialer == NULL)
        return;
    if (dialer->event != NULL)
        event_free(dialer->event);
    storage_close(&dialer->results[0]);
    storage_close(&dialer->results[1]);
    free(dialer);
}
