/*
 * Holds the sandbox's listeners until the first of them is used, and only then starts the proxy.
 * Most commands use no network, and so never pay for its process. Connections wait in the backlog.
 */
#pragma once

#include "launcher/supervisor/supervisor.h"

struct standby;

/* Starts the proxy at once if the launch needs it, or if starting it can fail on a setting. */
struct standby *standby_new(struct supervisor *supervisor, struct fault *fault);

/*
 * Starts the proxy, if the run can ever need one. Call it before a reload: the proxy starts from
 * the policy of the launch, and only a running one can turn down settings that it cannot use.
 */
void standby_end(struct standby *standby);

/* As proxy_adopt and proxy_serve, but failures are told to the user here. */
void standby_adopt(struct standby *standby, enum proxy_socket kind, int fd);
void standby_serve(struct standby *standby, int fd, const struct target *target);

void standby_free(struct standby *standby);
