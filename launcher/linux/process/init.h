/* Init: sets the sandbox up, starts the command, reaps, and leaves no process behind. */
#pragma once

#include "launcher/linux/backend.h"

/* Entered with every signal blocked. */
_Noreturn void init_main(struct launch *launch);
