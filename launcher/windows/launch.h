/*
 * A sandbox on Windows, and the steps that start it:
 *
 *     identity     a restricted token, an AppContainer and a desktop, for this run alone
 *     trial        a probe under that identity tries decoys; if anything is open, nothing runs
 *     journal      the plan for the view is recorded, and then becomes ACEs
 *     init         starts in a job, listens for the proxy's clients, and starts the command
 *
 * launch.c takes these steps and undoes them. sandbox.c follows the run in between.
 */
#pragma once

#include "launcher/backend/setup.h"
#include "launcher/sandbox.h"
#include "launcher/windows/files/ace_journal.h"
#include "launcher/windows/network/pipe_server.h"
#include "launcher/windows/process/job_object.h"
#include "launcher/windows/process/order.h"
#include "policy/base/windows/pseudo_console.h"

#define LAUNCH_CLOSED ((struct launch){.journal = ACE_JOURNAL_CLOSED, .terminal = -1})

/* The caller sets the first two. Must not move. */
struct launch {
    struct sandbox_request request;
    struct mailbox *mailbox;

    bool is_weak;     /* isolation = token */
    bool is_untested; /* only with test hooks: the trial failed, and that was ignored */
    struct identity identity;
    struct ace_journal journal;
    struct setup setup;
    struct plan plan;
    struct job_limits limits;
    struct list refused; /* see process/refused.h */
    char program[PATH_MAX];
    char proxy_pipe[NAMED_PIPE_NAME_SIZE], request_pipe[NAMED_PIPE_NAME_SIZE];
    struct pipe_server *connections, *requests;
    struct pseudo_console *console;
    int terminal; /* the console's master side, or -1 */
    struct copier *copiers[ORDER_STREAMS];
    HANDLE job;
    struct order_process init;
};

bool launch_start(struct launch *launch, struct fault *fault);

/* Ends every process, and lets the last of their output through. May be repeated. */
void launch_end(struct launch *launch);

/* Undoes every step, however far the launch came. */
void launch_release(struct launch *launch);

void launch_notice(const struct launch *launch, const char *text);

/* The launch behind a sandbox, for findings.c to describe. */
const struct launch *sandbox_launch(const struct sandbox *sandbox);
