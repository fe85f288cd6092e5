/* postern enter: runs a shell or a command in a sandbox that is already running. */
#include <string.h>

#include "launcher/cli/running.h"
#include "launcher/supervisor/session.h"
#include "launcher/supervisor/supervisor.h"
#include "policy/base/storage.h"

/* Returns the connection for the run's messages, or -1. The session's is in the reply. */
static int ask_to_enter(const struct arguments *arguments, const char *name,
                        struct runs_reply *reply, struct fault *fault)
{
    AUTO_RUNNING struct running running = {.folder = -1};

    if (!supervisor_guard_streams(fault) || !running_find(&running, arguments, fault))
        return -1;

    const json_t *run = running_choose(&running, name, fault);
    if (run == NULL && name != NULL && name[strspn(name, "0123456789abcdef")] != '\0')
        fault_format(fault, 0, "\"%s\" is not a run's id; to run it: postern enter -- %s", name,
                     name);
    return run != NULL ? running_ask(&running, run, RUNS_ENTER, slice_of(""), reply, fault) : -1;
}

static int enter_main(const struct arguments *arguments)
{
    AUTO_RUNS_REPLY struct runs_reply reply = {.fd = -1};
    char **words = arguments->operands;
    const char *name = *words != NULL && !arguments->has_dashes ? *words++ : NULL;
    struct fault why;

    if (name != NULL && *words != NULL && strcmp(*words, "--") == 0)
        words++;

    AUTO_CLOSE int messages = ask_to_enter(arguments, name, &reply, &why);
    const int status =
        messages >= 0
            ? session_run(reply.fd, arguments_has(arguments, "quiet") ? -1 : messages, words, &why)
            : STATUS_OWN_FAILURE;
    if (why.text[0] != '\0')
        fault_say("%s", why.text);
    return status;
}

const struct command cmd_enter = {
    .name = "enter",
    .operands = "[RUN] [-- COMMAND...]",
    .summary = "run a shell or a command in a running sandbox",
    .details =
        "It is confined exactly as the sandbox's first command, and has that one's folder,\n"
        "environment and limits. It ends when the run does. RUN is an id from \"postern ps\",\n"
        "or its beginning; it can be left out if this workspace has only one.\n\n"
        "The exit status is as for \"postern run\".\n\n"
        "Examples:\n"
        "  postern enter                 a second terminal beside the agent\n"
        "  postern enter -- npm test\n",
    .flags =
        (const struct flag[]){
            RUNNING_WORKSPACE_FLAG,
            {"quiet", NULL, "do not repeat the run's refusals and other messages here"},
            {0},
        },
    .wraps_command = true,
    .main = enter_main,
};
