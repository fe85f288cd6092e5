#include "proxy/net/stream.h"

#include <errno.h>
#include <event2/event_struct.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SMALL_READ = 4000,
    PROBE_AFTER_S = 60,
};

/* An idle tunnel is two of these and little else, so each field counts. */
struct stream {
    struct event event; /* level-triggered; its mask may be wider than `wanted` */
    stream_handler *handler;
    void *context;
    struct tls *tls, *outer;
    struct buffer input, backlog; /* hold no memory while idle */
    uint32_t consumed;
    uint8_t read_error, write_error; /* errno; a peer that stops reading may still have spoken */
    uint8_t wanted;
    bool armed : 1;
    bool yielded : 1; /* a timeout of zero is set, for the next round of the loop */
    bool dry : 1;     /* read since it was last readable */
    bool eager : 1;   /* the last read filled its room */
    bool ended : 1;
    bool finishing : 1;
    bool finished : 1;
};

static void on_event(evutil_socket_t fd, short what, void *context);

static uint8_t last_error(void)
{
    return errno > 0 && errno <= UINT8_MAX ? (uint8_t)errno : EIO;
}

static void add_event(struct stream *stream)
{
    static const struct timeval at_once;

    if (event_add(&stream->event, stream->yielded ? &at_once : NULL) != 0) {
        stream->read_error = stream->write_error = ENOMEM;
        event_active(&stream->event, EV_TIMEOUT, 0);
    }
}

static void arm(struct stream *stream)
{
    struct event *event = &stream->event;

    (void)event_del(event);
    stream->armed = stream->wanted != 0;
    /* This fails only for flags that make no sense together. */
    (void)event_assign(event, event_get_base(event), stream_socket(stream),
                       (short)(stream->wanted | EV_PERSIST), on_event, stream);
    if (stream->armed || stream->yielded)
        add_event(stream);
}

/* Interest is dropped only when it next fires: most of the time it is wanted again before that. */
void stream_wait(struct stream *stream, short what)
{
    /* The socket may well be ready, but nothing can be done with it until on_tls_idle. */
    if (tls_is_busy(stream->tls))
        return;
    stream->wanted |= (uint8_t)what;
    if (!stream->armed || (what & ~event_get_events(&stream->event)) != 0)
        arm(stream);
}

/* A timeout, unlike event_active, lets the loop look at every other socket first. */
void stream_yield(struct stream *stream)
{
    if (stream->yielded)
        return;
    stream->yielded = true;
    if (stream->armed)
        add_event(stream);
    else
        arm(stream);
}

static void wait_for_input(struct stream *stream)
{
    if (tls_has_pending(stream->tls))
        stream_yield(stream);
    else
        stream_wait(stream, EV_READ);
}

/* Returns how much was written, having noted any failure or asked for the next turn. */
static size_t write_some(struct stream *stream, struct slice bytes)
{
    size_t done = 0;

    while (done < bytes.length) {
        const struct slice rest = slice_skip(bytes, done);
        const ssize_t count = stream->tls != NULL
                                  ? tls_write(stream->tls, rest.at, rest.length)
                                  : send(stream_socket(stream), rest.at, rest.length, MSG_NOSIGNAL);
        if (count < 0 && errno != EAGAIN && errno != EINTR) {
            stream->write_error = last_error();
            return done;
        }
        done += count > 0 ? (size_t)count : 0;
        if (count <= 0 || stream->tls == NULL)
            break;
    }
    if (done < bytes.length)
        stream_wait(stream, EV_WRITE);
    return done;
}

static void send_end(struct stream *stream)
{
    if ((stream->tls != NULL && tls_shutdown(stream->tls) == TLS_WANTS_WRITE) ||
        (stream->outer != NULL && tls_shutdown(stream->outer) == TLS_WANTS_WRITE)) {
        stream_wait(stream, EV_WRITE);
        return;
    }
    (void)shutdown(stream_socket(stream), SHUT_WR);
    stream->finished = true;
}

static void flush(struct stream *stream)
{
    if (stream->write_error != 0)
        return;
    buffer_consume(&stream->backlog, write_some(stream, buffer_slice(&stream->backlog)));
    if (stream->backlog.length > 0)
        return;
    buffer_free(&stream->backlog);
    if (stream->finishing && !stream->finished)
        send_end(stream);
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct stream *stream = context;
    const bool resumes = (what & EV_TIMEOUT) != 0;
    const int fired = what & stream->wanted;

    (void)fd;
    if ((what & EV_READ) != 0 || resumes)
        stream->dry = false;
    stream->yielded &= !resumes;
    /* libevent deletes an event that has timed out. */
    if (resumes || fired != (what & (EV_READ | EV_WRITE)))
        arm(stream);
    stream->wanted &= (uint8_t)~fired;
    if ((fired & EV_WRITE) != 0 || resumes)
        flush(stream);
    if ((fired != 0 || resumes) && stream->handler != NULL)
        stream->handler(stream->context);
}

/* The backlog goes first, since the next read may make the session busy again. */
static void on_tls_idle(void *context)
{
    flush(context);
    stream_yield(context);
}

struct stream *stream_new(struct event_base *base, int fd)
{
    struct stream *stream = calloc(1, sizeof(*stream));

    if (stream == NULL || event_assign(&stream->event, base, fd, 0, on_event, stream) != 0) {
        free(stream);
        (void)close(fd);
        return NULL;
    }
    return stream;
}

void stream_own(struct stream *stream, stream_handler *handler, void *context)
{
    stream->handler = handler;
    stream->context = context;
}

static void drop_consumed(struct stream *stream)
{
    if (stream->consumed == stream->input.length)
        buffer_free(&stream->input);
    else if (stream->consumed > 0)
        buffer_consume(&stream->input, stream->consumed);
    stream->consumed = 0;
}

bool stream_take_turn(struct stream *stream)
{
    const bool ready = !stream->dry;

    drop_consumed(stream);
    stream->dry = true;
    if (!ready)
        wait_for_input(stream);
    return ready;
}

/* Returns how much was read, having noted the end or any failure. */
static size_t read_some(struct stream *stream, char *out, size_t room)
{
    const ssize_t count = stream->tls != NULL ? tls_read(stream->tls, out, room)
                                              : recv(stream_socket(stream), out, room, 0);

    if (count == 0)
        stream->ended = true;
    if (count < 0 && errno != EAGAIN && errno != EINTR)
        stream->read_error = last_error();
    return count > 0 ? (size_t)count : 0;
}

/* Most reads are short or find the end, so the input takes only the memory that they need. */
static size_t read_little(struct stream *stream)
{
    UNZEROED char bytes[SMALL_READ];
    const size_t count = read_some(stream, bytes, sizeof(bytes));

    if (count > 0)
        buffer_add(&stream->input, (struct slice){bytes, count});
    return count;
}

static size_t read_much(struct stream *stream)
{
    struct buffer *input = &stream->input;

    if (!buffer_reserve(input, STREAM_READ_MAX))
        return 0;

    const size_t count = read_some(stream, input->at + input->length, STREAM_READ_MAX);
    input->length += count;
    input->at[input->length] = '\0';
    return count;
}

enum stream_status stream_fill(struct stream *stream)
{
    if (stream->read_error == 0 && !stream->ended) {
        if (!stream_take_turn(stream))
            return STREAM_AGAIN;

        const size_t count = stream->eager ? read_much(stream) : read_little(stream);
        stream->eager = count >= SMALL_READ;
        if (stream->input.failed)
            stream->read_error = ENOMEM;
        else if (count > 0)
            return STREAM_OK;
    }
    drop_consumed(stream);
    if (stream->read_error != 0)
        return STREAM_FAILED;
    if (stream->ended)
        return STREAM_ENDED;
    wait_for_input(stream);
    return STREAM_AGAIN;
}

struct slice stream_input(const struct stream *stream)
{
    return slice_skip(buffer_slice(&stream->input), stream->consumed);
}

void stream_consume(struct stream *stream, size_t count)
{
    const size_t held = stream_input(stream).length;

    stream->consumed += (uint32_t)(count < held ? count : held);
}

bool stream_send(struct stream *stream, struct slice bytes)
{
    if (stream->write_error == 0 && stream->backlog.length == 0)
        bytes = slice_skip(bytes, write_some(stream, bytes));
    if (stream->write_error != 0 || bytes.length == 0)
        return stream->write_error == 0;
    if (bytes.length > STREAM_BACKLOG_MAX - stream->backlog.length)
        stream->write_error = ENOBUFS;
    else
        buffer_add(&stream->backlog, bytes);
    if (stream->backlog.failed)
        stream->write_error = ENOMEM;
    return stream->write_error == 0;
}

enum stream_status stream_flushed(const struct stream *stream)
{
    if (stream->write_error != 0)
        return STREAM_FAILED;
    return stream->backlog.length > 0 || stream->finishing != stream->finished ? STREAM_AGAIN
                                                                               : STREAM_OK;
}

void stream_finish(struct stream *stream)
{
    if (stream->finishing)
        return;
    stream->finishing = true;
    if (stream->backlog.length == 0)
        flush(stream);
}

struct tls_carrier stream_carrier(struct stream *stream)
{
    return (struct tls_carrier){.fd = stream_socket(stream),
                                .outer = stream->tls,
                                .early = stream_input(stream),
                                .base = event_get_base(&stream->event),
                                .on_idle = on_tls_idle,
                                .context = stream};
}

bool stream_secure(struct stream *stream, struct tls *tls)
{
    if (tls == NULL)
        return false;
    if (stream->outer != NULL || stream_flushed(stream) != STREAM_OK) {
        tls_free(tls);
        return false;
    }
    stream->outer = stream->tls;
    stream->tls = tls;
    stream_consume(stream, SIZE_MAX);
    drop_consumed(stream);
    return true;
}

enum stream_status stream_handshake(struct stream *stream)
{
    const enum tls_step step = stream->read_error == 0 ? tls_handshake(stream->tls) : TLS_FAILED;

    if (step == TLS_DONE)
        return STREAM_OK;
    if (step == TLS_FAILED) {
        stream->read_error = stream->write_error = EPROTO;
        return STREAM_FAILED;
    }
    if (step == TLS_WANTS_READ)
        wait_for_input(stream);
    else
        stream_wait(stream, EV_WRITE);
    return STREAM_AGAIN;
}

struct tls *stream_tls(const struct stream *stream)
{
    return stream->tls;
}

struct tls *stream_lowest_tls(const struct stream *stream)
{
    return stream->outer != NULL ? stream->outer : stream->tls;
}

const char *stream_problem(const struct stream *stream)
{
    const int error = stream->read_error != 0 ? stream->read_error : stream->write_error;

    if (error == 0)
        return "it closed the connection";
    return stream->tls != NULL ? tls_problem(stream->tls) : strerror(error);
}

int stream_socket(const struct stream *stream)
{
    return event_get_fd(&stream->event);
}

void stream_keep_alive(struct stream *stream)
{
    const int on = 1;
    const int seconds = PROBE_AFTER_S;

    if (stream == NULL)
        return;
    (void)setsockopt(stream_socket(stream), IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof(seconds));
    (void)setsockopt(stream_socket(stream), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
}

void stream_abort(struct stream *stream)
{
    const struct linger at_once = {.l_onoff = 1, .l_linger = 0};

    if (stream != NULL)
        (void)setsockopt(stream_socket(stream), SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

void stream_free(struct stream *stream)
{
    if (stream == NULL)
        return;
    (void)event_del(&stream->event);
    if (stream->tls != NULL)
        tls_free(stream->tls);
    if (stream->outer != NULL)
        tls_free(stream->outer);
    (void)close(stream_socket(stream));
    buffer_free(&stream->input);
    buffer_wipe(&stream->backlog);
    free(stream);
}
