/*
 * All that a run needs before any process of it starts.
 *
 *     supervisor - init - command
 *
 * The command's process takes on a Seatbelt profile, and probes it. Init stays outside the profile,
 * where the command can neither signal nor read it.
 */
#pragma once

#include "launcher/backend/exec.h"
#include "launcher/backend/setup.h"
#include "launcher/darwin/members.h"
#include "launcher/darwin/probe.h"

enum {
    LAUNCH_PORTS_MAX = 128 /* of this machine, that allow rules open directly */
};

struct launch_ports {
    uint16_t at[LAUNCH_PORTS_MAX];
    size_t count;
    bool are_too_many; /* then there are none */
};

struct launch {
    struct sandbox_request request;
    struct setup setup;
    struct list user_folders; /* the run's own, in macOS's folders for temporary files and caches */
    struct members members;
    struct probe_decoys decoys;
    struct profile profile;
    struct exec_plan plan;
    struct launch_ports direct;
    struct buffer token;
    uint16_t proxy_port;       /* 0 for none */
    int front, inside, master; /* until they are handed on; or -1 */
    struct list notices;       /* for the user, once the probe has passed */
};

/* The caller releases the launch, whatever the result. */
bool launch_prepare(struct launch *launch, const struct sandbox_request *request,
                    struct fault *fault);

/* The ports that these rules allow on the loopback address, in order. */
void launch_list_ports(const struct rules *rules, struct launch_ports *ports);

/* Removes the run's temporary folders. For a process that outlives a killed supervisor. */
void launch_discard(const struct launch *launch);

/* Discards too. */
void launch_release(struct launch *launch);
