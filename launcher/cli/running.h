/* What `ps`, `enter`, `stop` and `publish` share: finding running sandboxes, and choosing one. */
#pragma once

#include "launcher/cli/command.h"
#include "launcher/supervisor/runs.h"
#include "policy/config/policy.h"

#define AUTO_RUNNING __attribute__((cleanup(running_free)))

/* The one option of the commands that choose a run. */
#define RUNNING_WORKSPACE_FLAG                                            \
    {                                                                     \
        "workspace", "DIR", "with no RUN, take this workspace's only one" \
    }

struct running {
    struct policy *policy; /* only its places are filled in */
    int folder;
    json_t *all; /* see runs_describe_all */
};

/* Fails inside a sandbox. The caller frees `running`, whatever the result. */
bool running_find(struct running *running, const struct arguments *arguments, struct fault *fault);

/* The run whose id begins with `name`, or for NULL this workspace's only one. NULL on failure. */
const json_t *running_choose(const struct running *running, const char *name, struct fault *fault);

/* Sends a request to a run that is not suspended, and takes its reply. Returns the connection. */
int running_ask(const struct running *running, const json_t *run, enum runs_request request,
                struct slice body, struct runs_reply *reply, struct fault *fault);

/* A member of a run's description, or "" if it has none. */
const char *running_text(const json_t *run, const char *key);

void running_free(struct running *running);
