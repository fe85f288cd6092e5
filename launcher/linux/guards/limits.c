#include "launcher/linux/guards/limits.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/linux/process/children.h"
#include "launcher/linux/process/procfs.h"

enum {
    OWN_PROCESSES = 2 /* init and the starter */
};

static bool was_asked_for(const struct limit_value *value)
{
    return value->amount != 0 && value->origin.layer != LAYER_DEFAULT;
}

static bool can_fork_under(rlim_t most, const struct rlimit *own)
{
    if (setrlimit(RLIMIT_NPROC, &(struct rlimit){most, own->rlim_max}) < 0)
        return true;
    const pid_t child = fork();
    if (child == 0)
        _exit(EXIT_SUCCESS);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    (void)setrlimit(RLIMIT_NPROC, own);
    return child > 0;
}

/*
 * Without a user namespace the kernel counts all of the user's threads against the limit, even
 * those in other containers, which /proc does not show. Only trying to fork tells how many. The
 * default cap makes do with the whole system's count, which costs little to learn.
 */
static uint64_t threads_outside(bool exactly)
{
    const uint64_t keeper = 1;
    struct rlimit own;
    rlim_t least = 0, most = (rlim_t)procfs_thread_count();

    while (exactly && least < most && getrlimit(RLIMIT_NPROC, &own) == 0) {
        const rlim_t middle = least + (most - least) / 2;

        if (can_fork_under(middle + 1, &own))
            most = middle;
        else
            least = middle + 1;
    }
    return most + keeper;
}

void limits_prepare(struct limits *limits, const struct policy *policy, const struct guards *guards)
{
    const struct limit_value *memory = &policy->limits[LIMIT_MEMORY];
    const struct limit_value *processes = &policy->limits[LIMIT_PROCESSES];

    *limits = (struct limits){.values = policy->limits};
    rlimits_choose(policy->limits, limits->amounts);
    if (processes->amount != 0)
        limits->amounts[LIMIT_PROCESSES] +=
            OWN_PROCESSES + guards_need_broker(guards) +
            (guards->shares_host ? threads_outside(was_asked_for(processes)) : 0);
    limits->wants_cgroup =
        memory->amount != 0 || limits->amounts[LIMIT_CPU] != 0 || was_asked_for(processes);
}

static void enclose(struct limits *limits, const struct policy *policy, pid_t process,
                    struct cgroup_caps caps)
{
    const uint64_t wanted = caps.memory;

    cgroup_keep_own_caps(&caps);
    limits->keeps_memory_cap = caps.memory < wanted;
    limits->cgroup = cgroup_create(&caps);
    if (limits->cgroup != NULL && cgroup_add(limits->cgroup, process))
        return;
    cgroup_remove(limits->cgroup);
    limits->cgroup = scope_enter(policy, process, &caps, &limits->lack);
    limits->is_scope = true;
}

void limits_enclose(struct limits *limits, const struct policy *policy, pid_t init)
{
    const uint64_t memory = limits->values[LIMIT_MEMORY].amount;
    const uint64_t processes = limits->values[LIMIT_PROCESSES].amount;
    const struct cgroup_caps caps = {
        .memory = memory != 0 ? memory : CGROUP_NO_CAP,
        .swap = memory != 0 ? 0 : CGROUP_NO_CAP,
        .processes = processes != 0 ? processes + OWN_PROCESSES : CGROUP_NO_CAP,
    };

    if (!limits->wants_cgroup)
        return;
    enclose(limits, policy, init, caps);
    /* In network mode the command can write to the cgroup's files, so both kinds are kept. */
    if (limits->cgroup != NULL && policy->sandbox.mode != MODE_NETWORK)
        limits->amounts[LIMIT_MEMORY] = limits->amounts[LIMIT_PROCESSES] = 0;
}

bool limits_could_enclose(const struct policy *policy, struct scope_lack *lack)
{
    const struct cgroup_caps caps = {.memory = UINT32_MAX, .swap = 0, .processes = OWN_PROCESSES};
    struct limits trial = {0};
    const pid_t child = fork();

    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
            (void)pause();
        _exit(EXIT_FAILURE);
    }
    if (child < 0)
        return fault_errno(&lack->cause, "cannot fork to try a cgroup");
    enclose(&trial, policy, child, caps);
    const bool worked = trial.cgroup != NULL;
    *lack = trial.lack;
    (void)kill(child, SIGKILL);
    (void)children_await(child, NULL);
    limits_release(&trial);
    return worked;
}

void limits_list_weaker(const struct limits *limits, struct list *lines)
{
    if (limits->cgroup != NULL)
        return;
    if (limits->values[LIMIT_MEMORY].amount != 0)
        list_printf(lines,
                    "the memory limit holds for each process, not for all together: %s. See "
                    "`postern doctor`",
                    limits->lack.cause.text);
    if (getuid() == 0 && was_asked_for(&limits->values[LIMIT_PROCESSES]))
        list_printf(lines, "the processes limit does not hold for root without a cgroup: run "
                           "postern as an ordinary user");
}

/* A cgroup counts every kill for lack of memory, also when the limit was not its own. */
static bool blame_memory(const struct limits *limits, struct fault *why)
{
    if (limits->values[LIMIT_MEMORY].amount != 0 && !limits->keeps_memory_cap)
        return rlimits_blame(&limits->values[LIMIT_MEMORY], "reached", why);
    fault_format(why, 0,
                 "the kernel killed a process for lack of memory, under no limit of postern's");
    return true;
}

/* A guess: under an rlimit an allocation just fails, and nothing records that it did. */
static bool may_lack_memory(const struct limits *limits, const struct ending *ending)
{
    const int signal = ending->status - STATUS_SIGNAL_BASE;
    const uint64_t amount = limits->amounts[LIMIT_MEMORY];

    return amount != 0 && (ending->resident_bytes >= amount / 2 || signal == SIGABRT ||
                           signal == SIGSEGV || signal == SIGTRAP);
}

bool limits_explain(const struct limits *limits, const struct ending *ending, struct fault *why)
{
    if (ending->status == STATUS_OK)
        return false;
    if (limits->cgroup != NULL && cgroup_ran_out_of_memory(limits->cgroup))
        return blame_memory(limits, why);
    if (rlimits_explain(limits->values, ending, why))
        return true;
    if (limits->cgroup != NULL && limits->values[LIMIT_PROCESSES].amount != 0 &&
        cgroup_ran_out_of_processes(limits->cgroup))
        return rlimits_blame(&limits->values[LIMIT_PROCESSES], "reached", why);
    if (limits->amounts[LIMIT_PROCESSES] != 0 && rlimits_may_lack_processes(limits->values, ending))
        return rlimits_blame(&limits->values[LIMIT_PROCESSES], "may have reached", why);
    return may_lack_memory(limits, ending) &&
           rlimits_blame(&limits->values[LIMIT_MEMORY], "may have reached", why);
}

bool limits_need_watching(const struct limits *limits)
{
    return limits->cgroup != NULL && limits->values[LIMIT_CPU].amount != 0;
}

bool limits_out_of_cpu(const struct limits *limits, struct fault *why)
{
    return cgroup_cpu_ms(limits->cgroup) > limits->values[LIMIT_CPU].amount &&
           rlimits_blame(&limits->values[LIMIT_CPU], "reached", why);
}

void limits_release(struct limits *limits)
{
    if (limits->is_scope)
        free(limits->cgroup);
    else
        cgroup_remove(limits->cgroup);
    limits->cgroup = NULL;
}
