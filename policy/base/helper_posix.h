/* What starting a helper takes on Linux and on macOS, for helper_posix.c. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* The posix_spawn flags that keep the terminal's signals from a helper. */
extern const short helper_spawn_flags;

/* The path by which this program executes itself, perhaps in `scratch`. NULL with errno set. */
const char *helper_program(char scratch[PATH_MAX]);

/* In a new helper: takes its name, hides its memory and ties its life to its parent's. */
bool helper_detach(const char *name);
