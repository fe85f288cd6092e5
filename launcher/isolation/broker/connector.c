#include "launcher/isolation/broker/connector.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/isolation/broker/copies.h"
#include "policy/config/storage.h"
#include "policy/time/loop.h"

enum {
    STACK_SIZE = 256 * 1024
};

struct connector {
    int results[2];
    struct event *event;
    size_t busy;
    connector_callback *callback;
    void *context;
};

struct job {
    struct connect_order order;
    int results;
};

static void *run_job(void *argument)
{
    struct job job = *(struct job *)argument;
    struct connect_result result = {job.order.call_id, copies_cookie(job.order.socket),
                                    job.order.keep_copy, 0};

    free(argument);
    if (connect(job.order.socket, (struct sockaddr *)&job.order.address, job.order.length) < 0)
        result.error = errno;
    storage_close(&job.order.socket);
    storage_close(&job.order.file);
    /* This fails only once the connector is gone. */
    (void)send(job.results, &result, sizeof(result), MSG_NOSIGNAL);
    close(job.results);
    return NULL;
}

static void on_results(evutil_socket_t fd, short what, void *context)
{
    struct connector *connector = context;
    struct connect_result result;

    (void)what;
    while (recv(fd, &result, sizeof(result), MSG_DONTWAIT) == (ssize_t)sizeof(result)) {
        connector->busy--;
        connector->callback(connector->context, &result);
    }
}

struct connector *connector_new(struct event_base *base, connector_callback *callback,
                                void *context)
{
    struct connector *connector = malloc(sizeof(*connector));

    if (connector == NULL)
        return NULL;
    *connector = (struct connector){.results = {-1, -1}, .callback = callback, .context = context};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, connector->results) == 0)
        connector->event = loop_watch(base, connector->results[0], EV_READ, on_results, connector);
    if (connector->event != NULL)
        return connector;
    connector_free(connector);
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

bool connector_start(struct connector *connector, struct connect_order *order)
{
    if (connector->busy == CONNECTOR_BUSY_MAX) {
        errno = EAGAIN;
        return false;
    }
    AUTO_CLOSE int results = fcntl(connector->results[1], F_DUPFD_CLOEXEC, 0);
    struct job *job = results < 0 ? NULL : malloc(sizeof(*job));
    if (job == NULL)
        return false;
    *job = (struct job){*order, results};
    const int error = start_thread(job);
    if (error != 0) {
        free(job);
        errno = error;
        return false;
    }
    (void)storage_take(&results);
    order->socket = order->file = -1;
    connector->busy++;
    return true;
}

void connector_free(struct connector *connector)
{
    if (connector == NULL)
        return;
    loop_drop(&connector->event);
    storage_close(&connector->results[0]);
    storage_close(&connector->results[1]);
    free(connector);
}
