/*
 * Puts a question on the launcher's terminal. A program can make a terminal send text, and a person
 * may be typing for something else, so a yes has to carry a random code that the page shows.
 */
#pragma once

#include "launcher/approval/question.h"
#include "launcher/terminal/terminal.h"

struct prompt_events {
    void *context;
    /* Both are called last, so they may close the prompt. */
    void (*on_choice)(void *context, enum choice choice);
    void (*on_interrupt)(void *context);
};

struct prompt;

/* The question must outlive the prompt. NULL if it cannot be shown whole and undisguised now. */
struct prompt *prompt_open(struct event_base *base, struct terminal *terminal,
                           const struct question *question, struct prompt_events events);

void prompt_close(struct prompt *prompt);
