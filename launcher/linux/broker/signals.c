/*
 * Keeps the command's signals among its own processes, where Landlock is too old to. The target is
 * a number in a register, which the caller cannot change while it waits.
 */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/linux/broker/handlers.h"
#include "launcher/linux/process/procfs.h"

struct group_search {
    pid_t group;
    int result;
};

/* The broker's one child is init, which is not the command's. */
static int judge_process(pid_t pid)
{
    const pid_t parent = procfs_parent(pid);

    if (parent < 0)
        return ESRCH;
    return procfs_descends(parent, getpid()) ? CALL_CONTINUE : EPERM;
}

/*
 * Any one member decides for its group: a group lies in one session, and a session that began
 * inside has no process from outside.
 */
static void judge_member(void *context, pid_t pid)
{
    struct group_search *search = context;

    if (search->result == ESRCH && getpgid(pid) == search->group)
        search->result = judge_process(pid);
}

static int judge_group(pid_t group)
{
    struct group_search search = {group, ESRCH};

    judge_member(&search, group);
    if (search.result == ESRCH && !procfs_each_process(judge_member, &search))
        return EPERM;
    return search.result;
}

int broker_signal(struct broker *broker, const struct call *call)
{
    const bool sets_owner = call->number == SYS_fcntl;
    const pid_t target = call_int(call, sets_owner ? 2 : 0);

    (void)broker;
    if (target == 0 || target == call->thread)
        return CALL_CONTINUE;
    if (target == -1 || target == INT_MIN)
        return EPERM;
    return target > 0 ? judge_process(target) : judge_group(-target);
}
