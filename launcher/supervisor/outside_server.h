/* Answers the user's other commands: `ps`, `enter`, `stop`, `publish` and `review`. See runs.h. */
#pragma once

#include "launcher/supervisor/job.h"
#include "launcher/supervisor/publish.h"

/* The parts of a sandboxed run. They outlive the event loop. */
struct outside_run {
    char *const *words;
    struct sandbox *sandbox;
    struct job *job;
    struct publish *publish;
};

struct outside_server;

struct outside_server *outside_server_new(struct supervisor *supervisor, struct fault *fault);

/* These three accept NULL. Until the first is called, only `review` is answered. */
void outside_server_attach(struct outside_server *server, struct outside_run run);

/* Call it before postern is suspended, and again when it has been continued. */
void outside_server_pause(struct outside_server *server, bool paused);

/* Tells each waiting `postern stop` that the run has ended. */
void outside_server_free(struct outside_server *server);
