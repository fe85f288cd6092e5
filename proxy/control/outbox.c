#include "proxy/control/outbox.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "policy/base/clock.h"
#include "proxy/threads/thread.h"

struct packet {
    STAILQ_ENTRY(packet) link;
    struct buffer bytes;
};

struct outbox {
    struct event *writable;
    pthread_mutex_t lock;
    STAILQ_HEAD(, packet) packets;
    size_t size;
};

static void drop_first(struct outbox *outbox)
{
    struct packet *packet = STAILQ_FIRST(&outbox->packets);

    STAILQ_REMOVE_HEAD(&outbox->packets, link);
    outbox->size -= packet->bytes.capacity;
    buffer_free(&packet->bytes);
    free(packet);
}

/* Any other failure means that the supervisor is gone, which the reading side acts on. */
static void send_queued(struct outbox *outbox)
{
    const int fd = event_get_fd(outbox->writable);

    while (!STAILQ_EMPTY(&outbox->packets)) {
        if (!message_send(fd, buffer_slice(&STAILQ_FIRST(&outbox->packets)->bytes), NULL, 0) &&
            errno == EAGAIN) {
            (void)event_add(outbox->writable, NULL);
            return;
        }
        drop_first(outbox);
    }
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct outbox *outbox = context;
    THREAD_LOCK(&outbox->lock);

    (void)fd;
    (void)what;
    send_queued(outbox);
}

struct outbox *outbox_new(struct event_base *base, int socket)
{
    struct outbox *outbox = calloc(1, sizeof(*outbox));

    if (outbox == NULL)
        return NULL;
    *outbox = (struct outbox){.lock = PTHREAD_MUTEX_INITIALIZER};
    STAILQ_INIT(&outbox->packets);
    outbox->writable = event_new(base, socket, EV_WRITE, on_writable, outbox);
    if (outbox->writable == NULL) {
        free(outbox);
        return NULL;
    }
    return outbox;
}

bool outbox_send(struct outbox *outbox, enum control_kind kind, uint32_t number, struct slice body)
{
    THREAD_LOCK(&outbox->lock);

    if (outbox->size >= OUTBOX_MAX && kind != CONTROL_DONE && kind != CONTROL_FAILED)
        return false;

    struct packet *packet = calloc(1, sizeof(*packet));
    if (packet == NULL)
        return false;
    control_encode(&(struct control){kind, number, body}, &packet->bytes);
    if (packet->bytes.failed) {
        buffer_free(&packet->bytes);
        free(packet);
        return false;
    }
    STAILQ_INSERT_TAIL(&outbox->packets, packet, link);
    outbox->size += packet->bytes.capacity;
    if (!event_pending(outbox->writable, EV_WRITE, NULL))
        send_queued(outbox);
    return true;
}

void outbox_flush(struct outbox *outbox, int timeout_ms)
{
    struct pollfd socket = {.fd = event_get_fd(outbox->writable), .events = POLLOUT};
    const int64_t deadline = clock_now_ms() + timeout_ms;
    THREAD_LOCK(&outbox->lock);

    for (int64_t left = timeout_ms;
         !STAILQ_EMPTY(&outbox->packets) && left > 0 && poll(&socket, 1, (int)left) > 0;
         left = deadline - clock_now_ms())
        send_queued(outbox);
}

void outbox_free(struct outbox *outbox)
{
    if (outbox == NULL)
        return;
    while (!STAILQ_EMPTY(&outbox->packets))
        drop_first(outbox);
    event_free(outbox->writable);
    free(outbox);
}
