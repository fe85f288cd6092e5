#include "launcher/isolation/guards/limits.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/isolation/guards/cgroup.h"
#include "launcher/isolation/process/procfs.h"

/* RLIMIT_AS would stop Node and Java, which reserve far more than they use. */
static const struct {
    enum limit limit;
    int resource;
    const char *name;
} resources[] = {
    {LIMIT_CPU, RLIMIT_CPU, "cpu"},
    {LIMIT_FILE_SIZE, RLIMIT_FSIZE, "file_size"},
    {LIMIT_PROCESSES, RLIMIT_NPROC, "processes"},
    {LIMIT_OPEN_FILES, RLIMIT_NOFILE, "open_files"},
    {LIMIT_MEMORY, RLIMIT_DATA, "memory"},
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
    const uint64_t keeper_and_init = 2;
    struct rlimit own;
    rlim_t least = 0, most = (rlim_t)procfs_thread_count();

    while (exactly && least < most && getrlimit(RLIMIT_NPROC, &own) == 0) {
        const rlim_t middle = least + (most - least) / 2;

        if (can_fork_under(middle + 1, &own))
            most = middle;
        else
            least = middle + 1;
    }
    return most + keeper_and_init;
}

void limits_prepare(struct limits *limits, const struct policy *policy, bool shares_host)
{
    const struct limit_value *memory = &policy->limits[LIMIT_MEMORY];
    const struct limit_value *processes = &policy->limits[LIMIT_PROCESSES];
    const uint64_t init = 1;

    *limits = (struct limits){.values = policy->limits};
    for (size_t kind = 0; kind < LIMIT_KINDS; kind++)
        limits->amounts[kind] = policy->limits[kind].amount;
    limits->amounts[LIMIT_CPU] = (limits->amounts[LIMIT_CPU] + 999) / 1000;
    if (processes->amount != 0)
        limits->amounts[LIMIT_PROCESSES] +=
            shares_host ? threads_outside(was_asked_for(processes)) : init;

    if (memory->amount != 0 || limits->amounts[LIMIT_CPU] != 0 || was_asked_for(processes))
        limits->cgroup =
            cgroup_create(memory->amount, processes->amount != 0 ? processes->amount + init : 0);
    /* In network mode the command can write to the cgroup's files, so both kinds are kept. */
    if (limits->cgroup != NULL && policy->sandbox.mode != MODE_NETWORK)
        limits->amounts[LIMIT_MEMORY] = limits->amounts[LIMIT_PROCESSES] = 0;
}

const char *limits_lack(const struct limits *limits)
{
    if (getuid() != 0 || limits->cgroup != NULL || !was_asked_for(&limits->values[LIMIT_PROCESSES]))
        return NULL;
    return "the processes limit does not hold for root without a delegated cgroup: run postern as "
           "an ordinary user";
}

bool limits_join(const struct limits *limits, struct fault *fault)
{
    return limits->cgroup == NULL || cgroup_join(limits->cgroup, fault);
}

bool limits_apply(const struct limits *limits, struct fault *fault)
{
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        const uint64_t amount = limits->amounts[resources[i].limit];
        struct rlimit limit;

        if (amount == 0)
            continue;
        if (getrlimit((__rlimit_resource_t)resources[i].resource, &limit) < 0)
            return fault_errno(fault, "cannot read the %s limit", resources[i].name);
        if (amount < limit.rlim_max)
            limit.rlim_max = amount;
        limit.rlim_cur = limit.rlim_max;
        if (setrlimit((__rlimit_resource_t)resources[i].resource, &limit) < 0)
            return fault_errno(fault, "cannot set the %s limit", resources[i].name);
    }
    return true;
}

static bool blame(const struct limits *limits, enum limit limit, const char *verb,
                  struct fault *why)
{
    const struct limit_value *value = &limits->values[limit];

    fault_format(why, 0, "the command %s its limit: %s = %s under [limits]", verb, value->key,
                 value->text);
    return true;
}

/* A cgroup also counts the kills that a cap further up, or a full machine, caused. */
static bool blame_memory(const struct limits *limits, struct fault *why)
{
    if (limits->values[LIMIT_MEMORY].amount != 0)
        return blame(limits, LIMIT_MEMORY, "reached", why);
    fault_format(why, 0,
                 "the kernel killed a process for lack of memory, under no limit of postern's");
    return true;
}

/* Under an rlimit, memory is merely refused, and the command fails in a way of its own. */
static bool may_lack_memory(const struct limits *limits, const struct ending *ending)
{
    const int signal = ending->status - STATUS_SIGNAL_BASE;
    const uint64_t amount = limits->amounts[LIMIT_MEMORY];

    return amount != 0 && (ending->resident_bytes >= amount / 2 || signal == SIGABRT ||
                           signal == SIGSEGV || signal == SIGTRAP);
}

/* Nor does anything record a refused fork. A command that gives up leaves its children behind. */
static bool may_lack_processes(const struct limits *limits, const struct ending *ending)
{
    return limits->amounts[LIMIT_PROCESSES] != 0 &&
           ending->processes_left * 2 >= limits->values[LIMIT_PROCESSES].amount;
}

bool limits_explain(const struct limits *limits, const struct ending *ending, struct fault *why)
{
    /* A shell passes a child's fatal signal on in the same form. */
    const int signal = ending->status - STATUS_SIGNAL_BASE;
    const uint64_t cpu_ms = limits->values[LIMIT_CPU].amount;

    if (ending->status == STATUS_OK)
        return false;
    if (limits->cgroup != NULL && cgroup_ran_out_of_memory(limits->cgroup))
        return blame_memory(limits, why);
    /* The limit is held by counting ticks, which can run ahead of the time that is reported. */
    if (cpu_ms != 0 && (signal == SIGKILL || signal == SIGXCPU) && ending->cpu_ms >= cpu_ms / 2)
        return blame(limits, LIMIT_CPU, "reached", why);
    if (limits->amounts[LIMIT_FILE_SIZE] != 0 && signal == SIGXFSZ)
        return blame(limits, LIMIT_FILE_SIZE, "reached", why);
    if (limits->cgroup != NULL && limits->values[LIMIT_PROCESSES].amount != 0 &&
        cgroup_ran_out_of_processes(limits->cgroup))
        return blame(limits, LIMIT_PROCESSES, "reached", why);
    if (may_lack_processes(limits, ending))
        return blame(limits, LIMIT_PROCESSES, "may have reached", why);
    return may_lack_memory(limits, ending) && blame(limits, LIMIT_MEMORY, "may have reached", why);
}

bool limits_need_watching(const struct limits *limits)
{
    return limits->cgroup != NULL && limits->values[LIMIT_CPU].amount != 0;
}

bool limits_out_of_cpu(const struct limits *limits, struct fault *why)
{
    return cgroup_cpu_ms(limits->cgroup) > limits->values[LIMIT_CPU].amount &&
           blame(limits, LIMIT_CPU, "reached", why);
}

void limits_release(struct limits *limits)
{
    cgroup_remove(limits->cgroup);
    limits->cgroup = NULL;
}
