/*
 * What an isolation must supply. A launch goes the same way in each:
 *
 *     supervisor                          init                       command
 *     prepare, spawn  ----------------->  build
 *     (compiles the filter)               terminal, Landlock rules
 *     attach          <----- ready -----  no new privileges
 *                     ------ start ---->  fork  ------------------>  confines itself, execs
 *                     <----- ended -----  ends what is left
 *
 * Until init is ready nothing has run and no socket has been given out, so another may be tried.
 */
#pragma once

#include "launcher/linux/files/files.h"
#include "launcher/linux/guards/guards.h"
#include "launcher/linux/guards/limits.h"
#include "launcher/linux/process/channel.h"
#include "launcher/sandbox.h"

/* One attempt to start a command. Init and the command each have a copy. */
struct launch {
    const struct backend *backend;
    struct event_base *base;
    struct sandbox_request request;
    struct guards guards;
    struct limits limits;
    struct files *files;
    struct channel channel;
    struct handover handover;
    struct broker_link *broker;    /* NULL unless the filter holds calls back */
    uint16_t proxy_port;           /* on 127.0.0.1, as the command sees it; 0 for none */
    bool steers_ipv4, steers_ipv6; /* connections to any port go to the proxy unasked */
    bool own_proc;                 /* the sandbox has a /proc of its own, and not the host's */
    void *state;                   /* the back end's own */
};

struct backend {
    int end_signal; /* makes the spawned process end every process inside */

    /* Whether this host can do it at all, whatever the policy. Namespaces also set errno. */
    bool (*probe)(struct fault *fault);

    /* Chooses the guards and prepares the files. */
    bool (*prepare)(struct launch *launch, struct fault *fault);

    /* As fork: 0 in the process that is to be init. */
    pid_t (*spawn)(struct launch *launch, struct fault *fault);

    /* In init: builds what the command will see, and adds to the handover. */
    bool (*build)(struct launch *launch, struct fault *fault);

    /* In the supervisor, once init is ready: takes over the network, and says what is weaker. */
    bool (*attach)(struct launch *launch, struct fault *fault);

    /* A non-blocking socket in the sandbox's network, or -1 with errno set. */
    int (*socket)(struct launch *launch, int family, int type, int protocol);

    void (*reload)(struct launch *launch, const struct rules *rules);

    /* Frees `state`, however far the launch came. May be NULL. */
    void (*release)(struct launch *launch);
};

extern const struct backend backend_namespaces, backend_fallback;

/* The launch behind a sandbox, for findings.c to describe. */
const struct launch *sandbox_launch(const struct sandbox *sandbox);

/* For `prepare`: prepares the files. `nameserver` is as in files_request. */
bool launch_prepare_files(struct launch *launch, const char *nameserver, struct fault *fault);

void launch_notice(const struct launch *launch, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
