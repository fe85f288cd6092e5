/* macOS sends no signal at a parent's death. A helper ends when it finds its socket closed. */
#include <spawn.h>
#include <stdlib.h>

#include "policy/base/helper_posix.h"
#include "policy/base/self.h"

/*
 * A process group, not a session: if the supervisor dies while a helper is stopped, that group is
 * newly orphaned. The kernel then continues the helper, which can see that its socket is closed.
 */
const short helper_spawn_flags = POSIX_SPAWN_SETPGROUP;

const char *helper_program(char scratch[PATH_MAX])
{
    return self_program(scratch) ? scratch : NULL;
}

bool helper_detach(const char *name)
{
    setprogname(name);
    return self_hide_memory(true);
}
