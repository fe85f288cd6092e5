#include "proxy/dns/stub.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "policy/time/arrivals.h"
#include "policy/time/clock.h"
#include "policy/time/loop.h"
#include "proxy/dns/answer.h"
#include "proxy/dns/query.h"
#include "proxy/gate/report.h"
#include "proxy/net/wire.h"

enum {
    SOCKETS_MAX = 8,
    LINKS_MAX = 64, /* a newer one takes the place of the oldest */
    LINK_IDLE_MS = 10000,
    DATAGRAMS_PER_TURN = 32,
    LENGTH_SIZE = 2,
    DELAYED_MAX = 16, /* further refusals are answered at once */
};

/* One TCP connection. */
struct link {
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
    struct arrivals sockets[SOCKETS_MAX];
    size_t socket_count;
    struct link links[LINKS_MAX];
    uint64_t serial;
};

static void close_link(struct link *link)
{
    const int fd = link->event != NULL ? event_get_fd(link->event) : -1;

    loop_drop(&link->event);
    if (fd >= 0)
        (void)close(fd);
    buffer_free(&link->input);
    link->serial = 0;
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

/* False ends the connection, as for a client that lets a socket buffer of replies pile up. */
static bool answer_on_link(struct link *link, struct slice message)
{
    AUTO_BUFFER struct buffer reply = {0};

    buffer_add(&reply, (struct slice){"\0", LENGTH_SIZE});
    const bool is_sound = answer_message(&link->stub->answerer, message, &reply);
    if (reply.failed || reply.length == LENGTH_SIZE)
        return false;
    reply.at[0] = (char)((reply.length - LENGTH_SIZE) >> 8);
    reply.at[1] = (char)(reply.length - LENGTH_SIZE);

    const int fd = event_get_fd(link->event);
    const struct peer connected = {0};
    return (delay(link->stub, fd, &reply, &connected) || send_reply(fd, &reply, &connected)) &&
           is_sound;
}

static bool answer_whole_messages(struct link *link)
{
    for (;;) {
        struct slice rest = buffer_slice(&link->input);
        struct slice message;
        size_t length = 0;

        if (wire_number(&rest, LENGTH_SIZE, &length) && length > QUERY_MAX) {
            answer_log_malformed(&link->stub->answerer, "an oversized DNS query");
            return false;
        }
        if (link->input.length < LENGTH_SIZE || !wire_bytes(&rest, length, &message))
            return !link->input.failed;
        if (!answer_on_link(link, message))
            return false;
        buffer_consume(&link->input, LENGTH_SIZE + length);
    }
}

static void on_link(int fd, short what, void *context)
{
    struct link *link = context;
    char bytes[QUERY_MAX];
    const ssize_t got = (what & EV_READ) != 0 ? recv(fd, bytes, sizeof(bytes), 0) : 0;

    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got > 0)
        buffer_add(&link->input, (struct slice){bytes, (size_t)got});
    else if (link->input.length > 0)
        answer_log_malformed(&link->stub->answerer, "a DNS query that was cut short");
    if (got <= 0 || !answer_whole_messages(link))
        close_link(link);
}

static void on_connection(int listener, short what, void *context)
{
    struct stub *stub = context;
    struct link *link = stub->links;
    const int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)what;
    if (fd < 0) {
        for (size_t i = 0; i < stub->socket_count; i++)
            if (event_get_fd(stub->sockets[i].readable) == listener)
                arrivals_note_failure(&stub->sockets[i], errno);
        return;
    }
    for (size_t i = 0; i < LINKS_MAX; i++)
        if (stub->links[i].serial < link->serial)
            link = &stub->links[i];
    close_link(link);
    link->stub = stub;
    link->serial = ++stub->serial;
    link->event = event_new(stub->base, fd, EV_READ | EV_PERSIST, on_link, link);
    if (link->event == NULL)
        (void)close(fd);
    else if (!loop_timer(link->event, clock_limit("PROXY", LINK_IDLE_MS)))
        close_link(link);
}

struct stub *stub_new(struct event_base *base, struct report *report, struct stub_events events)
{
    struct stub *stub = calloc(1, sizeof(*stub));

    if (stub == NULL)
        return NULL;
    stub->base = base;
    stub->report = report;
    stub->answerer.events = events;
    return stub;
}

bool stub_adopt(struct stub *stub, int fd, bool is_stream)
{
    if (stub->socket_count < SOCKETS_MAX && evutil_make_socket_nonblocking(fd) == 0) {
        struct arrivals *socket = &stub->sockets[stub->socket_count];
        if (arrivals_watch(socket, stub->base, fd, is_stream ? on_connection : on_datagram, stub)) {
            stub->socket_count++;
            return true;
        }
        arrivals_stop(socket);
    }
    (void)close(fd);
    return false;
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
