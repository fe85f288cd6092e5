#include "launcher/approval/escalation.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/approval/escalation_request.h"
#include "launcher/supervisor/child.h"
#include "logs/message.h"
#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"
#include "policy/files/outside.h"

enum {
    AT_ONCE_MAX = 4,
    /* The command could flood the log and the user with requests, so their rate is limited. */
    REQUESTS_MAX = 30,
    REQUESTS_PERIOD_MS = 60000,
};

struct escalation {
    struct supervisor *supervisor; /* NULL in a free slot */
    struct list *declined;         /* that of struct escalations */
    int connection;
    struct event *hangup, *timeout;
    struct escalation_request request;
    struct buffer program;
    uint32_t queued_id; /* 0 unless a person is being asked */
    bool is_approved;
    struct child *child;
    int64_t started;
};

struct escalations {
    struct supervisor *supervisor;
    struct escalation open[AT_ONCE_MAX];
    int64_t period_end;
    unsigned requests;    /* in this period */
    struct list declined; /* the commands refused for the whole run: one for each such answer */
};

static void note(const struct escalation *escalation, const char *outcome, const char *detail,
                 const struct origin *rule)
{
    struct record record;

    record_begin(&record, EVENT_ESCALATION, VIA_NONE, NULL);
    (void)slice_copy(slice_of(outcome), record.outcome, sizeof(record.outcome));
    (void)slice_copy(slice_of(detail), record.detail, sizeof(record.detail));
    /* Arguments are logged only once they have been approved. */
    if (escalation->is_approved)
        record_set_escalated(&record, escalation->request.words.at);
    else if (escalation->request.words.count > 0)
        record_set_escalated(&record, (char *const[]){escalation->request.words.at[0], NULL});
    if (rule != NULL)
        record_set_rule(&record, &(struct verdict){.file = rule->file, .line = rule->line});
    if (escalation->started > 0)
        record.duration_ms = (uint64_t)(clock_now_ms() - escalation->started);
    supervisor_record(escalation->supervisor, &record);
}

static void reply(int connection, int status, const char *text)
{
    AUTO_BUFFER struct buffer message = {0};

    buffer_add_byte(&message, (char)status);
    buffer_add_text(&message, text);
    /* A failed send only means that the caller has gone or is not reading. */
    (void)message_send(connection, buffer_slice(&message), NULL, 0);
}

static void finish(struct escalation *escalation, int status, const char *text)
{
    reply(escalation->connection, status, text);
    queue_withdraw(escalation->supervisor->queue, escalation->queued_id);
    child_free(escalation->child);
    loop_drop(&escalation->hangup);
    loop_drop(&escalation->timeout);
    storage_close(&escalation->connection);
    list_free(&escalation->request.words);
    buffer_free(&escalation->program);
    *escalation = (struct escalation){0};
}

static void refuse(struct escalation *escalation, const char *outcome, const char *why)
{
    note(escalation, outcome, why, NULL);
    finish(escalation, STATUS_BLOCKED, why);
}

/*
 * The caller is told the whole fault. That may quote the command's arguments, so the log gets only
 * `detail`.
 */
static void fail(struct escalation *escalation, int status, const char *detail,
                 const struct fault *fault)
{
    note(escalation, "failed", detail, NULL);
    finish(escalation, status, fault->text);
}

static void on_exit_status(void *context, int status)
{
    char detail[32];

    (void)snprintf(detail, sizeof(detail), "exit status %d", status);
    note(context, "ended", detail, NULL);
    finish(context, status, "");
}

static const char *folder_of(const struct escalation *escalation)
{
    const char *workspace = escalation->supervisor->launched->places.workspace;

    return workspace != NULL ? workspace : "/";
}

static bool make_pipes(struct message_fds *inside, struct message_fds *outside)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        const bool is_input = stream == STDIN_FILENO;
        int ends[2];

        if (!fd_pipe(ends, 0))
            return false;
        inside->at[inside->count++] = ends[is_input];
        outside->at[outside->count++] = ends[!is_input];
    }
    return true;
}

static void start(struct escalation *escalation)
{
    __attribute__((cleanup(message_fds_close))) struct message_fds inside = {0};
    __attribute__((cleanup(message_fds_close))) struct message_fds outside = {0};
    struct fault fault;

    loop_drop(&escalation->timeout);
    escalation->queued_id = 0;
    if (!make_pipes(&inside, &outside) ||
        !message_send(escalation->connection, (struct slice){"", 1}, inside.at, inside.count)) {
        (void)fault_errno(&fault, "cannot connect the command's streams");
        fail(escalation, STATUS_OWN_FAILURE, fault.text, &fault);
        return;
    }

    const struct child_request request = {
        .policy = escalation->supervisor->launched,
        .program = escalation->program.at,
        .words = escalation->request.words.at,
        .folder = folder_of(escalation),
        .streams = {outside.at[0], outside.at[1], outside.at[2]},
        .on_exit = on_exit_status,
        .context = escalation,
    };
    escalation->started = clock_now_ms();
    escalation->child = child_start(escalation->supervisor->base, &request, &fault);
    if (escalation->child == NULL)
        fail(escalation, STATUS_BLOCKED, "the program could not be run", &fault);
}

/* `pregrant` is the line that approved the request, or NULL if a person did. */
static void approve(struct escalation *escalation, const struct item *pregrant)
{
    escalation->is_approved = true;
    note(escalation, pregrant != NULL ? "pregranted" : "approved", "",
         pregrant != NULL ? &pregrant->origin : NULL);
    start(escalation);
}

static void add_command_line(const struct escalation *escalation, struct buffer *out)
{
    for (size_t i = 0; i < escalation->request.words.count; i++) {
        buffer_add_shell_word(out, escalation->request.words.at[i]);
        buffer_add_byte(out, ' ');
    }
}

static void on_choice(void *context, enum choice choice)
{
    AUTO_BUFFER struct buffer line = {0};
    const struct escalation *escalation = context;

    if (choice == CHOICE_NOT_THIS_RUN) {
        add_command_line(escalation, &line);
        list_add(escalation->declined, buffer_slice(&line));
    }
    if (choice == CHOICE_ONCE)
        approve(context, NULL);
    else
        refuse(context, "refused", RECORD_DECLINED);
}

static void on_timeout(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    refuse(context, "timeout", "nobody answered in time ([approval] timeout)");
}

static void abandon(struct escalation *escalation, const char *why)
{
    refuse(escalation, escalation->child != NULL ? "ended" : "withdrawn", why);
}

static void on_hangup(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    abandon(context, "its caller went away");
}

static void ask_person(struct escalation *escalation)
{
    const struct supervisor *supervisor = escalation->supervisor;
    AUTO_BUFFER struct buffer line = {0};
    struct question question;

    add_command_line(escalation, &line);
    if (list_has(escalation->declined, buffer_text(&line))) {
        refuse(escalation, "refused", RECORD_DECLINED " for this run");
        return;
    }
    if (!escalation_request_question(&escalation->request, escalation->program.at,
                                     folder_of(escalation), &question)) {
        refuse(escalation, "refused", "the command is too long to be shown whole");
        return;
    }
    escalation->timeout = evtimer_new(supervisor->base, on_timeout, escalation);
    if (loop_timer(escalation->timeout, (int64_t)supervisor->policy->approval.timeout_ms))
        escalation->queued_id = queue_ask(supervisor->queue, &question, on_choice, escalation);
    if (escalation->queued_id == 0)
        refuse(escalation, "failed", "out of memory");
}

static void consider(struct escalation *escalation, struct slice request)
{
    const struct supervisor *supervisor = escalation->supervisor;
    struct fault fault;

    if (!escalation_request_parse(&escalation->request, request, &fault)) {
        refuse(escalation, "refused", fault.text);
        return;
    }
    escalation->request.is_from_draft = supervisor->launched->filesystem.changes == CHANGES_DRAFT;
    note(escalation, "requested", "", NULL);
    if (!outside_find(supervisor->launched, escalation->request.words.at[0], &escalation->program,
                      &fault)) {
        const bool is_missing = errno == ENOENT;
        fail(escalation, is_missing ? STATUS_MISSING : STATUS_BLOCKED,
             is_missing ? "no such program" : "a sandbox could have written the program", &fault);
        return;
    }
    escalation->hangup =
        loop_watch(supervisor->base, escalation->connection, EV_READ, on_hangup, escalation);

    const struct item *pregrant =
        escalation_request_pregrant(&escalation->request, supervisor->policy);
    if (escalation->hangup == NULL || escalation->program.failed)
        refuse(escalation, "failed", "out of memory");
    else if (pregrant != NULL)
        approve(escalation, pregrant);
    else
        ask_person(escalation);
}

struct escalations *escalations_new(struct supervisor *supervisor)
{
    struct escalations *escalations = calloc(1, sizeof(*escalations));

    if (escalations != NULL)
        escalations->supervisor = supervisor;
    return escalations;
}

void escalations_accept(struct escalations *escalations, int connection, struct slice request)
{
    struct escalation arrived = {.supervisor = escalations->supervisor,
                                 .declined = &escalations->declined,
                                 .connection = connection};
    static const char too_often[] = "too many requests; try again in a minute";

    if (clock_now_ms() >= escalations->period_end) {
        escalations->period_end = clock_now_ms() + clock_limit("APPROVAL", REQUESTS_PERIOD_MS);
        escalations->requests = 0;
    }
    if (++escalations->requests > REQUESTS_MAX) {
        if (escalations->requests == REQUESTS_MAX + 1)
            note(&arrived, "refused", too_often, NULL);
        finish(&arrived, STATUS_BLOCKED, too_often);
        return;
    }
    for (size_t i = 0; i < AT_ONCE_MAX; i++) {
        if (escalations->open[i].supervisor == NULL) {
            escalations->open[i] = arrived;
            consider(&escalations->open[i], request);
            return;
        }
    }
    refuse(&arrived, "refused", "too many escalations are open at once");
}

void escalations_free(struct escalations *escalations)
{
    if (escalations == NULL)
        return;
    for (size_t i = 0; i < AT_ONCE_MAX; i++)
        if (escalations->open[i].supervisor != NULL)
            abandon(&escalations->open[i], "the run ended");
    list_free(&escalations->declined);
    free(escalations);
}
