/*
 * Finds out whether this host confines at all. Every call that sets a sandbox up can succeed and do
 * nothing: they do under Wine, and the network is open if the firewall's service is off. So each
 * launch first runs the probe under the run's own token and container, on decoys.
 */
#pragma once

#include "launcher/windows/process/job_object.h"
#include "launcher/windows/process/order.h"

struct trial_request {
    struct identity *identity;
    bool needs_container;
    const char *folder;  /* the run's own: no file outside it is touched */
    const char *program; /* the copy of postern in there */
    const char *proxy_pipe;
    const struct job_limits *limits; /* those that are set are tried */
};

/* Adds words for each thing that did not hold. False if the trial itself could not be made. */
bool trial_run(const struct trial_request *request, struct list *failures, struct fault *fault);
