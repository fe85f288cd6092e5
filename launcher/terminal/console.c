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
 * O_NONBLOCK would affect the pipe's other writers, so it is opened afresh. Another user's cannot
 * be, and is spliced into instead, though a line then takes a whole page of its room.
 */
static ssize_t write_to_pipe(struct slice bytes)
{
    AUTO_CLOSE int own = open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    int ends[2];

    if (own >= 0)
        return write(own, bytes.at, bytes.length);
    /* With no descriptor left, the line that says so is worth the risk of a wait. */
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) != 0)
        return write(STDERR_FILENO, bytes.at, bytes.length);

    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    if (write(writer, bytes.at, bytes.length) < 0)
        return -1;
    return splice(reader, NULL, STDERR_FILENO, NULL, bytes.length, SPLICE_F_NONBLOCK);
}

/* The command shares standard error, and can fill it after a poll. False if it had no room. */
static bool write_at_once(struct slice bytes)
{
    struct stat status;
    ssize_t written;

    if (fstat(STDERR_FILENO, &status) != 0)
        return true;
    if (S_ISFIFO(status.st_mode))
        written = write_to_pipe(bytes);
    else if (S_ISSOCK(status.st_mode))
        written = send(STDERR_FILENO, bytes.at, bytes.length, MSG_DONTWAIT);
    else
        written = write(STDERR_FILENO, bytes.at, bytes.length);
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
