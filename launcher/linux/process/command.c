#include "launcher/linux/process/command.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "launcher/backend/starter.h"
#include "launcher/linux/guards/filter.h"
#include "launcher/linux/guards/landlock.h"
#include "launcher/linux/guards/privileges.h"
#include "launcher/linux/process/children.h"
#include "policy/base/storage.h"
#include "policy/net/variables.h"

/*
 * The fallback has no UDP and keeps the host's resolv.conf, but its broker hands a TCP connection
 * to the name server to the stub. Only glibc can be told to use TCP, and to search no domains.
 */
static void resolve_by_tcp(struct list *variables)
{
    list_set_variable(variables, "RES_OPTIONS", "use-vc");
    list_set_variable(variables, "LOCALDOMAIN", ".");
#ifndef __GLIBC__
    list_set_variable(variables, "NODE_USE_ENV_PROXY", "1");
#endif
}

bool command_prepare(struct command_start *start, const struct launch *launch, struct fault *fault)
{
    struct exec_plan *plan = &start->plan;
    AUTO_BUFFER struct buffer url = {0};

    if (!exec_prepare(plan, &launch->request, files_environment(launch->files), fault))
        return false;
    if (launch->proxy_port != 0) {
        buffer_printf(&url, "http://127.0.0.1:%u", launch->proxy_port);
        variables_for_sandbox(&plan->variables, buffer_text(&url));
        if (launch->guards.shares_host)
            resolve_by_tcp(&plan->variables);
    }
    return !(plan->variables.failed || url.failed) || fault_memory(fault);
}

/* A command that held the listener could approve its own calls, so it is closed before the exec. */
static bool install_filter(int filter, const struct launch *launch, struct fault *fault)
{
    const struct note note = {.kind = NOTE_LISTENER};
    AUTO_CLOSE int listener = -1;

    if (!filter_install(filter, guards_need_broker(&launch->guards) ? &listener : NULL, fault))
        return false;
    if (listener >= 0 && !channel_send(launch->channel.reports, &note, &listener, 1))
        return fault_errno(fault, "cannot hand the seccomp listener to the supervisor");
    return true;
}

static bool confine(const struct command_start *start, const struct launch *launch,
                    struct fault *fault)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fault_errno(fault, "cannot tie the command to init");
    return exec_lead_group(&start->plan, fault) && privileges_drop(0, fault) &&
           landlock_enforce(start->ruleset, fault) && install_filter(start->filter, launch, fault);
}

/* It is a child of init. It never executes anything, so it stays untraceable. */
static pid_t spawn_starter(const struct command_start *start)
{
    const pid_t starter = children_clone(CLONE_PARENT);

    if (starter == 0)
        starter_serve(&start->plan, start->starter_socket, NULL);
    return starter;
}

void command_exec(struct command_start *start, const struct launch *launch)
{
    struct fault fault;

    if (exec_is_blocked(&start->plan, &fault))
        channel_fail(&launch->channel, STATUS_BLOCKED, &fault);
    if (!confine(start, launch, &fault))
        channel_fail(&launch->channel, STATUS_OWN_FAILURE, &fault);
    /* If this fails the command still runs, and `postern enter` says that it cannot get in. */
    start->starter = spawn_starter(start);
    channel_fail(&launch->channel, exec_command(&start->plan, &fault), &fault);
}
