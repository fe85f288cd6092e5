/*
 * The command's process, up to its exec. It is postern, executed afresh: processes in one sandbox
 * can read each other's variables, and a fork would still hold the caller's.
 *
 *     parent                    command's process
 *     command_spawn  -- plan -> takes on the profile, probes it
 *                    <- ready -
 *     command_start  - start -> leaves the starter behind, sets the limits, execs
 */
#pragma once

#include "launcher/backend/exec.h"
#include "launcher/darwin/members.h"
#include "launcher/darwin/probe.h"

struct command_order {
    const struct profile *profile;
    const struct probe_targets *targets;
    const struct members *members;
    const struct exec_plan *plan;
    const char *folder; /* to start in */
    int streams[3];
    int starter; /* the socket that the starter reads, or -1 for no starter */
};

struct command_process {
    pid_t pid;  /* 0 if there is none to reap */
    int socket; /* or -1 */
};

/* Returns once the probe is over. Whatever the result, the caller then owns `process`. */
bool command_spawn(struct command_process *process, const struct command_order *order,
                   struct probe_results *results, struct fault *fault);

bool command_start(const struct command_process *process, struct fault *fault);

/* Once the process has ended: whether that was before the exec, and if so why. */
bool command_failed(const struct command_process *process, struct fault *why);

/* Kills and reaps the process unless that was done, and closes the socket. */
void command_discard(struct command_process *process);

/* Kills a child unless it ends by itself within `patience_ms`, and reaps it. Bounded. */
void command_reap(pid_t child, int64_t patience_ms);

/* As fork, but the child has all signals blocked, so that no handler of the parent's runs in it. */
pid_t command_fork(void);

/* A terminal_opener. The master side does not block. */
int command_open_terminal(int *master);
