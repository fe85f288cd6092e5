#include "proxy/gate/questions.h"

#include <stdlib.h>
#include <string.h>

#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "proxy/threads/thread.h"

struct question {
    LIST_ENTRY(question) link;
    TAILQ_HEAD(, question_wait) waits;
    int64_t deadline_ms;
    uint32_t id;
    struct target target;
    char client[RECORD_NAME_SIZE];
};

struct questions {
    struct outbox *outbox;
    struct counters *counters;
    struct event *timer;  /* for the earliest deadline */
    pthread_mutex_t lock; /* for the rest, and for the waits that have a question */
    LIST_HEAD(, question) open;
    uint32_t last_id;
};

/* Each request hears the answer on its own worker, which may free it as soon as it is woken. */
static void settle(struct questions *questions, struct question *question,
                   enum question_answer answer, const char *why_not)
{
    for (struct question_wait *wait; (wait = TAILQ_FIRST(&question->waits)) != NULL;) {
        TAILQ_REMOVE(&question->waits, wait, link);
        wait->question = NULL;
        wait->answer = answer;
        buffer_add_text(&wait->why_not, why_not);
        event_active(wait->answered, EV_TIMEOUT, 0);
    }
    LIST_REMOVE(question, link);
    questions->counters->questions_waiting--;
    free(question);
}

static void withdraw(struct questions *questions, struct question *question,
                     enum question_answer answer, const char *why_not)
{
    (void)outbox_send(questions->outbox, CONTROL_QUESTION_GONE, question->id, slice_of(""));
    settle(questions, question, answer, why_not);
}

/* Sets the timer for `deadline_ms`, or for an open question that is due sooner. */
static bool set_timer(struct questions *questions, int64_t deadline_ms)
{
    const int64_t now = clock_now_ms();

    for (const struct question *each = LIST_FIRST(&questions->open); each != NULL;
         each = LIST_NEXT(each, link))
        if (each->deadline_ms < deadline_ms)
            deadline_ms = each->deadline_ms;
    return deadline_ms == INT64_MAX ||
           loop_timer(questions->timer, deadline_ms > now ? deadline_ms - now : 1);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct questions *questions = context;
    THREAD_LOCK(&questions->lock);

    (void)fd;
    (void)what;
    for (struct question *each = LIST_FIRST(&questions->open), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, link);
        if (each->deadline_ms <= clock_now_ms())
            withdraw(questions, each, QUESTION_REFUSED, "nobody answered in time");
    }
    (void)set_timer(questions, INT64_MAX); /* it has been added before, so this needs no memory */
}

struct questions *questions_new(struct event_base *base, struct outbox *outbox,
                                struct counters *counters)
{
    struct questions *questions = malloc(sizeof(*questions));

    if (questions == NULL)
        return NULL;
    *questions = (struct questions){.outbox = outbox,
                                    .counters = counters,
                                    .timer = evtimer_new(base, on_timer, questions),
                                    .lock = PTHREAD_MUTEX_INITIALIZER};
    if (questions->timer != NULL)
        return questions;
    free(questions);
    return NULL;
}

static struct question *pose(struct questions *questions, const struct target *target,
                             const char *client, const char *program, uint64_t timeout_ms)
{
    struct question *question = malloc(sizeof(*question));
    AUTO_BUFFER struct buffer body = {0};
    char name[TARGET_TEXT_SIZE];

    if (question == NULL)
        return NULL;
    *question = (struct question){.deadline_ms = clock_now_ms() + (int64_t)timeout_ms,
                                  .id = ++questions->last_id,
                                  .target = *target};
    TAILQ_INIT(&question->waits);
    (void)slice_copy(slice_of(client), question->client, sizeof(question->client));
    buffer_printf(&body, "%s %s %s", target_format(target, name), program != NULL ? program : "",
                  question->client);
    if (body.failed || !set_timer(questions, question->deadline_ms) ||
        !outbox_send(questions->outbox, CONTROL_QUESTION, question->id, buffer_slice(&body))) {
        free(question);
        return NULL;
    }
    LIST_INSERT_HEAD(&questions->open, question, link);
    questions->counters->questions_waiting++;
    return question;
}

static void on_answered(evutil_socket_t fd, short what, void *context)
{
    struct question_wait *wait = context;
    AUTO_BUFFER struct buffer why_not = wait->why_not;

    (void)fd;
    (void)what;
    wait->why_not = (struct buffer){0};
    loop_drop(&wait->answered);
    wait->on_answer(wait->context, wait->answer, buffer_text(&why_not));
}

bool questions_ask(struct questions *questions, const struct target *target, const char *client,
                   const char *program, uint64_t timeout_ms, struct question_wait *wait)
{
    THREAD_LOCK(&questions->lock);
    struct question *question = NULL;

    wait->answered = evtimer_new(wait->base, on_answered, wait);
    if (wait->answered == NULL)
        return false;
    if (client == NULL)
        client = "";
    for (question = LIST_FIRST(&questions->open); question != NULL;
         question = LIST_NEXT(question, link))
        if (question->target.port == target->port &&
            strcmp(question->target.host, target->host) == 0 &&
            strcmp(question->client, client) == 0)
            break;
    if (question == NULL && questions->counters->questions_waiting < QUESTIONS_MAX)
        question = pose(questions, target, client, program, timeout_ms);
    if (question == NULL) {
        loop_drop(&wait->answered);
        return false;
    }
    wait->question = question;
    TAILQ_INSERT_TAIL(&question->waits, wait, link);
    return true;
}

void questions_leave(struct questions *questions, struct question_wait *wait)
{
    if (wait->answered == NULL)
        return;

    THREAD_LOCK(&questions->lock);
    struct question *question = wait->question;
    loop_drop(&wait->answered);
    buffer_free(&wait->why_not);
    if (question == NULL)
        return;
    TAILQ_REMOVE(&question->waits, wait, link);
    if (TAILQ_EMPTY(&question->waits))
        withdraw(questions, question, QUESTION_REFUSED, "");
}

void questions_answer(struct questions *questions, uint32_t id, bool allow, const char *why_not)
{
    THREAD_LOCK(&questions->lock);
    struct question *question = LIST_FIRST(&questions->open);

    while (question != NULL && question->id != id)
        question = LIST_NEXT(question, link);
    if (question != NULL)
        settle(questions, question, allow ? QUESTION_ALLOWED : QUESTION_REFUSED, why_not);
}

void questions_review(struct questions *questions, const struct rules *rules)
{
    THREAD_LOCK(&questions->lock);

    for (struct question *each = LIST_FIRST(&questions->open), *next; each != NULL; each = next) {
        const char *client = each->client[0] != '\0' ? each->client : NULL;
        next = LIST_NEXT(each, link);
        if (rules_judge(rules, client, &each->target).outcome != OUTCOME_ASK)
            withdraw(questions, each, QUESTION_MOOT, "");
    }
}
