/* postern's own lines on standard error, held back while they would spoil a screen or block. */
#pragma once

#include "launcher/terminal/terminal.h"

enum {
    CONSOLE_LINE_SIZE = 2 * FAULT_MAX,
    CONSOLE_MIRRORS_MAX = 32,
};

struct console;

struct console *console_new(struct event_base *base, struct terminal *terminal);

/* One line, with "postern: " before it and control characters made visible. */
void console_say(struct console *console, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Whether console_say would write a line now, and not hold it back for a full-screen program. */
bool console_is_free(struct console *console);

/*
 * A mirror is a message socket that does not block, and gets a copy of each line from
 * now on. The console takes it. There must be room.
 */
bool console_has_room_for_mirror(struct console *console);
void console_add_mirror(struct console *console, int connection);

/* A line for the mirrors alone. */
void console_tell_mirrors(struct console *console, const char *text);

/* Writes what is still held back. Call it once the terminal is detached. */
void console_free(struct console *console);
