/*
 * Probe or refuse. Once the command's process has taken on the profile, and before it executes the
 * command, it tries what must be denied and what must work. Files and sockets are tried on decoys.
 */
#pragma once

#include "launcher/darwin/profile.h"

enum probe {
    PROBE_FILE,
    PROBE_HIDDEN,
    PROBE_READ_ONLY,
    PROBE_OUTSIDE,
    PROBE_PARENT,
    PROBE_CASE,
    PROBE_LINK,
    PROBE_CLONE,
    PROBE_HOST,
    PROBE_TCP,
    PROBE_UDP,
    PROBE_LISTEN,
    PROBE_OWN_SOCKET,
    PROBE_SOCKET,
    PROBE_SERVICE,
    PROBE_KEYCHAIN,
    PROBE_LAUNCHING,
    PROBE_SIGNAL,
    PROBE_ENVIRONMENT,
    PROBE_MEMBERS, /* filled in from outside */
    PROBE_COUNT,
};

struct probe_result {
    enum {
        PROBE_UNTRIED, /* counts as wrong */
        PROBE_NOT_NEEDED,
        PROBE_WORKED,
        PROBE_FAILED,
    } outcome;
    int error;
};

struct probe_results {
    struct probe_result at[PROBE_COUNT];
};

/* All that the probe needs to know. It crosses to the command's process as it lies in memory. */
struct probe_targets {
    char folder[PATH_MAX];
    enum tier tier;
    uint16_t proxy_port, tcp_port, udp_port;
};

enum {
    PROBE_PATHS = 5,
    PROBE_LISTENERS = 4,
};

/* Zero is empty. */
struct probe_decoys {
    struct probe_targets targets;
    struct profile_path paths[PROBE_PATHS]; /* for the profile */
    struct list strings;                    /* owns theirs */
    int listeners[PROBE_LISTENERS];
    size_t listener_count;
};

/* Makes the decoys in `folder`, which it hides. `proxy_port` is 0 if there is none. */
bool probe_prepare(struct probe_decoys *decoys, const char *folder, enum tier tier,
                   uint16_t proxy_port, struct fault *fault);

/* Closes the listeners. The files go with the folder. */
void probe_release(struct probe_decoys *decoys);

/* In the confined process, whose parent is outside. */
void probe_run(const struct probe_targets *targets, struct probe_results *results);

/* A short name for a row of `postern doctor`. */
const char *probe_name(enum probe probe);

/* Whether a result is right. `text` says what was tried, and what came of it. */
bool probe_judge(const struct probe_results *results, enum probe probe, struct fault *text);

/* Whether all are right. If not, the fault names each that is wrong. */
bool probe_judge_all(const struct probe_results *results, struct fault *fault);
