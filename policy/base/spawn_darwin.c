#include "policy/base/spawn.h"

/* macOS 26 gives this call a new name and deprecates the one that earlier versions have. */
#pragma clang diagnostic ignored "-Wdeprecated-declarations"

int spawn_in(const char *folder, pid_t *pid, const char *program,
             posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
             char *const *words, char *const *variables)
{
    const int error = posix_spawn_file_actions_addchdir_np(actions, folder);

    return error != 0 ? error : posix_spawn(pid, program, actions, attributes, words, variables);
}
