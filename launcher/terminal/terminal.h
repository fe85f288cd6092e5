/*
 * Stands between the user's terminal and the sandbox's own. The command never holds the real one,
 * so it can neither type into the user's shell nor read what is typed at a prompt.
 */
#pragma once

#include "launcher/sandbox.h"

struct terminal;

/* Works with no terminal too, and then does nothing. NULL if memory has run out. */
struct terminal *terminal_new(struct event_base *base);

/* Sets `*wanted` to the terminal that a sandbox needs, or to NULL if no stream is a terminal. */
bool terminal_prepare(struct terminal *terminal, const struct sandbox_terminal **wanted,
                      struct fault *fault);

/* Begins to relay to and from the sandbox's terminal. Takes `master`, whatever the result. */
bool terminal_attach(struct terminal *terminal, int master, struct fault *fault);

/* Shows the last of the output and gives the terminal back for good. */
void terminal_detach(struct terminal *terminal);

/* Give the terminal to the shell before postern stops, and take it back afterwards. */
void terminal_suspend(struct terminal *terminal);
void terminal_resume(struct terminal *terminal);

void terminal_resize(struct terminal *terminal);

/* Whether both input and output are a terminal, so that keys such as Ctrl-Z go to the sandbox's. */
bool terminal_is_interactive(const struct terminal *terminal);

enum terminal_insertion {
    TERMINAL_NOT_SHARED, /* the command's output does not pass through here to standard error */
    TERMINAL_BUSY,       /* a full-screen program or a prompt has it */
    TERMINAL_WRITTEN,
};

/* Whether a line would now spoil a prompt, or what a program is drawing. */
bool terminal_is_busy(struct terminal *terminal);

/* Puts a line between the command's own lines. */
enum terminal_insertion terminal_insert(struct terminal *terminal, struct slice line);

/* Rings the bell and sends a notification, if there is a terminal. False if it has to wait. */
bool terminal_alert(struct terminal *terminal, const char *text);

/* Whether the command's output could reach the terminal by another way, such as a pipeline. */
bool terminal_is_shared(const struct terminal *terminal);

/* The size of the page that terminal_open_page would give. False if it cannot be had now. */
bool terminal_page_size(struct terminal *terminal, struct winsize *size);

/* Pauses the relay and shows a blank, raw page. Returns the descriptor to read keys from, or -1. */
int terminal_open_page(struct terminal *terminal);
bool terminal_write_page(struct terminal *terminal, struct slice text);
void terminal_close_page(struct terminal *terminal);

void terminal_free(struct terminal *terminal);
