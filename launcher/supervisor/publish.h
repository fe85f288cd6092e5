/*
 * Published ports: takes connections on the host's loopback and joins each to a port inside. It
 * also tells the user how to reach a server that begins to listen there.
 */
#pragma once

#include "launcher/supervisor/supervisor.h"

struct publish;

/* Listens before the command starts, so that a port in use stops the launch. */
struct publish *publish_open(const struct supervisor *supervisor, struct fault *fault);

bool publish_start(struct publish *publish, struct sandbox *sandbox, struct fault *fault);

/* After publish_start. A mapping that is there already is no failure. */
bool publish_add(struct publish *publish, struct port_mapping mapping, struct fault *fault);

/* Appends a JSON array of the ports that are published, and of the others that have a server. */
void publish_describe(const struct publish *publish, struct buffer *json);

void publish_free(struct publish *publish);
