/* The work of `postern allow` and `postern deny`, which differ only in their key. */
#pragma once

#include "policy/command/command.h"

extern const struct flag amend_flags[];

/* Returns the exit status. */
int amend_run(const struct arguments *arguments, bool deny);
