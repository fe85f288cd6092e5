#include "launcher/approval/queue.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/approval/prompt.h"
#include "launcher/approval/review_socket.h"
#include "logs/message.h"
#include "policy/base/clock.h"
#include "policy/base/loop.h"

enum {
    RETRY_MS = 250,
    /*
     * After Ctrl-C at a prompt no other is shown for this long, so that a second Ctrl-C reaches the
     * command.
     */
    QUIET_AFTER_INTERRUPT_MS = 3000,
    ALERT_GAP_MS = 3000,
};

struct entry {
    struct entry *next;
    queue_answered *answered;
    void *context;
    bool is_announced, was_prompted;
    struct question question;
};

struct queue {
    struct queue_setup setup;
    struct entry *first; /* in the order asked, which is that of their ids */
    uint32_t last_id, rung_id;
    struct event *turn, *resize;
    int64_t quiet_until, next_alert;
    struct prompt *prompt;
    uint32_t prompted_id;
};

static void schedule(struct queue *queue, int64_t ms)
{
    if (queue->first != NULL && !loop_timer(queue->turn, ms))
        console_say(queue->setup.console, "a question is waiting; answer it with: postern review");
}

static void close_prompt(struct queue *queue)
{
    loop_drop(&queue->resize);
    prompt_close(queue->prompt);
    queue->prompt = NULL;
    queue->prompted_id = 0;
}

/* Returns the pointer that holds the entry with this id, or the list's final NULL pointer. */
static struct entry **find_link(struct queue *queue, uint32_t id)
{
    struct entry **link = &queue->first;

    while (*link != NULL && (*link)->question.id != id)
        link = &(*link)->next;
    return link;
}

/* The caller frees the entry. */
static struct entry *unlink_entry(struct queue *queue, uint32_t id)
{
    struct entry **link = find_link(queue, id);
    struct entry *entry = *link;

    if (entry == NULL)
        return NULL;
    *link = entry->next;
    if (id == queue->prompted_id)
        close_prompt(queue);
    schedule(queue, 0);
    return entry;
}

static void answer(struct queue *queue, uint32_t id, enum choice choice)
{
    struct entry *entry = unlink_entry(queue, id);

    if (entry == NULL)
        return;
    entry->answered(entry->context, entry->question.offered[choice] ? choice : CHOICE_NO);
    free(entry);
}

static void on_choice(void *context, enum choice choice)
{
    struct queue *queue = context;

    answer(queue, queue->prompted_id, choice);
}

static void on_interrupt(void *context)
{
    struct queue *queue = context;

    queue->quiet_until = clock_now_ms() + clock_limit("APPROVAL", QUIET_AFTER_INTERRUPT_MS);
    while (queue->first != NULL)
        answer(queue, queue->first->question.id, CHOICE_NO);
}

static const char *describe(const struct entry *entry)
{
    return entry->question.is_escalation ? "a request to run" : "a request for";
}

/* The terminals of `postern enter` show no prompt, so they always hear of it. */
static void announce(struct queue *queue, struct entry *entry)
{
    const bool is_prompted = queue->prompted_id == entry->question.id;
    AUTO_BUFFER struct buffer line = {0};

    buffer_printf(&line, "%s %s is waiting; answer in %s: postern review", describe(entry),
                  entry->question.subject,
                  is_prompted ? "the run's first terminal, or in another" : "another terminal");
    if (is_prompted && !entry->is_announced && !entry->was_prompted)
        console_tell_mirrors(queue->setup.console, buffer_text(&line));
    else if (!is_prompted && !entry->is_announced)
        console_say(queue->setup.console, "%s", buffer_text(&line));
    entry->was_prompted |= is_prompted;
    entry->is_announced |= !is_prompted;
}

/* One alert serves all that are waiting. Too soon after the last, it is put off, not dropped. */
static void ring(struct queue *queue)
{
    AUTO_BUFFER struct buffer text = {0};
    const struct entry *entry = queue->first;

    while (entry != NULL && entry->question.id <= queue->rung_id)
        entry = entry->next;
    if (entry == NULL)
        return;
    buffer_printf(&text, "%s %s is waiting", describe(entry), entry->question.subject);
    if (clock_now_ms() < queue->next_alert ||
        !terminal_alert(queue->setup.terminal, buffer_text(&text))) {
        schedule(queue, RETRY_MS);
        return;
    }
    queue->rung_id = queue->last_id;
    queue->next_alert = clock_now_ms() + clock_limit("APPROVAL", ALERT_GAP_MS);
}

/* The question may no longer fit, so it is asked afresh. */
static void on_resize(evutil_socket_t signal, short what, void *context)
{
    (void)signal;
    (void)what;
    queue_hide(context);
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
    struct queue *queue = context;

    (void)fd;
    (void)what;
    for (struct entry *each = queue->first;
         each != NULL && queue->prompt == NULL && clock_now_ms() >= queue->quiet_until;
         each = each->next) {
        queue->prompt = prompt_open(queue->setup.base, queue->setup.terminal, &each->question,
                                    (struct prompt_events){queue, on_choice, on_interrupt});
        if (queue->prompt != NULL)
            queue->prompted_id = each->question.id;
        announce(queue, each);
    }
    if (queue->prompt != NULL && queue->resize == NULL)
        queue->resize = loop_watch(queue->setup.base, SIGWINCH, EV_SIGNAL, on_resize, queue);
    if (queue->resize == NULL)
        queue_hide(queue);
    ring(queue);
}

void queue_review(struct queue *queue, int fd, struct slice bytes)
{
    struct review_request request;

    if (bytes.length != sizeof(request))
        return;
    memcpy(&request, bytes.at, sizeof(request));
    if (request.is_answer) {
        const char is_waiting =
            (char)(request.choice < CHOICE_COUNT && *find_link(queue, request.id) != NULL);
        /*
         * If the send fails, `postern review` has timed out and told the user that the answer was
         * not used. So it must not be.
         */
        if (message_send(fd, (struct slice){&is_waiting, 1}, NULL, 0) && is_waiting)
            answer(queue, request.id, request.choice);
        return;
    }

    const struct entry *entry = queue->first;
    while (entry != NULL && entry->question.id <= request.id)
        entry = entry->next;
    if (entry != NULL)
        (void)message_send(
            fd, (struct slice){(const char *)&entry->question, sizeof(entry->question)}, NULL, 0);
}

size_t queue_count(const struct queue *queue)
{
    size_t count = 0;

    for (const struct entry *entry = queue->first; entry != NULL; entry = entry->next)
        count++;
    return count;
}

struct queue *queue_new(struct queue_setup setup)
{
    struct queue *queue = calloc(1, sizeof(*queue));

    if (queue == NULL)
        return NULL;
    *queue = (struct queue){.setup = setup};
    queue->turn = evtimer_new(setup.base, on_turn, queue);
    if (queue->turn != NULL)
        return queue;
    free(queue);
    return NULL;
}

uint32_t queue_ask(struct queue *queue, const struct question *question, queue_answered *answered,
                   void *context)
{
    struct entry *entry = queue->last_id < UINT32_MAX ? calloc(1, sizeof(*entry)) : NULL;

    if (entry == NULL)
        return 0;
    entry->answered = answered;
    entry->context = context;
    entry->question = *question;
    entry->question.id = ++queue->last_id;
    *find_link(queue, entry->question.id) = entry;
    schedule(queue, 0);
    return entry->question.id;
}

void queue_withdraw(struct queue *queue, uint32_t id)
{
    free(unlink_entry(queue, id));
}

void queue_hide(struct queue *queue)
{
    close_prompt(queue);
    schedule(queue, RETRY_MS);
}

void queue_free(struct queue *queue)
{
    if (queue == NULL)
        return;
    while (queue->first != NULL)
        queue_withdraw(queue, queue->first->question.id);
    loop_drop(&queue->turn);
    free(queue);
}
