/* Takes connections on the host's loopback and joins each to the same port inside the sandbox. */
#pragma once

#include "launcher/supervisor/supervisor.h"

struct publish;

/* Listens before the command starts, so that a port in use stops the launch. */
struct publish *publish_open(const struct supervisor *supervisor, struct fault *fault);

bool publish_start(struct publish *publish, struct sandbox *sandbox, struct fault *fault);

void publish_free(struct publish *publish);
