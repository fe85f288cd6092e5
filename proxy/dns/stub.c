#include "proxy/dns/stub.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "policy/time/clock.h"
#include "policy/time/loop.h"
#include "proxy/dns/answer.h"
#include "proxy/dns/query.h"
#include "proxy/gate/report.h"
#include "proxy/net/wire.h"

enum {
    SOCKETS_MAX = 8,
    STREAMS_MAX = 64, /* a newer one takes the place of the oldest */
    STREAM_IDLE_MS = 10000,
    DATAGRAMS_PER_TURN = 32,
    ACCEPT_PAUSE_MS = 100,
    LENGTH_SIZE = 2,
    DELAYED_MAX = 16, /* further refusals are answered at once */
};

/* One TCP connection. */
struct stream {
    struct stub *stub;
    struct event *event; /* NULL while the place is free */
    struct buffer input;
    uint64_t serial;
};

/* A refusal that waits for its record to be in the log. */
struct delayed {
    struct report_wait logging;
    struct buffer reply; /* empty while the place is free */
    int fd;              /* its own, so that it outlasts a connection that the client half closes */
    struct peer {
        struct sockaddr_storage address;
        socklen_t size; /* 0 on a connection */
    } to;
};

struct stub {
    struct report *report;
    struct delayed delayed[DELAYED_MAX];
    struct event_base *base;
    struct answerer answerer;
    struct event *sockets[SOCKETS_MAX];
    size_t socket_count;
    struct event *pause; /* listeners rest while it is pending */
    struct stream streams[STREAMS_MAX];
    uint64_t serial;
};

static void close_event(struct event **event)
{
    if (*event == NULL)
        return;
    const int fd = event_get_fd(*event);
    event_free(*event);
    *event = NULL;
    (void)close(fd);
}

static void close_stream(struct stream *stream)
{
    close_event(&stream->event);
    buffer_free(&stream->input);
    stream->serial = 0;
}

/* A reply that is lost is asked for again. */
static bool send_reply(int fd, const struct buffer *reply, const struct peer *to)
{
    return sendto(fd, reply->at, reply->length, MSG_DONTWAIT | MSG_NOSIGNAL,
                  to->size > 0 ? (const struct sockaddr *)&to->address : NULL,
                  to->size) == (ssize_t)reply->length;
}

static void release(struct delayed *delayed)
{
    report_cancel(&delayed->logging);
    if (delayed->reply.length > 0)
        (void)close(delayed->fd);
    buffer_free(&delayed->reply);
}

static void on_logged(void *context)
{
    struct delayed *delayed = context;

    (void)send_reply(delayed->fd, &delayed->reply, &delayed->to);
    release(delayed);
}

/* Takes the reply, and is true, if it is to be sent later. */
static bool delay(struct stub *stub, int fd, struct buffer *reply, const struct peer *to)
{
    struct delayed *delayed = stub->delayed;

    while (delayed < stub->delayed + DELAYED_MAX && delayed->reply.length > 0)
        delayed++;
    if (!stub->answerer.has_refused || delayed == stub->delayed + DELAYED_MAX)
        return false;
    *delayed = (struct delayed){.logging = {.on_logged = on_logged, .context = delayed}, .to = *to};
    if (!report_await(stub->report, &delayed->logging))
        return false;
    delayed->fd = fcntl(fd, F_DUPFD, 0);
    if (delayed->fd < 0) {
        release(delayed);
        return false;
    }
    delayed->reply = *reply;
    *reply = (struct buffer){0};
    return true;
}

static void on_datagram(int fd, short what, void *context)
{
    struct stub *stub = context;
    AUTO_BUFFER struct buffer reply = {0};

    (void)what;
    for (size_t i = 0; i < DATAGRAMS_PER_TURN; i++) {
        char message[QUERY_MAX];
        struct peer from = {.size = sizeof(from.address)};
        const ssize_t got = recvfrom(fd, message, sizeof(message), MSG_DONTWAIT,
                                     (struct sockaddr *)&from.address, &from.size);
        if (got < 0)
            return;
        buffer_truncate(&reply, 0);
        (void)answer_message(&stub->answerer, (struct slice){message, (size_t)got}, &reply);
        if (reply.length > 0 && !reply.failed && !delay(stub, fd, &reply, &from))
            (void)send_reply(fd, &reply, &from);
    }
}

/* False ends the connection. So does a client that lets a whole socket buffer of replies pile up.
 */
static bool answer_on_stream(struct stream *stream, struct slice message)
{
    AUTO_BUFFER struct buffer reply = {0};

    buffer_add(&reply, (struct slice){"\0", LENGTH_SIZE});
    const bool is_sound = answer_message(&stream->stub->answerer, message, &reply);
    if (reply.failed || reply.length == LENGTH_SIZE)
        return false;
    reply.at[0] = (char)((reply.length - LENGTH_SIZE) >> 8);
    reply.at[1] = (char)(reply.length - LENGTH_SIZE);

    const int fd = event_get_fd(stream->event);
    const struct peer connected = {0};
    return (delay(stream->stub, fd, &reply, &connected) || send_reply(fd, &reply, &connected)) &&
           is_sound;
}

static bool answer_whole_messages(struct stream *stream)
{
    for (;;) {
        struct slice rest = buffer_slice(&stream->input);
        struct slice message;
        size_t length = 0;

        if (wire_number(&rest, LENGTH_SIZE, &length) && length > QUERY_MAX) {
            answer_log_malformed(&stream->stub->answerer, "an oversized DNS query");
            return false;
        }
        if (stream->input.length < LENGTH_SIZE || !wire_bytes(&rest, length, &message))
            return !stream->input.failed;
        if (!answer_on_stream(stream, message))
            return false;
        buffer_consume(&stream->input, LENGTH_SIZE + length);
    }
}

static void on_stream(int fd, short what, void *context)
{
    struct stream *stream = context;
    char bytes[QUERY_MAX];
    const ssize_t got = (what & EV_READ) != 0 ? recv(fd, bytes, sizeof(bytes), 0) : 0;

    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got > 0)
        buffer_add(&stream->input, (struct slice){bytes, (size_t)got});
    else if (stream->input.length > 0)
        answer_log_malformed(&stream->stub->answerer, "a DNS query that was cut short");
    if (got <= 0 || !answer_whole_messages(stream))
        close_stream(stream);
}

static void on_pause_over(int fd, short what, void *context)
{
    struct stub *stub = context;

    (void)fd;
    (void)what;
    for (size_t i = 0; i < stub->socket_count; i++)
        (void)event_add(stub->sockets[i], NULL);
}

static void on_connection(int listener, short what, void *context)
{
    struct stub *stub = context;
    struct stream *stream = stub->streams;
    const int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)what;
    if (fd < 0) {
        /* Out of descriptors, the listener stays readable and would spin the loop. */
        if (errno != EAGAIN && errno != ECONNABORTED && loop_timer(stub->pause, ACCEPT_PAUSE_MS))
            (void)event_del(event_base_get_running_event(stub->base));
        return;
    }
    for (size_t i = 0; i < STREAMS_MAX; i++)
        if (stub->streams[i].serial < stream->serial)
            stream = &stub->streams[i];
    close_stream(stream);
    stream->stub = stub;
    stream->serial = ++stub->serial;
    stream->event = event_new(stub->base, fd, EV_READ | EV_PERSIST, on_stream, stream);
    if (stream->event == NULL)
        (void)close(fd);
    else if (!loop_timer(stream->event, clock_limit("PROXY", STREAM_IDLE_MS)))
        close_stream(stream);
}

struct stub *stub_new(struct event_base *base, struct report *report, struct stub_events events)
{
    struct stub *stub = calloc(1, sizeof(*stub));

    if (stub == NULL)
        return NULL;
    stub->base = base;
    stub->report = report;
    stub->answerer.events = events;
    stub->pause = evtimer_new(base, on_pause_over, stub);
    if (stub->pause == NULL) {
        free(stub);
        return NULL;
    }
    return stub;
}

bool stub_adopt(struct stub *stub, int fd, bool is_stream)
{
    struct event *event = NULL;

    if (stub->socket_count < SOCKETS_MAX && evutil_make_socket_nonblocking(fd) == 0)
        event = event_new(stub->base, fd, EV_READ | EV_PERSIST,
                          is_stream ? on_connection : on_datagram, stub);
    if (event == NULL) {
        (void)close(fd);
        return false;
    }
    if (event_add(event, NULL) != 0) {
        close_event(&event);
        return false;
    }
    stub->sockets[stub->socket_count++] = event;
    return true;
}

bool stub_target(const struct stub *stub, const struct address *address, uint16_t port,
                 struct target *target)
{
    const char *host = names_find(&stub->answerer.names, address);

    if (host != NULL && target_from_host(target, slice_of(host), port))
        return true;
    target_from_address(target, address, port);
    return !names_is_synthetic(address);
}

void stub_free(struct stub *stub)
{
    if (stub == NULL)
        return;
    for (size_t i = 0; i < DELAYED_MAX; i++)
        release(&stub->delayed[i]);
    for (size_t i = 0; i < STREAMS_MAX; i++)
        close_stream(&stub->streams[i]);
    for (size_t i = 0; i < stub->socket_count; i++)
        close_event(&stub->sockets[i]);
    event_free(stub->pause);
    names_clear(&stub->answerer.names);
    free(stub);
}
