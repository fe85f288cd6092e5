/*
 * A pseudo console (ConPTY) whose master side is one socket, as an event loop needs. What programs
 * draw comes out of it as UTF-8 with terminal sequences, and what is written to it is typed.
 */
#pragma once

#include "policy/base/buffer.h"

struct pseudo_console;

/*
 * Sets `*master`, which the caller closes. The console then starts at the cursor of the real one,
 * and waits to be told where that is. With NULL for `master`, output is dropped. NULL on failure,
 * with Windows' last error set.
 */
struct pseudo_console *pseudo_console_new(struct winsize size, int *master);

/* For PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE. */
HPCON pseudo_console_handle(const struct pseudo_console *console);

/* Appends what changes the console's size when it is written to the master. */
void pseudo_console_add_resize(struct buffer *typed, struct winsize size);

/* Types Ctrl-C. */
void pseudo_console_interrupt(const struct pseudo_console *console);

/* Does not wait. The last output follows on the master, and then its end. Accepts NULL. */
void pseudo_console_close(struct pseudo_console *console);
