/* postern check: the verdict on a host or a path, and the line that decides it. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "launcher/cli/options.h"
#include "launcher/workspace/workspace.h"
#include "logs/check.h"
#include "logs/inside.h"
#include "policy/base/path.h"

struct question {
    enum inside_request kind;
    const char *subject;
};

static const struct flag flags[] = {
    {"read", "PATH", "whether the sandbox may read PATH"},
    {"write", "PATH", "whether the sandbox may write PATH"},
    {"client", "NAME", "judge hosts as for that [client] section"},
    {NULL, NULL, NULL},
};

static enum status complain(enum status status, const struct fault *fault)
{
    fault_say("%s", fault->text);
    return status;
}

static enum status tell(enum status status, const struct buffer *text)
{
    struct slice rest = buffer_slice(text);
    struct slice line;

    if (text->failed)
        return complain(STATUS_FAILED, &(struct fault){"out of memory"});
    if (status == STATUS_USAGE) {
        (void)slice_cut(&rest, '\n', &line);
        fault_say("%.*s", SLICE_ARGS(line));
    } else {
        (void)fputs(buffer_text(text), stdout);
    }
    return status;
}

static enum status ask_supervisor(const struct question *question)
{
    AUTO_BUFFER struct buffer body = {0};
    struct inside_reply reply;
    struct fault fault;
    char folder[PATH_MAX];

    if (question->kind != INSIDE_CHECK && !path_is_absolute(question->subject)) {
        if (getcwd(folder, sizeof(folder)) == NULL) {
            fault_format(&fault, -1, "cannot tell the current folder");
            return complain(STATUS_FAILED, &fault);
        }
        buffer_printf(&body, "%s/", folder);
    }
    buffer_add_text(&body, question->subject);
    if (body.failed)
        return tell(STATUS_FAILED, &body);

    const enum status status = inside_ask(question->kind, buffer_slice(&body), &reply, &fault)
                                   ? tell((enum status)reply.status, &reply.text)
                                   : complain(STATUS_FAILED, &fault);
    inside_reply_free(&reply);
    return status;
}

static enum status judge(const struct policy *policy, const char *client,
                         const struct question *question, struct buffer *text)
{
    struct fault fault;

    if (question->kind == INSIDE_CHECK)
        return check_host(policy, client, slice_of(question->subject), text);

    AUTO_WORKSPACE struct workspace *workspace = workspace_open(policy, &fault);
    if (workspace == NULL) {
        buffer_add_visible(text, slice_of(fault.text));
        return STATUS_USAGE;
    }
    return workspace_check(workspace->view, question->subject, question->kind == INSIDE_CHECK_WRITE,
                           false, text)
               ? STATUS_OK
               : STATUS_FAILED;
}

/* Appends a line if the [command] section of that name gives the other answer. */
static void add_exception(const struct arguments *arguments, const char *name,
                          const struct question *question, enum status usual, struct buffer *text)
{
    AUTO_BUFFER struct buffer unused = {0};
    struct fault fault;
    AUTO_POLICY struct policy *policy =
        options_load_for(arguments, (struct policy_request){.program = name}, &fault);
    const enum status status =
        policy != NULL ? judge(policy, NULL, question, &unused) : STATUS_USAGE;

    if (status != usual && status != STATUS_USAGE)
        buffer_printf(text, "  [command %s] %s it; to see how, add --command %s\n", name,
                      status == STATUS_OK ? "allows" : "refuses", name);
}

static enum status ask_policy(const struct arguments *arguments, const struct policy *policy,
                              const struct question *question)
{
    AUTO_BUFFER struct buffer text = {0};
    const struct list *names = policy_commands(policy);
    const char *client = arguments_value(arguments, "client");
    const enum status status = judge(policy, client, question, &text);

    if (status != STATUS_USAGE && policy->places.program == NULL && client == NULL)
        for (size_t i = 0; i < names->count; i++)
            add_exception(arguments, names->at[i], question, status, &text);
    return tell(status, &text);
}

/* The operands come first, then the flags. False for a flag that asks nothing. */
static bool question_at(const struct arguments *arguments, size_t index, struct question *question)
{
    if (index < arguments->operand_count) {
        *question = (struct question){INSIDE_CHECK, arguments->operands[index]};
        return true;
    }
    const struct given_flag *flag = &arguments->flags[index - arguments->operand_count];
    const bool writes = strcmp(flag->name, "write") == 0;

    *question = (struct question){writes ? INSIDE_CHECK_WRITE : INSIDE_CHECK_READ, flag->value};
    return writes || strcmp(flag->name, "read") == 0;
}

/* With no policy, the supervisor answers. The status is the worst of the answers. */
static enum status answer_all(const struct arguments *arguments, const struct policy *policy)
{
    enum status worst = STATUS_OK;
    struct question question;

    for (size_t i = 0; i < arguments->operand_count + arguments->flag_count; i++) {
        if (!question_at(arguments, i, &question))
            continue;
        const enum status status =
            policy != NULL ? ask_policy(arguments, policy, &question) : ask_supervisor(&question);
        worst = status > worst ? status : worst;
    }
    return worst;
}

static bool has_client(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->client_count; i++)
        if (strcmp(policy->clients[i].name, name) == 0)
            return true;
    return false;
}

static int check_main(const struct arguments *arguments)
{
    const char *client = arguments_value(arguments, "client");
    const size_t total = arguments->operand_count + arguments->flag_count;
    struct question question;
    struct fault fault;
    size_t questions = 0;

    for (size_t i = 0; i < total; i++) {
        if (!question_at(arguments, i, &question))
            continue;
        if (question.subject[0] == '\0')
            return command_misused(arguments->command, "a host or a path is empty");
        questions++;
    }
    if (questions == 0)
        return command_misused(arguments->command, "name a host, --read PATH or --write PATH");
    /* Options describe another policy than this run's, and that one is worked out here. */
    if (inside_sandbox() && questions == total)
        return (int)answer_all(arguments, NULL);
    if (inside_sandbox())
        fault_say("with these options the answer is not about this run; leave them out for that");

    AUTO_POLICY struct policy *policy = options_load_policy(arguments, 0, &fault);
    if (policy == NULL)
        return (int)complain(STATUS_USAGE, &fault);
    for (size_t i = 0; i < policy->warnings.count; i++)
        fault_say("%s", policy->warnings.at[i]);
    if (client != NULL && !has_client(policy, client))
        return command_misused(arguments->command, "there is no [client %s] section", client);
    if (policy->places.program != NULL &&
        !list_has(policy_commands(policy), policy->places.program))
        fault_say("there is no [command %s] section", policy->places.program);
    return (int)answer_all(arguments, policy);
}

const struct command cmd_check = {
    .name = "check",
    .operands = "[HOST[:PORT]...]",
    .summary = "say whether a host or a path is allowed, and which line decides it",
    .details = "The port is 443 unless you give one, and a URL stands for its host and port. No\n"
               "name is looked up, so one that is allowed may still fail the address check.\n"
               "Inside a sandbox the answer is that run's. Exits with 0 if all are allowed, and\n"
               "with 1 if any is refused.\n\n"
               "Examples:\n"
               "  postern check pypi.org github.com:22\n"
               "  postern check --command claude api.anthropic.com\n"
               "  postern check --read ~/.ssh/id_ed25519\n"
               "  postern check --write .git/config\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES | FLAGS_RULES | FLAGS_SANDBOX | FLAGS_COMMAND,
    .main = check_main,
};
