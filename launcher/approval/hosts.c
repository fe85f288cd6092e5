#include "launcher/approval/hosts.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/supervisor/child.h"
#include "logs/hint.h"
#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "policy/config/edit.h"
#include "policy/files/outside.h"

enum {
    WAITING_MAX = 64,
    HOOKS_MAX = 8,
    /* Clients retry, and a person who has just said no should not be asked again each time. */
    REFUSALS_MAX = 64,
    REFUSAL_MS = 60000,
    HOOK_ALLOWS = 0,
    HOOK_REFUSES = 1,
};

enum stage {
    STAGE_FREE,
    STAGE_BEFORE_HOOK,
    STAGE_HOOK,
    STAGE_PERSON
};

struct waiting {
    struct hosts *hosts;
    enum stage stage;
    uint32_t id;
    uint32_t queued_id;
    struct target target;
    char program[RECORD_NAME_SIZE], client[RECORD_NAME_SIZE];
    struct child *hook;
    struct event *hook_timeout;
};

struct refusal {
    char target[TARGET_TEXT_SIZE];
    int64_t until;
};

struct hosts {
    struct supervisor *supervisor;
    struct waiting waiting[WAITING_MAX];
    struct refusal refusals[REFUSALS_MAX];
    size_t next_refusal;
    struct list declined; /* the rules of those refused for the whole run: one for each answer */
};

static const char said_no[] = RECORD_DECLINED;

static void end_hook(struct waiting *waiting)
{
    child_free(waiting->hook);
    waiting->hook = NULL;
    loop_drop(&waiting->hook_timeout);
}

static void release(struct waiting *waiting)
{
    end_hook(waiting);
    if (waiting->stage == STAGE_PERSON)
        queue_withdraw(waiting->hosts->supervisor->queue, waiting->queued_id);
    waiting->stage = STAGE_FREE;
}

/* Answers the proxy: a refusal for the reason `why_not`, or a yes if that is NULL. */
static void settle(struct waiting *waiting, const char *why_not)
{
    release(waiting);
    proxy_answer(waiting->hosts->supervisor->proxy, waiting->id, why_not == NULL, why_not);
}

static void remember_refusal(struct hosts *hosts, const struct target *target)
{
    struct refusal *refusal = &hosts->refusals[hosts->next_refusal++ % REFUSALS_MAX];

    (void)target_format(target, refusal->target);
    refusal->until = clock_now_ms() + clock_limit("APPROVAL", REFUSAL_MS);
}

static bool was_refused(const struct hosts *hosts, const struct target *target)
{
    AUTO_BUFFER struct buffer rule = {0};
    char text[TARGET_TEXT_SIZE];

    (void)target_format(target, text);
    for (size_t i = 0; i < REFUSALS_MAX; i++)
        if (strcmp(hosts->refusals[i].target, text) == 0 &&
            clock_now_ms() < hosts->refusals[i].until)
            return true;
    hint_rule(target, &rule);
    return list_has(&hosts->declined, buffer_text(&rule));
}

/* Refuses the host for the rest of the run, on both web ports, and where it is waiting already. */
static void decline(struct hosts *hosts, const struct target *target)
{
    AUTO_BUFFER struct buffer rule = {0};

    hint_rule(target, &rule);
    list_add(&hosts->declined, buffer_slice(&rule));
    for (struct waiting *each = hosts->waiting; each < hosts->waiting + WAITING_MAX; each++)
        if (each->stage == STAGE_PERSON && was_refused(hosts, &each->target))
            settle(each, said_no);
}

static bool keep_denial(const struct policy *policy, const struct target *target,
                        struct fault *fault)
{
    AUTO_BUFFER struct buffer rule = {0};
    char text[TARGET_TEXT_SIZE];
    bool changed;

    /* A bare name would also take away the ports that are allowed. */
    if (rules_judge(policy->network.rules, NULL, target).reason == REASON_PORT)
        buffer_add_text(&rule, target_format(target, text));
    else
        hint_rule(target, &rule);
    if (rule.failed)
        return fault_memory(fault);
    return edit_rule(policy, &(struct edit){.key = EDIT_DENY, .rule = rule.at}, &changed, fault);
}

static bool keep_rule(struct supervisor *supervisor, const struct target *target,
                      enum choice choice, struct fault *fault)
{
    AUTO_BUFFER struct buffer rule = {0};
    bool changed;

    hint_rule(target, &rule);
    if (rule.failed)
        return fault_memory(fault);

    const struct edit edit = {.here = choice == CHOICE_HERE, .rule = rule.at};
    if (choice != CHOICE_RUN) {
        if (!edit_rule(supervisor->policy, &edit, &changed, fault) ||
            !supervisor_reload(supervisor, fault))
            return false;
        /*
         * The rule is not yet in force if its file is read only at launch. It is then also granted
         * for this run.
         */
        if (rules_judge(supervisor->policy->network.rules, NULL, target).outcome == OUTCOME_ALLOW)
            return true;
    }
    return policy_grant(supervisor->policy, rule.at, fault) && supervisor_reload(supervisor, fault);
}

static void on_choice(void *context, enum choice choice)
{
    struct waiting *waiting = context;
    struct hosts *hosts = waiting->hosts;
    const struct target target = waiting->target;
    const uint32_t id = waiting->id;
    struct fault fault;

    /* A reload can bring new questions, and one of them may take this slot. */
    release(waiting);
    if (choice == CHOICE_NO)
        remember_refusal(hosts, &target);
    if (choice == CHOICE_NOT_THIS_RUN || choice == CHOICE_NEVER)
        decline(hosts, &target);
    if (choice == CHOICE_NEVER && !keep_denial(hosts->supervisor->policy, &target, &fault))
        console_say(hosts->supervisor->console, "%s is refused for this run only: %s", target.host,
                    fault.text);
    /* The rule comes first, so that the command's next request finds it in force. */
    if (choice_is_yes(choice) && choice != CHOICE_ONCE &&
        !keep_rule(hosts->supervisor, &target, choice, &fault))
        console_say(hosts->supervisor->console, "%s is allowed only this once: %s", target.host,
                    fault.text);
    proxy_answer(hosts->supervisor->proxy, id, choice_is_yes(choice), said_no);
}

static void ask_person(struct waiting *waiting)
{
    const struct supervisor *supervisor = waiting->hosts->supervisor;
    const char *workspace =
        supervisor->command != NULL ? supervisor->policy->places.workspace : NULL;
    const bool files_count = !supervisor->policy->only;
    struct question question = {
        .offered = {[CHOICE_NO] = true,
                    [CHOICE_ONCE] = true,
                    [CHOICE_RUN] = true,
                    [CHOICE_HERE] = files_count && workspace != NULL,
                    [CHOICE_ALWAYS] = files_count,
                    [CHOICE_NOT_THIS_RUN] = true,
                    [CHOICE_NEVER] = true},
    };
    char text[TARGET_TEXT_SIZE];
    AUTO_BUFFER struct buffer lines = {0};

    (void)slice_copy(slice_of(waiting->target.host), question.subject, sizeof(question.subject));
    buffer_printf(&lines,
                  "Allow a connection to a host that is not on the allowlist?\n\n"
                  "  host       %s\n",
                  target_format(&waiting->target, text));
    question_add_line(&lines, "client", waiting->client);
    question_add_line(&lines, "program", waiting->program);
    question_add_line(&lines, "command", supervisor->command);
    question_add_line(&lines, "workspace", workspace);

    waiting->stage = STAGE_PERSON;
    waiting->queued_id = question_set_text(&question, &lines)
                             ? queue_ask(supervisor->queue, &question, on_choice, waiting)
                             : 0;
    if (waiting->queued_id == 0)
        settle(waiting, "the question could not be asked");
}

static void start_hooks(struct hosts *hosts);

static void on_hook_exit(void *context, int status)
{
    struct waiting *waiting = context;

    end_hook(waiting);
    if (status == HOOK_ALLOWS || status == HOOK_REFUSES)
        settle(waiting, status == HOOK_ALLOWS ? NULL : "the hook said no");
    else
        ask_person(waiting);
    start_hooks(waiting->hosts);
}

static void on_hook_timeout(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    on_hook_exit(context, STATUS_TIME_LIMIT);
}

static bool start_hook(struct waiting *waiting, struct fault *fault)
{
    const struct supervisor *supervisor = waiting->hosts->supervisor;
    const struct policy *policy = supervisor->launched;
    AUTO_BUFFER struct buffer program = {0};
    AUTO_LIST struct list words = {0};

    if (!outside_find(policy, policy->approval.hook, &program, fault))
        return false;
    list_add(&words, buffer_slice(&program));
    list_add(&words, slice_of(waiting->target.host));
    list_printf(&words, "%u", waiting->target.port);

    /* The hook gets half of the timeout, so that a person can still answer if it hangs. */
    waiting->hook_timeout = evtimer_new(supervisor->base, on_hook_timeout, waiting);
    if (words.failed ||
        !loop_timer(waiting->hook_timeout, (int64_t)supervisor->policy->approval.timeout_ms / 2))
        return fault_memory(fault);

    const struct child_request request = {
        .policy = policy,
        .program = program.at,
        .words = words.at,
        .folder = "/",
        .streams = {-1, -1, STDERR_FILENO},
        .on_exit = on_hook_exit,
        .context = waiting,
    };
    waiting->stage = STAGE_HOOK;
    waiting->hook = child_start(supervisor->base, &request, fault);
    return waiting->hook != NULL;
}

static void start_hooks(struct hosts *hosts)
{
    struct fault fault;
    size_t running = 0;

    for (size_t i = 0; i < WAITING_MAX; i++)
        running += hosts->waiting[i].stage == STAGE_HOOK;
    for (size_t i = 0; i < WAITING_MAX && running < HOOKS_MAX; i++) {
        struct waiting *waiting = &hosts->waiting[i];
        if (waiting->stage != STAGE_BEFORE_HOOK)
            continue;
        if (start_hook(waiting, &fault)) {
            running++;
            continue;
        }
        console_say(hosts->supervisor->console, "the approval hook failed: %s", fault.text);
        end_hook(waiting);
        ask_person(waiting);
    }
}

struct hosts *hosts_new(struct supervisor *supervisor)
{
    struct hosts *hosts = calloc(1, sizeof(*hosts));

    if (hosts != NULL)
        hosts->supervisor = supervisor;
    return hosts;
}

void hosts_ask(struct hosts *hosts, uint32_t id, const struct target *target, const char *program,
               const char *client)
{
    struct waiting *waiting = hosts->waiting;

    while (waiting < hosts->waiting + WAITING_MAX && waiting->stage != STAGE_FREE)
        waiting++;
    if (waiting == hosts->waiting + WAITING_MAX) {
        proxy_answer(hosts->supervisor->proxy, id, false, "too many questions are waiting");
        return;
    }
    *waiting =
        (struct waiting){.hosts = hosts, .stage = STAGE_BEFORE_HOOK, .id = id, .target = *target};
    (void)slice_copy(slice_of(program), waiting->program, sizeof(waiting->program));
    (void)slice_copy(slice_of(client != NULL ? client : ""), waiting->client,
                     sizeof(waiting->client));

    if (was_refused(hosts, target))
        settle(waiting, said_no);
    else if (hosts->supervisor->launched->approval.hook != NULL)
        start_hooks(hosts);
    else
        ask_person(waiting);
}

void hosts_withdraw(struct hosts *hosts, uint32_t id)
{
    for (size_t i = 0; i < WAITING_MAX; i++)
        if (hosts->waiting[i].stage != STAGE_FREE && hosts->waiting[i].id == id)
            release(&hosts->waiting[i]);
    start_hooks(hosts);
}

void hosts_free(struct hosts *hosts)
{
    if (hosts == NULL)
        return;
    for (size_t i = 0; i < WAITING_MAX; i++)
        release(&hosts->waiting[i]);
    list_free(&hosts->declined);
    free(hosts);
}
