/* The questions that wait for a person, offered on the terminal and to `postern review` alike. */
#pragma once

#include "launcher/approval/question.h"
#include "launcher/terminal/console.h"

struct queue_setup {
    struct event_base *base;
    struct terminal *terminal;
    struct console *console;
};

typedef void queue_answered(void *context, enum choice choice);

struct queue;

struct queue *queue_new(struct queue_setup setup);

/*
 * Copies the question, and returns its id, or 0 for want of memory. The answer never comes before
 * this returns. Askers bound how many questions they have, and how long they wait.
 */
uint32_t queue_ask(struct queue *queue, const struct question *question, queue_answered *answered,
                   void *context);

/* Does nothing for a question that is no longer waiting. */
void queue_withdraw(struct queue *queue, uint32_t id);

size_t queue_count(const struct queue *queue);

/* Answers one struct review_request on the connection `fd`, which stays the caller's. */
void queue_review(struct queue *queue, int fd, struct slice bytes);

/* Takes the prompt off the terminal, and puts it back when that is possible again. */
void queue_hide(struct queue *queue);

void queue_free(struct queue *queue);
