/* The isolation interface: all that the supervisor knows of how a command is confined. */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "policy/config/policy.h"
#include "proxy/proxy.h"

struct plan;

/* Asks for a terminal of the sandbox's own, in place of the standard streams that are marked. */
struct sandbox_terminal {
    bool streams[3];
    struct termios modes;
    struct winsize size;
};

struct sandbox_events {
    void *context;
    /* A socket for the proxy to serve. Descriptors given to these three are the callee's. */
    void (*on_socket)(void *context, enum proxy_socket kind, int fd);
    /* A connection for the proxy: see proxy_serve. */
    void (*on_connection)(void *context, int fd, const struct target *target);
    /* The listener that INSIDE_VARIABLE names. */
    void (*on_inside_listener)(void *context, int fd);
    void (*on_notice)(void *context, const char *text);
    /* The command was stopped by a signal, as by Ctrl-Z. */
    void (*on_stop)(void *context);
    /* The command has ended. `status` is postern's own; `why`, if not NULL, is for the user. */
    void (*on_exit)(void *context, int status, const char *why);
};

/* The policy and the plan outlive the sandbox. */
struct sandbox_request {
    const struct policy *policy;
    const struct plan *plan;
    char *const *words;
    const struct list *variables;            /* set last, over the filtered environment */
    struct slice authority;                  /* a PEM certificate to trust inside; may be empty */
    const struct sandbox_terminal *terminal; /* NULL: the streams pass through, in a new session */
    struct sandbox_events events;
    /* If set, runs confined in the command's place, with the events' context. Returns a status. */
    int (*trial)(void *context);
};

struct sandbox;

/*
 * Picks an isolation and starts the command in it, wholly confined or not at all. Any event may
 * come before it returns, but for `on_stop` and `on_exit`. The sandbox dies with the caller.
 */
struct sandbox *sandbox_start(struct event_base *base, const struct sandbox_request *request,
                              struct fault *fault);

/* The master side of the terminal that was asked for, or -1. The caller closes it. */
int sandbox_take_terminal(struct sandbox *sandbox);

/* Signals the command, or with `whole_group` its process group. */
void sandbox_signal(struct sandbox *sandbox, int signal, bool whole_group);

/* Ends every process inside, without waiting. `on_exit` follows. */
void sandbox_kill(struct sandbox *sandbox);

/* Follows new rules, such as a new localhost:PORT. They stay valid until the next call. */
void sandbox_reload(struct sandbox *sandbox, const struct rules *rules);

/* Whether servers inside listen on the host's own loopback, and so need no publishing. */
bool sandbox_shares_loopback(const struct sandbox *sandbox);

/* A new non-blocking TCP socket in the sandbox's network, or -1 with errno set. */
int sandbox_socket(struct sandbox *sandbox, int family);

/* Leaves no process or temporary file, and reports through `on_notice` what the run left behind. */
void sandbox_free(struct sandbox *sandbox);
