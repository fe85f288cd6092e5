#include "launcher/backend/rlimits.h"

#include <signal.h>

/* RLIMIT_AS would stop Node and Java, which reserve far more than they use. */
static const struct {
    enum limit limit;
    unsigned char resource; /* fits the parameter in every C library, signed or not */
    const char *name;
} resources[] = {
    {LIMIT_CPU, RLIMIT_CPU, "cpu"},
    {LIMIT_FILE_SIZE, RLIMIT_FSIZE, "file_size"},
    {LIMIT_PROCESSES, RLIMIT_NPROC, "processes"},
    {LIMIT_OPEN_FILES, RLIMIT_NOFILE, "open_files"},
    {LIMIT_MEMORY, RLIMIT_DATA, "memory"},
};

void rlimits_choose(const struct limit_value values[LIMIT_KINDS], uint64_t amounts[LIMIT_KINDS])
{
    for (size_t kind = 0; kind < LIMIT_KINDS; kind++)
        amounts[kind] = values[kind].amount;
    amounts[LIMIT_CPU] = (amounts[LIMIT_CPU] + 999) / 1000;
}

bool rlimits_apply(const uint64_t amounts[LIMIT_KINDS], struct fault *fault)
{
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        const uint64_t amount = amounts[resources[i].limit];
        struct rlimit limit;

        if (amount == 0)
            continue;
        if (getrlimit(resources[i].resource, &limit) < 0)
            return fault_errno(fault, "cannot read the %s limit", resources[i].name);
        if (amount < limit.rlim_max)
            limit.rlim_max = amount;
        limit.rlim_cur = limit.rlim_max;
        if (setrlimit(resources[i].resource, &limit) < 0)
            return fault_errno(fault, "cannot set the %s limit", resources[i].name);
    }
    return true;
}

static uint64_t milliseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_usec / 1000;
}

uint64_t rlimits_cpu_ms(const struct rusage *usage)
{
    return milliseconds(usage->ru_utime) + milliseconds(usage->ru_stime);
}

bool rlimits_blame(const struct limit_value *value, const char *verb, struct fault *why)
{
    fault_format(why, 0, "the command %s its limit: %s = %s under [limits]", verb, value->key,
                 value->text);
    return true;
}

bool rlimits_explain(const struct limit_value values[LIMIT_KINDS], const struct ending *ending,
                     struct fault *why)
{
    /* A shell passes a child's fatal signal on in the same form. */
    const int signal = ending->status - STATUS_SIGNAL_BASE;
    const uint64_t cpu_ms = values[LIMIT_CPU].amount;

    /* The limit is held by counting ticks, which can run ahead of the time that is reported. */
    if (cpu_ms != 0 && (signal == SIGKILL || signal == SIGXCPU) && ending->cpu_ms >= cpu_ms / 2)
        return rlimits_blame(&values[LIMIT_CPU], "reached", why);
    return values[LIMIT_FILE_SIZE].amount != 0 && signal == SIGXFSZ &&
           rlimits_blame(&values[LIMIT_FILE_SIZE], "reached", why);
}

bool rlimits_may_lack_processes(const struct limit_value values[LIMIT_KINDS],
                                const struct ending *ending)
{
    const uint64_t most = values[LIMIT_PROCESSES].amount;

    return most != 0 && ending->processes_left * 2 >= most;
}
