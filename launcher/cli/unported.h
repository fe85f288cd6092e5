/* The commands and options that this system's postern does not have. */
#pragma once

#include "launcher/cli/command.h"

/* NULL, or the line with which these arguments are refused. */
const char *unported_find(const struct arguments *arguments);
