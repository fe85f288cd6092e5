#include "launcher/terminal/console.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/config/storage.h"
#include "policy/time/clock.h"
#include "policy/time/loop.h"

enum {
    HELD_MAX = 16384,
    LINE_SIZE = 2 * FAULT_MAX,
    RETRY_MS = 100,
    LAST_WAIT_MS = 1000,
};

struct console {
    struct terminal *terminal;
    struct event *retry;
    struct buffer held; /* whole lines */
    size_t dropped;
};

/*
 * The command shares standard error, and can fill it between a poll and a write. O_NONBLOCK would
 * be shared too, so a pipe is opened afresh. False if there was no room after all.
 */
static bool write_at_once(struct slice bytes)
{
    AUTO_CLOSE int own = -1;
    struct stat status;
    ssize_t written;

    if (fstat(STDERR_FILENO, &status) != 0)
        return true;
    if (S_ISFIFO(status.st_mode))
        own = open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (S_ISSOCK(status.st_mode))
        written = send(STDERR_FILENO, bytes.at, bytes.length, MSG_DONTWAIT);
    else
        written = write(own >= 0 ? own : STDERR_FILENO, bytes.at, bytes.length);
    /* There is nowhere to report a broken standard error. */
    return written >= 0 || (errno != EAGAIN && errno != EINTR);
}

/* `line` is followed in memory by its newline. False if it has to wait. */
static bool write_line(struct console *console, struct slice line, int wait_ms)
{
    struct pollfd room = {.fd = STDERR_FILENO, .events = POLLOUT};
    const enum terminal_room result = terminal_insert(console->terminal, line);

    if (result != TERMINAL_NOT_SHARED)
        return result == TERMINAL_WRITTEN;
    return poll(&room, 1, wait_ms) == 1 && write_at_once((struct slice){line.at, line.length + 1});
}

static void write_held(struct console *console, int wait_ms)
{
    while (console->held.length > 0) {
        struct slice rest = buffer_slice(&console->held);
        struct slice line;

        if (slice_cut(&rest, '\n', &line) && !write_line(console, line, wait_ms)) {
            (void)loop_timer(console->retry, RETRY_MS);
            return;
        }
        buffer_consume(&console->held, line.length + 1);
        if (console->held.length == 0 && console->dropped > 0) {
            buffer_printf(&console->held,
                          "postern: %zu more lines were left out; see: postern log\n",
                          console->dropped);
            console->dropped = 0;
        }
    }
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    write_held(context, 0);
}

struct console *console_new(struct event_base *base, struct terminal *terminal)
{
    struct console *console = calloc(1, sizeof(*console));

    if (console == NULL)
        return NULL;
    console->terminal = terminal;
    console->retry = evtimer_new(base, on_retry, console);
    if (console->retry != NULL)
        return console;
    free(console);
    return NULL;
}

void console_say(struct console *console, const char *format, ...)
{
    char text[LINE_SIZE];
    va_list values;

    write_held(console, 0);
    if (console->held.length >= HELD_MAX) {
        console->dropped++;
        return;
    }
    va_start(values, format);
    (void)vsnprintf(text, sizeof(text), format, values);
    va_end(values);
    buffer_add_text(&console->held, "postern: ");
    buffer_add_visible(&console->held, slice_of(text));
    buffer_add_byte(&console->held, '\n');
    write_held(console, 0);
}

void console_free(struct console *console)
{
    if (console == NULL)
        return;
    write_held(console, (int)clock_limit("TERMINAL", LAST_WAIT_MS));
    loop_drop(&console->retry);
    buffer_free(&console->held);
    free(console);
}
