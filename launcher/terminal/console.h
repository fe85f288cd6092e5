/* postern's own lines on standard error, held back while they would spoil a screen or block. */
#pragma once

#include "launcher/terminal/terminal.h"

struct console;

struct console *console_new(struct event_base *base, struct terminal *terminal);

/* One line, with "postern: " before it and control characters made visible. */
void console_say(struct console *console, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Writes what is still held back. Call it once the terminal is detached. */
void console_free(struct console *console);
