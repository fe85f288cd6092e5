/* Asks the hook, or else a person, whether an unlisted host may be reached. */
#pragma once

#include "launcher/supervisor/supervisor.h"

struct hosts;

struct hosts *hosts_new(struct supervisor *supervisor);

/* `id` is the proxy's. Every question ends in proxy_answer, unless it is withdrawn first. */
void hosts_ask(struct hosts *hosts, uint32_t id, const struct target *target, const char *program,
               const char *client);
void hosts_withdraw(struct hosts *hosts, uint32_t id);

void hosts_free(struct hosts *hosts);
