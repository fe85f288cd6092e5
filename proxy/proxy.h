/*
 * The supervisor's handle on the proxy process: the one header of this folder that others include.
 *
 * The proxy writes no file. It sends its records here, and holds back a first refusal until
 * `on_record` has returned, so that the record is in the log before the client is answered.
 */
#pragma once

#include <event2/event.h>

#include "logs/record.h"
#include "policy/config/policy.h"
#include "policy/net/endpoints.h"

struct proxy_events {
    void *context;
    /* Already folded. The callee may stamp it with the run, command and workspace. */
    void (*on_record)(void *context, struct record *record);
    /* Requests for this target wait, as one question, for proxy_answer. */
    void (*on_question)(void *context, uint32_t id, const struct target *target,
                        const char *program, const char *client);
    /* The question timed out, lost its last request, or was settled by new rules. */
    void (*on_question_gone)(void *context, uint32_t id);
    void (*on_notice)(void *context, const char *text);
    /* The process has ended and been reaped. `problem` is NULL after proxy_drain. */
    void (*on_exit)(void *context, const char *problem);
    /* Which program inside has that socket: one printable word. It may leave `name` empty. */
    void (*name_program)(void *context, const struct socket_ends *ends,
                         char name[RECORD_NAME_SIZE]);
};

struct proxy_setup {
    const struct policy *policy;        /* outlives the proxy */
    const struct buffer *secret_values; /* one for each of the policy's secrets, or NULL */
    bool standalone;                    /* `postern proxy`: [proxy] and [client] apply */
    const char *run, *command;          /* for telemetry */
    struct proxy_events events;
};

struct proxy;

/* The proxy process is this program, executed under this name. main then calls proxy_process. */
#define PROXY_PROCESS_NAME "postern-proxy"
int proxy_process(void);

/*
 * Executes the proxy, which confines itself, and does not wait for it. The caller may then wipe the
 * secrets. The proxy dies with the caller and ignores the terminal's signals.
 */
struct proxy *proxy_start(struct event_base *base, const struct proxy_setup *setup,
                          struct fault *fault);

/* Waits, for a bounded time, until the proxy is confined and serving. */
bool proxy_await(struct proxy *proxy, struct fault *fault);

/*
 * For a policy that inspects TLS: adds each secret's stand-in to `variables` as NAME=VALUE, and
 * appends the certificate of the proxy's authority to `certificate` as PEM.
 */
bool proxy_client_trust(struct proxy *proxy, struct list *variables, struct buffer *certificate,
                        struct fault *fault);

/* The next four close the descriptors that they are given, whatever the result. */
bool proxy_adopt(struct proxy *proxy, enum proxy_socket kind, int fd, struct fault *fault);

/*
 * Adopts a front that other programs on this machine can reach too. From then on, the proxy serves
 * only clients that give `token` as their password, under any name.
 */
bool proxy_adopt_shared(struct proxy *proxy, int fd, const char *token, struct fault *fault);

/* Serves a connection accepted elsewhere: as a request for `target`, or with NULL as the front. */
bool proxy_serve(struct proxy *proxy, int fd, const struct target *target, struct fault *fault);

/* Relays between two connected sockets, judging nothing: a published port. */
bool proxy_join(struct proxy *proxy, int one, int other, struct fault *fault);

/* Puts new rules in force, with certificates and passwords read afresh. On failure, none change. */
bool proxy_reload(struct proxy *proxy, const struct policy *policy, struct fault *fault);

/* Settles the requests that wait on a question. `why_not` is the refusal's detail. */
void proxy_answer(struct proxy *proxy, uint32_t id, bool allow, const char *why_not);

/* Sends a record of the supervisor's own to telemetry. */
void proxy_export(struct proxy *proxy, const struct record *record);

/* Freezes the process, or lets it go on. Call nothing else in between. Accepts NULL. */
void proxy_pause(const struct proxy *proxy, bool paused);

/* Closes the listeners, and ends once the open connections have, or after a bounded time. */
void proxy_drain(struct proxy *proxy);

/* Has the process begin to end, so that proxy_free waits less. Accepts NULL. */
void proxy_stop(struct proxy *proxy);

/* Delivers the last records and notices, flushes telemetry and ends the process. Bounded. */
void proxy_free(struct proxy *proxy);

/* Tries the telemetry endpoint from this process, for at most two seconds. */
bool proxy_probe_telemetry(const struct policy *policy, struct fault *fault);
