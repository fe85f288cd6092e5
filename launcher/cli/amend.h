/* The work of `postern allow` and `postern deny`: they add lines to the user's file. */
#pragma once

#include "launcher/cli/command.h"
#include "policy/config/edit.h"

/* `key` is for the operands. Any --read and --write options add paths. Returns the exit status. */
int amend_run(const struct arguments *arguments, enum edit_key key);
