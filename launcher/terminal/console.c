#include "launcher/terminal/console.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "logs/message.h"
#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"

enum {
    HELD_MAX = 16384,
    RETRY_MS = 100,
    LAST_WAIT_MS = 1000,
};

struct console {
    struct terminal *terminal;
    struct event *retry;
    struct buffer held; /* whole lines */
    size_t dropped;
    int mirrors[CONSOLE_MIRRORS_MAX];
    size_t mirror_count;
};

/*
 * Never blocks: the command shares standard error, and can fill it right after a poll. False if
 * there was no room.
 */
static bool write_at_once(struct slice bytes)
{
    struct stat status;
    ssize_t written;

    if (fstat(STDERR_FILENO, &status) != 0)
        return true;
    if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))
        written = fd_write_now(STDERR_FILENO, bytes);
    else
        written = write(STDERR_FILENO, bytes.at, bytes.length);
    /* There is nowhere to report a broken standard error. */
    return written >= 0 || (errno != EAGAIN && errno != EINTR);
}

/* `line` is followed in memory by its newline. False if it has to wait. */
static bool write_line(struct console *console, struct slice line, int wait_ms)
{
    struct pollfd room = {.fd = STDERR_FILENO, .events = POLLOUT};
    const enum terminal_insertion result = terminal_insert(console->terminal, line);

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
    char text[CONSOLE_LINE_SIZE];
    va_list values;

    va_start(values, format);
    (void)vsnprintf(text, sizeof(text), format, values);
    va_end(values);
    console_tell_mirrors(console, text);
    write_held(console, 0);
    if (console->held.length >= HELD_MAX) {
        console->dropped++;
        return;
    }
    buffer_add_text(&console->held, "postern: ");
    buffer_add_visible(&console->held, slice_of(text));
    buffer_add_byte(&console->held, '\n');
    write_held(console, 0);
}

bool console_is_free(struct console *console)
{
    return console->held.length == 0 && !terminal_is_busy(console->terminal);
}

bool console_has_room_for_mirror(struct console *console)
{
    for (size_t i = console->mirror_count; i-- > 0;) {
        if (!message_has_hung_up(console->mirrors[i]))
            continue;
        storage_close(&console->mirrors[i]);
        console->mirrors[i] = console->mirrors[--console->mirror_count];
    }
    return console->mirror_count < CONSOLE_MIRRORS_MAX;
}

void console_add_mirror(struct console *console, int connection)
{
    if (console->mirror_count < CONSOLE_MIRRORS_MAX)
        console->mirrors[console->mirror_count++] = connection;
    else
        storage_close(&connection);
}

/* A mirror that is not reading misses the line. */
void console_tell_mirrors(struct console *console, const char *text)
{
    for (size_t i = 0; i < console->mirror_count; i++)
        (void)message_send(console->mirrors[i], slice_of(text), NULL, 0);
}

void console_free(struct console *console)
{
    if (console == NULL)
        return;
    write_held(console, (int)clock_limit("TERMINAL", LAST_WAIT_MS));
    loop_drop(&console->retry);
    while (console->mirror_count > 0)
        storage_close(&console->mirrors[--console->mirror_count]);
    buffer_free(&console->held);
    free(console);
}
