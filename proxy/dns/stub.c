#include "proxy/dns/stub.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/arrivals.h"
#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"
#include "policy/net/wire.h"
#include "proxy/dns/answer.h"
#include "proxy/dns/query.h"
#include "proxy/gate/programs.h"
#include "proxy/gate/report.h"
#include "proxy/threads/thread.h"

enum {
    SOCKETS_MAX = 8,
    TCP_CLIENTS_MAX = 64, /* a newer one takes the place of the oldest */
    TCP_IDLE_MS = 10000,
    DATAGRAMS_PER_TURN = 32,
    LENGTH_SIZE = 2,
    DELAYED_MAX = 16, /* further refusals are answered at once */
};

/* One TCP connection. */
struct tcp_client {
    struct stub *stub;
    struct event *event; /* NULL while the place is free */
    struct buffer input;
    uint64_t serial;
};

/* A refusal that waits for its program's name, and then for its record to be in the log. */
struct delayed {
    struct stub *stub;
    struct record *record; /* until it has the name */
    struct program_wait naming;
    bool is_behind; /* it repeats a query whose record may be waiting for a name */
    struct report_wait logging;
    struct buffer reply; /* empty while the place is free */
    int fd;              /* its own, so that it outlasts a connection that the client half closes */
    struct peer {
        struct sockaddr_storage address;
        socklen_t size; /* 0 on a connection */
    } to;
};

struct stub {
    struct stub_events events;
    struct record *refusal; /* of the name in the last message, not yet passed on; or NULL */
    struct report *report;
    struct delayed delayed[DELAYED_MAX];
    struct event_base *base;
    pthread_mutex_t lock; /* for the answerer's names, which every worker reads */
    struct answerer answerer;
    struct arrivals sockets[SOCKETS_MAX];
    size_t socket_count;
    struct tcp_client tcp_clients[TCP_CLIENTS_MAX];
    uint64_t serial;
};

static struct verdict judge(void *context, const struct target *name)
{
    const struct stub *stub = context;

    return stub->events.judge(stub->events.context, name);
}

static void on_record(void *context, struct record *record)
{
    struct stub *stub = context;

    if (stub->answerer.has_refused && record->host[0] != '\0' && stub->refusal == NULL &&
        (stub->refusal = malloc(sizeof(*record))) != NULL)
        *stub->refusal = *record;
    else
        stub->events.on_record(stub->events.context, record);
}

static void pass_on(const struct stub *stub, struct record **record)
{
    if (*record != NULL)
        stub->events.on_record(stub->events.context, *record);
    free(*record);
    *record = NULL;
}

static bool answer(struct stub *stub, struct slice message, struct buffer *reply)
{
    THREAD_LOCK(&stub->lock);

    const bool is_sound = answer_message(&stub->answerer, message, reply);

    if (reply->failed) /* nothing will be sent, so `delay` will not be called */
        pass_on(stub, &stub->refusal);
    return is_sound;
}

static void close_tcp_client(struct tcp_client *tcp_client)
{
    const int fd = tcp_client->event != NULL ? event_get_fd(tcp_client->event) : -1;

    loop_drop(&tcp_client->event);
    if (fd >= 0)
        (void)close(fd);
    buffer_free(&tcp_client->input);
    tcp_client->serial = 0;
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

static void on_named(void *context, const char *name)
{
    struct delayed *delayed = context;
    struct stub *stub = delayed->stub;

    (void)slice_copy(slice_of(name), delayed->record->program, sizeof(delayed->record->program));
    pass_on(stub, &delayed->record);
    for (struct delayed *each = stub->delayed; each < stub->delayed + DELAYED_MAX; each++) {
        if (each != delayed && !each->is_behind)
            continue;
        each->is_behind = false;
        if (!report_await(stub->report, stub->base, &each->logging))
            on_logged(each);
    }
}

static bool awaits_a_name(const struct stub *stub)
{
    for (size_t i = 0; i < DELAYED_MAX; i++)
        if (stub->delayed[i].record != NULL)
            return true;
    return false;
}

/* Passes on any refusal's record, now or later. Takes the reply, and is true, if it has to wait. */
static bool delay(struct stub *stub, int fd, struct buffer *reply, const struct peer *to)
{
    struct delayed *delayed = stub->delayed;

    while (delayed < stub->delayed + DELAYED_MAX && delayed->reply.length > 0)
        delayed++;

    const bool may_wait = stub->answerer.has_refused && delayed < stub->delayed + DELAYED_MAX;
    AUTO_CLOSE int own = may_wait ? fcntl(fd, F_DUPFD, 0) : -1;
    if (own < 0) {
        pass_on(stub, &stub->refusal);
        return false;
    }
    *delayed =
        (struct delayed){.stub = stub,
                         .naming = {.base = stub->base, .on_named = on_named, .context = delayed},
                         .logging = {.on_logged = on_logged, .context = delayed},
                         .to = *to};
    if (stub->refusal != NULL &&
        programs_ask(stub->events.programs, fd,
                     to->size > 0 ? (const struct sockaddr *)&to->address : NULL,
                     &delayed->naming)) {
        delayed->record = stub->refusal;
        stub->refusal = NULL;
    } else if (stub->refusal == NULL && awaits_a_name(stub)) {
        delayed->is_behind = true;
    } else {
        pass_on(stub, &stub->refusal);
        if (!report_await(stub->report, stub->base, &delayed->logging))
            return false;
    }
    delayed->fd = storage_take(&own);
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
        (void)answer(stub, (struct slice){message, (size_t)got}, &reply);
        if (reply.length > 0 && !reply.failed && !delay(stub, fd, &reply, &from))
            (void)send_reply(fd, &reply, &from);
    }
}

/* False ends the connection, as for a client that lets a socket buffer of replies pile up. */
static bool answer_on_tcp_client(struct tcp_client *tcp_client, struct slice message)
{
    AUTO_BUFFER struct buffer reply = {0};

    buffer_add(&reply, (struct slice){"\0", LENGTH_SIZE});
    const bool is_sound = answer(tcp_client->stub, message, &reply);
    if (reply.failed || reply.length == LENGTH_SIZE)
        return false;
    reply.at[0] = (char)((reply.length - LENGTH_SIZE) >> 8);
    reply.at[1] = (char)(reply.length - LENGTH_SIZE);

    const int fd = event_get_fd(tcp_client->event);
    const struct peer connected = {0};
    return (delay(tcp_client->stub, fd, &reply, &connected) ||
            send_reply(fd, &reply, &connected)) &&
           is_sound;
}

static bool answer_whole_messages(struct tcp_client *tcp_client)
{
    for (;;) {
        struct slice rest = buffer_slice(&tcp_client->input);
        struct slice message;
        size_t length = 0;

        if (wire_number(&rest, LENGTH_SIZE, &length) && length > QUERY_MAX) {
            answer_log_malformed(&tcp_client->stub->answerer, "an oversized DNS query");
            return false;
        }
        if (tcp_client->input.length < LENGTH_SIZE || !wire_bytes(&rest, length, &message))
            return !tcp_client->input.failed;
        if (!answer_on_tcp_client(tcp_client, message))
            return false;
        buffer_consume(&tcp_client->input, LENGTH_SIZE + length);
    }
}

static void on_tcp_client(int fd, short what, void *context)
{
    struct tcp_client *tcp_client = context;
    char bytes[QUERY_MAX];
    const ssize_t got = (what & EV_READ) != 0 ? recv(fd, bytes, sizeof(bytes), 0) : 0;

    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got > 0)
        buffer_add(&tcp_client->input, (struct slice){bytes, (size_t)got});
    else if (tcp_client->input.length > 0)
        answer_log_malformed(&tcp_client->stub->answerer, "a DNS query that was cut short");
    if (got <= 0 || !answer_whole_messages(tcp_client))
        close_tcp_client(tcp_client);
}

void stub_serve(struct stub *stub, int fd)
{
    struct tcp_client *tcp_client = stub->tcp_clients;

    for (size_t i = 0; i < TCP_CLIENTS_MAX; i++)
        if (stub->tcp_clients[i].serial < tcp_client->serial)
            tcp_client = &stub->tcp_clients[i];
    close_tcp_client(tcp_client);
    tcp_client->stub = stub;
    tcp_client->serial = ++stub->serial;
    tcp_client->event = event_new(stub->base, fd, EV_READ | EV_PERSIST, on_tcp_client, tcp_client);
    if (tcp_client->event == NULL)
        (void)close(fd);
    else if (!loop_timer(tcp_client->event, clock_limit("PROXY", TCP_IDLE_MS)))
        close_tcp_client(tcp_client);
}

static void on_connection(int listener, short what, void *context)
{
    struct stub *stub = context;
    const int fd = fd_accept(listener, NULL, NULL);

    (void)what;
    if (fd < 0) {
        for (size_t i = 0; i < stub->socket_count; i++)
            if (event_get_fd(stub->sockets[i].readable) == listener)
                arrivals_note_failure(&stub->sockets[i], errno);
        return;
    }
    stub_serve(stub, fd);
}

struct stub *stub_new(struct event_base *base, struct report *report, struct stub_events events)
{
    struct stub *stub = calloc(1, sizeof(*stub));

    if (stub == NULL)
        return NULL;
    stub->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    stub->base = base;
    stub->report = report;
    stub->events = events;
    stub->answerer.events = (struct stub_events){stub, judge, on_record, NULL};
    return stub;
}

void stub_flush(struct stub *stub)
{
    for (size_t i = 0; i < DELAYED_MAX; i++) {
        programs_cancel(&stub->delayed[i].naming);
        pass_on(stub, &stub->delayed[i].record);
    }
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

bool stub_target(struct stub *stub, const struct address *address, uint16_t port,
                 struct target *target)
{
    THREAD_LOCK(&stub->lock);
    const char *host = names_find(&stub->answerer.names, address);

    if (host != NULL && target_from_host(target, slice_of(host), port))
        return true;
    target_from_address(target, address, port);
    return !names_is_synthetic(address);
}
