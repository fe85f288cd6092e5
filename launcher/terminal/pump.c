#include "launcher/terminal/pump.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/base/loop.h"

/*
 * A flush reads at most this often: enough to empty a pipe of the largest size, or a
 * pseudo-terminal.
 */
enum {
    FLUSH_READS_MAX = 1024 * 1024 / PIPE_BUF
};

struct pump {
    int from, to;
    struct event *readable, *writable;
    struct pump_hooks hooks;
    bool running;
    struct slice unwritten;
    char bytes[PIPE_BUF];
};

static void end(struct pump *pump, bool sink_failed)
{
    pump->running = false;
    pump->unwritten.length = 0;
    if (pump->hooks.on_end != NULL)
        pump->hooks.on_end(pump->hooks.context, sink_failed);
}

static void watch(struct pump *pump)
{
    const bool is_full = pump->unwritten.length > 0;

    (void)event_del(is_full ? pump->readable : pump->writable);
    if (!pump->running)
        (void)event_del(is_full ? pump->writable : pump->readable);
    else if (event_add(is_full ? pump->writable : pump->readable, NULL) != 0)
        end(pump, is_full);
}

static bool is_transient(int error)
{
    return error == EAGAIN || error == EINTR;
}

static bool fill(struct pump *pump)
{
    if (pump->hooks.may_read != NULL && !pump->hooks.may_read(pump->hooks.context)) {
        pump->running = false;
        return false;
    }

    const ssize_t got = read(pump->from, pump->bytes, sizeof(pump->bytes));
    if (got == 0 || (got < 0 && !is_transient(errno)))
        end(pump, false);
    if (got <= 0)
        return false;
    pump->unwritten = (struct slice){pump->bytes, (size_t)got};
    if (pump->hooks.on_bytes != NULL)
        pump->hooks.on_bytes(pump->hooks.context, pump->unwritten);
    return true;
}

/* True if a whole piece was moved, so that there may be another. */
static bool step(struct pump *pump)
{
    if (pump->unwritten.length == 0 && !fill(pump))
        return false;

    const ssize_t written = write(pump->to, pump->unwritten.at, pump->unwritten.length);
    if (written < 0 && !is_transient(errno))
        end(pump, true);
    if (written < 0)
        return false;
    pump->unwritten = slice_skip(pump->unwritten, (size_t)written);
    return pump->unwritten.length == 0;
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    (void)step(context);
    watch(context);
}

struct pump *pump_new(struct event_base *base, int from, int to, struct pump_hooks hooks)
{
    struct pump *pump = calloc(1, sizeof(*pump));

    if (pump == NULL)
        return NULL;
    pump->from = from;
    pump->to = to;
    pump->hooks = hooks;
    pump->readable = event_new(base, from, EV_READ | EV_PERSIST, on_ready, pump);
    pump->writable = event_new(base, to, EV_WRITE | EV_PERSIST, on_ready, pump);
    if (pump->readable != NULL && pump->writable != NULL)
        return pump;
    pump_free(pump);
    return NULL;
}

void pump_start(struct pump *pump)
{
    pump->running = true;
    watch(pump);
}

void pump_stop(struct pump *pump)
{
    pump->running = false;
    watch(pump);
}

bool pump_flush(struct pump *pump)
{
    for (size_t reads = 0; reads < FLUSH_READS_MAX && step(pump); reads++)
        continue;
    watch(pump);
    return pump->unwritten.length == 0;
}

struct slice pump_take(struct pump *pump)
{
    const struct slice taken = pump->unwritten;

    pump->unwritten.length = 0;
    watch(pump);
    return taken;
}

void pump_free(struct pump *pump)
{
    if (pump == NULL)
        return;
    loop_drop(&pump->readable);
    loop_drop(&pump->writable);
    free(pump);
}
