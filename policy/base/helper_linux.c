#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>

#include "policy/base/helper_posix.h"
#include "policy/base/self.h"

const short helper_spawn_flags = POSIX_SPAWN_SETSID;

/* Unlike a path on disk, this is the running program even after an upgrade has replaced it. */
const char *helper_program(char scratch[PATH_MAX])
{
    (void)scratch;
    return "/proc/self/exe";
}

bool helper_detach(const char *name)
{
    return self_hide_memory(true) && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
           prctl(PR_SET_NAME, name) == 0;
}
