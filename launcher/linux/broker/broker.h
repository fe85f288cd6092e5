/*
 * The supervisor's handle on the broker, a confined process that answers the system calls which the
 * filter holds back. It is executed afresh, so it has none of the caller's environment, and it goes
 * on answering while the supervisor is stopped.
 *
 * It has to read the command's memory, and the kernel allows that only under these conditions:
 * - With namespaces it is the supervisor's child, and joins the sandbox's user namespace.
 * - In the fallback it is init's parent, as Yama demands, and its Landlock rules enclose the
 *   command's, as Landlock demands.
 */
#pragma once

#include "launcher/linux/backend.h"

/* NULL if a broker can work on this host. Otherwise the fix, and `cause` says why it cannot. */
const char *broker_lack(bool with_namespaces, struct fault *cause);

static inline bool broker_is_possible(bool with_namespaces, struct fault *fault)
{
    return broker_lack(with_namespaces, fault) == NULL;
}

/*
 * For the fallback, in a process that is to be the broker: forks, and returns only in the child,
 * which is to be init. `socket` is one end of a pair that this process's parent made.
 */
bool broker_fork_init(struct launch *launch, int socket, struct fault *fault);

/*
 * Once init is ready: starts the broker, unless the handover has a socket to it, and tells it what
 * it needs. `on_lost` is called with the launch if the broker ends, and must end the sandbox.
 */
struct broker_link *broker_start(struct launch *launch,
                                 void (*on_lost)(void *launch, const char *why),
                                 struct fault *fault);

/* Has the broker answer the calls of the filter. The listener stays the caller's. */
void broker_serve(struct broker_link *link, int listener);

/* The rules stay valid until the next call. */
void broker_follow(struct broker_link *link, const struct rules *rules);

/* Delivers the reports that are waiting. Accepts NULL. */
void broker_drain(struct broker_link *link);

/* Once no process is left inside: the same, and waits for the rest of a trace. Accepts NULL. */
void broker_finish(struct broker_link *link);

void broker_free(struct broker_link *link);
