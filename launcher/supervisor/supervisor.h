/* What `run` and `proxy` share: the policy and its reloads, the proxy, the log and questions. */
#pragma once

#include "launcher/approval/queue.h"
#include "proxy/proxy.h"

struct supervisor_events {
    void *context;
    void (*on_proxy_exit)(void *context, const char *problem);
    void (*on_reload)(void *context, const struct policy *policy); /* may be NULL */
};

struct supervisor {
    /* Set by the caller, before supervisor_open. */
    const char *command; /* the confined program's name; NULL for `postern proxy` */
    bool quiet;
    struct supervisor_events events;
    struct policy *launched; /* the policy at the start, which the supervisor comes to own */

    struct policy *policy; /* the one in force: `launched`, or its latest reload */
    char run[RUN_ID_SIZE];
    struct event_base *base;
    struct terminal *terminal;
    struct console *console;
    struct journal *journal;
    struct queue *queue;
    struct hosts *hosts;
    struct outside_server *outside; /* NULL if it is not needed, or could not be made */
    struct proxy *proxy;
    struct sandbox *sandbox; /* set by the caller, for as long as there is one */
    bool has_lost_proxy;
    bool proxy_refused_reload; /* the last reload got no further than the proxy */
    struct event *reload_poll;
};

/* Call it before anything is opened: a closed standard stream would be taken by the next file. */
bool supervisor_guard_streams(struct fault *fault);

bool supervisor_open(struct supervisor *supervisor, struct fault *fault);

/* Fetches the secrets, and starts the proxy with them. */
bool supervisor_start_proxy(struct supervisor *supervisor, struct fault *fault);

/* From now on, reloads the policy whenever one of its files changes. */
bool supervisor_follow_policy(struct supervisor *supervisor, struct fault *fault);

/* On failure the policy in force stays. */
bool supervisor_reload(struct supervisor *supervisor, struct fault *fault);

/* The same, telling the user of a failure. */
void supervisor_reload_or_warn(struct supervisor *supervisor);

/* Logs and exports a record that did not come from the proxy. */
void supervisor_record(struct supervisor *supervisor, struct record *record);

/* Ends the proxy, takes its last records and prints the summary. Also after a failed open. */
void supervisor_close(struct supervisor *supervisor);
