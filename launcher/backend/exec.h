/* The last steps of a command's own process: its terminal, its process group and the exec. */
#pragma once

#include "launcher/sandbox.h"

/* It owns all that it holds, so it serves in a process that has neither policy nor arguments. */
struct exec_plan {
    struct list words, variables;
    struct list blocked;           /* the name of each blocked program, and after it the reason */
    uint64_t rlimits[LIMIT_KINDS]; /* see rlimits.h */
    int terminal;                  /* the slave side, or -1 */
};

/* Fills the three lists. */
bool exec_prepare(struct exec_plan *plan, const struct sandbox_request *request,
                  const struct list *variables, struct fault *fault);
void exec_release(struct exec_plan *plan);

/* Whether the first of the words names a blocked program. */
bool exec_is_blocked(const struct exec_plan *plan, struct fault *why);

/*
 * In the leader of a new session: makes `slave` its terminal, and the streams that were asked for.
 * The command must not be the leader, since the kernel ignores Ctrl-Z in a leader's own group.
 */
bool exec_take_terminal(int slave, const struct sandbox_terminal *wanted, struct fault *fault);

/* With all signals blocked: makes a process group, and puts it in the terminal's foreground. */
bool exec_lead_group(const struct exec_plan *plan, struct fault *fault);

/* Sets the limits, unblocks signals and execs. Allocates nothing. Returns a status on failure. */
int exec_command(const struct exec_plan *plan, struct fault *fault);

/* For a command to inherit: gives each signal its default action. */
void exec_reset_signals(void);

void exec_signal(pid_t command, int number, bool whole_group);

/* postern's exit status for what waitpid reported. */
int exec_status(int wait_status);
