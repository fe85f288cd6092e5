#include "launcher/isolation/process/command.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "launcher/isolation/guards/filter.h"
#include "launcher/isolation/guards/landlock.h"
#include "launcher/isolation/guards/privileges.h"
#include "policy/config/storage.h"
#include "policy/net/variables.h"

static void copy_words(struct list *list, char *const *words)
{
    for (; words != NULL && *words != NULL; words++)
        list_add(list, slice_of(*words));
}

bool command_prepare(struct command_start *start, const struct launch *launch, struct fault *fault)
{
    AUTO_BUFFER struct buffer url = {0};

    copy_words(&start->words, launch->request.words);
    copy_words(&start->variables, site_environment(launch->site));
    if (launch->proxy_port != 0) {
        buffer_printf(&url, "http://127.0.0.1:%u", launch->proxy_port);
        variables_for_proxy(&start->variables, buffer_text(&url));
    }
    if (start->words.failed || start->variables.failed || url.failed)
        return fault_memory(fault);
    if (start->words.count == 0)
        return launch->request.trial != NULL || fault_set(fault, "there is no command to run");
    start->blocked = plan_blocks(launch->request.plan, start->words.at[0], &start->why_blocked);
    return true;
}

/* SIGTTOU is still blocked, which lets a background group take the terminal. */
static bool lead_group(int terminal, struct fault *fault)
{
    if (setpgid(0, 0) < 0 || (terminal >= 0 && tcsetpgrp(terminal, getpid()) < 0) ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fault_errno(fault, "cannot give the command a process group");
    return true;
}

/* Whoever held the listener could answer its own calls, so it is gone before the exec. */
static bool install_filter(int filter, const struct launch *launch, struct fault *fault)
{
    const struct note note = {.kind = NOTE_LISTENER};
    AUTO_CLOSE int listener = -1;

    if (!filter_install(filter, guards_need_broker(&launch->guards) ? &listener : NULL, fault))
        return false;
    if (listener >= 0 && !channel_send(launch->channel.news, &note, &listener, 1))
        return fault_errno(fault, "cannot hand the seccomp listener to the supervisor");
    return true;
}

bool command_bequeath(struct fault *fault)
{
    /* This fails for the few that cannot be changed. */
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    return privileges_seal(fault);
}

static void unblock_signals(void)
{
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* execvp also says EACCES when all that it met was a folder of PATH that it may not search. */
static bool is_in_path(const char *name, const char *path)
{
    struct slice rest = slice_of(path != NULL ? path : ""), folder;
    char candidate[PATH_MAX];

    while (rest.length > 0) {
        slice_cut(&rest, ':', &folder);
        const int length =
            snprintf(candidate, sizeof(candidate), "%.*s/%s", SLICE_ARGS(folder), name);
        if (length > 0 && (size_t)length < sizeof(candidate) && access(candidate, F_OK) == 0)
            return true;
    }
    return false;
}

static int explain_exec(const struct command_start *start, int error, struct fault *fault)
{
    const char *name = start->words.at[0];
    const bool searched = strchr(name, '/') == NULL;

    if (searched &&
        (error == ENOENT || !is_in_path(name, list_variable(&start->variables, "PATH")))) {
        fault_format(fault, 0, "%s: command not found in the sandbox", name);
        return STATUS_MISSING;
    }
    fault_format(fault, error, "cannot run %s in the sandbox", name);
    return error == ENOENT || error == ENOTDIR ? STATUS_MISSING : STATUS_BLOCKED;
}

void command_exec(const struct command_start *start, const struct launch *launch)
{
    struct fault fault;

    if (start->blocked)
        channel_fail(&launch->channel, STATUS_BLOCKED, &start->why_blocked);
    /* An exec does this for a command. The broker cannot read a caller otherwise. */
    if (launch->request.trial != NULL)
        (void)prctl(PR_SET_DUMPABLE, 1);
    /* The limits come last: the steps before them need descriptors and memory. */
    if (!lead_group(start->terminal, &fault) || !privileges_drop(&fault) ||
        !landlock_enforce(start->ruleset, &fault) ||
        !install_filter(start->filter, launch, &fault) ||
        (launch->request.trial == NULL && !limits_apply(&launch->limits, &fault)))
        channel_fail(&launch->channel, STATUS_OWN_FAILURE, &fault);
    unblock_signals();
    environ = start->variables.at;
    if (launch->request.trial != NULL)
        _exit(launch->request.trial(launch->request.events.context));
    execvp(start->words.at[0], start->words.at);
    const int status = explain_exec(start, errno, &fault);
    channel_fail(&launch->channel, status, &fault);
}
