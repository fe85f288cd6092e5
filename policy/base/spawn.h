/* Starts a program in a given folder. */
#pragma once

#include <spawn.h>

/* As posix_spawn, which returns an error number. It may add to `actions`. */
int spawn_in(const char *folder, pid_t *pid, const char *program,
             posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
             char *const *words, char *const *variables);
