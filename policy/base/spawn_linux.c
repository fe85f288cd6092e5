#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/base/spawn.h"
#include "policy/base/storage.h"

int spawn_in(const char *folder, pid_t *pid, const char *program,
             posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
             char *const *words, char *const *variables)
{
#ifdef LACKS_POSIX_SPAWN_FILE_ACTIONS_ADDCHDIR_NP
    /* For glibc 2.28. The processes that start programs have one thread. */
    AUTO_CLOSE int here = open(".", O_PATH | O_CLOEXEC);

    if (here < 0 || chdir(folder) != 0)
        return errno;

    const int error = posix_spawn(pid, program, actions, attributes, words, variables);
    /* Going on in the wrong folder would give every relative path another meaning. */
    if (fchdir(here) != 0)
        abort();
    return error;
#else
    const int error = posix_spawn_file_actions_addchdir_np(actions, folder);

    return error != 0 ? error : posix_spawn(pid, program, actions, attributes, words, variables);
#endif
}
