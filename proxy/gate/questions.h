/*
 * Requests that wait for a person. Those of one client for one target share a question, whichever
 * workers they are on.
 */
#pragma once

#include <sys/queue.h>

#include "proxy/control/outbox.h"
#include "proxy/counters.h"

enum {
    QUESTIONS_MAX = 64
};

enum question_answer {
    QUESTION_REFUSED,
    QUESTION_MOOT, /* new rules decide it */
    QUESTION_ALLOWED,
};

/* The caller's. Starts as zero but for the first three fields. */
struct question_wait {
    struct event_base *base; /* the loop that calls `on_answer` */
    void (*on_answer)(void *context, enum question_answer answer, const char *why_not);
    void *context;
    struct event *answered; /* NULL unless it waits */
    enum question_answer answer;
    struct buffer why_not;
    struct question *question;
    TAILQ_ENTRY(question_wait) link;
};

struct questions;

struct questions *questions_new(struct event_base *base, struct outbox *outbox,
                                struct counters *counters);

/* False if no more questions fit. A question names the `program` that first raised it, if any. */
bool questions_ask(struct questions *questions, const struct target *target, const char *client,
                   const char *program, uint64_t timeout_ms, struct question_wait *wait);

/* A question that loses its last request is withdrawn. */
void questions_leave(struct questions *questions, struct question_wait *wait);

void questions_answer(struct questions *questions, uint32_t id, bool allow, const char *why_not);

/* Withdraws the questions that these rules settle. */
void questions_review(struct questions *questions, const struct rules *rules);
