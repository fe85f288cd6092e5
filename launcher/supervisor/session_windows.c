#include "launcher/supervisor/session.h"
#include "policy/base/status.h"

int session_run(int connection, int messages, char *const *words, struct fault *why)
{
    (void)connection;
    (void)messages;
    (void)words;
    fault_format(why, ENOSYS, "cannot enter a sandbox");
    return STATUS_OWN_FAILURE;
}
