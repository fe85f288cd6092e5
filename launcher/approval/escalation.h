/*
 * Runs one command outside the sandbox, once a person or a pregrant has approved it.
 *
 * The caller inside is sent the ends of three pipes when the command starts, and a last reply with
 * the exit status. Nothing but bytes is ever taken from it.
 */
#pragma once

#include "launcher/supervisor/supervisor.h"

struct escalations;

struct escalations *escalations_new(struct supervisor *supervisor);

/* Takes `connection`. Closing its other end withdraws the request, or ends the command. */
void escalations_accept(struct escalations *escalations, int connection, struct slice request);

void escalations_free(struct escalations *escalations);
