/* Starts a real sandbox in which a process tries the ways out, on decoys made for the purpose. */
#pragma once

#include "launcher/isolation/backend.h"

struct trial_results {
    bool reached_loopback, reached_socket, wrote_outside;
    bool reached_proxy, reached_inside_socket;
    bool kept_privilege;
};

struct trial;

/* Returns once the process inside has ended. */
struct trial *trial_run(const struct policy *policy, const struct plan *plan, struct fault *fault);

const struct trial_results *trial_results(const struct trial *trial);
const struct launch *trial_launch(const struct trial *trial);
const struct list *trial_notices(const struct trial *trial);

void trial_free(struct trial *trial);
