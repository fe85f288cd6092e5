/*
 * What the proxy is told once, when it starts. It is executed afresh and reads no configuration,
 * so this and the settings are all that it knows.
 */
#pragma once

#include "proxy/proxy.h"
#include "proxy/secrets/secrets.h"

struct startup {
    bool standalone;
    const char *run, *command;
    struct policy policy; /* zero but for `telemetry`, and the places that startup.c lists */
    struct secrets *secrets;
    struct buffer strings; /* what the fields above point into */
};

/* For the supervisor: appends the start-up and the first settings. Wipe `out` after use. */
bool startup_gather(const struct proxy_setup *setup, const struct secrets *secrets,
                    struct buffer *out, struct fault *fault);

/*
 * Fills a zeroed `startup`, which lasts as long as the process, and sets the resolver's variables.
 * `settings` points into `bytes`.
 */
bool startup_read(struct startup *startup, struct slice bytes, struct slice *settings);
