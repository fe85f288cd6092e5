#include "launcher/backend/exec.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/backend/rlimits.h"
#include "policy/files/blocked.h"

static void copy_words(struct list *list, char *const *words)
{
    for (; words != NULL && *words != NULL; words++)
        list_add(list, slice_of(*words));
}

bool exec_prepare(struct exec_plan *plan, const struct sandbox_request *request,
                  const struct list *variables, struct fault *fault)
{
    const struct list *names = &request->view->manifest->blocked;
    struct fault why;

    copy_words(&plan->words, request->words);
    copy_words(&plan->variables, variables->at);
    for (size_t i = 0; i < names->count; i++) {
        if (!blocked_explain(request->view, names->at[i], &why))
            continue;
        list_add(&plan->blocked, slice_of(names->at[i]));
        list_add(&plan->blocked, slice_of(why.text));
    }
    if (plan->words.failed || plan->variables.failed || plan->blocked.failed)
        return fault_memory(fault);
    return plan->words.count > 0 || fault_set(fault, "there is no command to run");
}

void exec_release(struct exec_plan *plan)
{
    list_free(&plan->words);
    list_free(&plan->variables);
    list_free(&plan->blocked);
}

bool exec_is_blocked(const struct exec_plan *plan, struct fault *why)
{
    for (size_t i = 0; i + 1 < plan->blocked.count; i += 2) {
        if (strcmp(plan->blocked.at[i], path_name(plan->words.at[0])) == 0) {
            fault_format(why, 0, "%s", plan->blocked.at[i + 1]);
            return true;
        }
    }
    return false;
}

bool exec_take_terminal(int slave, const struct sandbox_terminal *wanted, struct fault *fault)
{
    if (tcsetattr(slave, TCSANOW, &wanted->modes) < 0 ||
        ioctl(slave, TIOCSWINSZ, &wanted->size) < 0 || ioctl(slave, TIOCSCTTY, 0) < 0)
        return fault_errno(fault, "cannot set up the sandbox's terminal");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (wanted->streams[fd] && dup2(slave, fd) < 0)
            return fault_errno(fault, "cannot attach the sandbox's terminal");
    return true;
}

/* tcsetpgrp works from this background group because SIGTTOU is still blocked. */
bool exec_lead_group(const struct exec_plan *plan, struct fault *fault)
{
    if (setpgid(0, 0) < 0 || (plan->terminal >= 0 && tcsetpgrp(plan->terminal, getpid()) < 0))
        return fault_errno(fault, "cannot give the command a process group");
    return true;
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

static int explain_exec(const struct exec_plan *plan, int error, struct fault *fault)
{
    const char *name = plan->words.at[0];
    const bool searched = strchr(name, '/') == NULL;

    if (searched &&
        (error == ENOENT || !is_in_path(name, list_variable(&plan->variables, "PATH")))) {
        fault_format(fault, 0, "%s: command not found in the sandbox", name);
        return STATUS_MISSING;
    }
    fault_format(fault, error, "cannot run %s in the sandbox", name);
    return error == ENOENT || error == ENOTDIR ? STATUS_MISSING : STATUS_BLOCKED;
}

/* The limits come last: the steps before them need descriptors and memory. */
int exec_command(const struct exec_plan *plan, struct fault *fault)
{
    if (!rlimits_apply(plan->rlimits, fault))
        return STATUS_OWN_FAILURE;
    unblock_signals();
    environ = plan->variables.at;
    execvp(plan->words.at[0], plan->words.at);
    return explain_exec(plan, errno, fault);
}

/* It fails for the few that cannot be changed. */
void exec_reset_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
}

/* A command that has left the group which it was started in is signalled by itself too. */
void exec_signal(pid_t command, int number, bool whole_group)
{
    if (!whole_group || getpgid(command) != command)
        kill(command, number);
    if (whole_group)
        kill(-command, number);
}

int exec_status(int wait_status)
{
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status)
                                  : STATUS_SIGNAL_BASE + WTERMSIG(wait_status);
}
