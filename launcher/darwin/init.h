/*
 * Init: starts the command, holds the limits that macOS does not, and leaves no process behind.
 * macOS has no signal for a parent's death, so the end of `channel` is what tells it.
 */
#pragma once

#include "launcher/darwin/launch.h"

/* In a fork of the supervisor, with every signal blocked. */
_Noreturn void init_main(struct launch *launch, int channel);
