#include "proxy/gate/questions.h"

#include <stdlib.h>
#include <string.h>

#include "policy/time/loop.h"

struct question {
    struct questions *questions;
    LIST_ENTRY(question) link;
    TAILQ_HEAD(, question_wait) waits;
    struct event *timer;
    uint32_t id;
    struct target target;
    char client[RECORD_NAME_SIZE];
};

struct questions {
    struct event_base *base;
    struct outbox *outbox;
    struct counters *counters;
    LIST_HEAD(, question) open;
    uint32_t last_id;
};

struct questions *questions_new(struct event_base *base, struct outbox *outbox,
                                struct counters *counters)
{
    struct questions *questions = calloc(1, sizeof(*questions));

    if (questions != NULL)
        *questions = (struct questions){.base = base, .outbox = outbox, .counters = counters};
    return questions;
}

static void detach(struct question_wait *wait)
{
    TAILQ_REMOVE(&wait->question->waits, wait, link);
    wait->question = NULL;
}

static void settle(struct question *question, enum question_answer answer, const char *why_not)
{
    LIST_REMOVE(question, link);
    question->questions->counters->questions_waiting--;
    while (!TAILQ_EMPTY(&question->waits)) {
        struct question_wait *wait = TAILQ_FIRST(&question->waits);
        detach(wait);
        wait->on_answer(wait->context, answer, why_not);
    }
    event_free(question->timer);
    free(question);
}

static void withdraw(struct question *question, enum question_answer answer, const char *why_not)
{
    (void)outbox_send(question->questions->outbox, CONTROL_QUESTION_GONE, question->id,
                      slice_of(""));
    settle(question, answer, why_not);
}

static void on_timeout(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    withdraw(context, QUESTION_REFUSED, "nobody answered in time");
}

static struct question *pose(struct questions *questions, const struct target *target,
                             const char *client, uint64_t timeout_ms)
{
    struct question *question = calloc(1, sizeof(*question));
    AUTO_BUFFER struct buffer body = {0};
    char name[TARGET_TEXT_SIZE];

    if (question == NULL)
        return NULL;
    *question =
        (struct question){.questions = questions, .id = ++questions->last_id, .target = *target};
    TAILQ_INIT(&question->waits);
    (void)slice_copy(slice_of(client), question->client, sizeof(question->client));
    buffer_printf(&body, "%s %s", target_format(target, name), question->client);
    question->timer = evtimer_new(questions->base, on_timeout, question);
    if (body.failed || question->timer == NULL ||
        !loop_timer(question->timer, (int64_t)timeout_ms) ||
        !outbox_send(questions->outbox, CONTROL_QUESTION, question->id, buffer_slice(&body))) {
        loop_drop(&question->timer);
        free(question);
        return NULL;
    }
    LIST_INSERT_HEAD(&questions->open, question, link);
    questions->counters->questions_waiting++;
    return question;
}

bool questions_ask(struct questions *questions, const struct target *target, const char *client,
                   uint64_t timeout_ms, struct question_wait *wait)
{
    struct question *question = NULL;

    if (client == NULL)
        client = "";
    for (question = LIST_FIRST(&questions->open); question != NULL;
         question = LIST_NEXT(question, link))
        if (question->target.port == target->port &&
            strcmp(question->target.host, target->host) == 0 &&
            strcmp(question->client, client) == 0)
            break;
    if (question == NULL && questions->counters->questions_waiting < QUESTIONS_MAX)
        question = pose(questions, target, client, timeout_ms);
    if (question == NULL)
        return false;
    wait->question = question;
    TAILQ_INSERT_TAIL(&question->waits, wait, link);
    return true;
}

void questions_leave(struct question_wait *wait)
{
    struct question *question = wait->question;

    if (question == NULL)
        return;
    detach(wait);
    if (TAILQ_EMPTY(&question->waits))
        withdraw(question, QUESTION_REFUSED, "");
}

void questions_answer(struct questions *questions, uint32_t id, bool allow, const char *why_not)
{
    struct question *question = NULL;

    for (question = LIST_FIRST(&questions->open); question != NULL;
         question = LIST_NEXT(question, link))
        if (question->id == id)
            break;
    if (question != NULL)
        settle(question, allow ? QUESTION_ALLOWED : QUESTION_REFUSED, why_not);
}

void questions_review(struct questions *questions, const struct rules *rules)
{
    for (struct question *each = LIST_FIRST(&questions->open), *next; each != NULL; each = next) {
        const char *client = each->client[0] != '\0' ? each->client : NULL;
        next = LIST_NEXT(each, link);
        if (rules_judge(rules, client, &each->target).outcome != OUTCOME_ASK)
            withdraw(each, QUESTION_MOOT, "");
    }
}
