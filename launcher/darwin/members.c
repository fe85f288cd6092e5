#include "launcher/darwin/members.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "policy/base/clock.h"

enum {
    RANDOM_BYTES = 16,
    QUIET_PASSES = 2,
    DYING_PAUSE_US = 1000,
};

bool members_add_random(struct buffer *text)
{
    unsigned char bytes[RANDOM_BYTES];

    if (getentropy(bytes, sizeof(bytes)) != 0)
        return false;
    for (size_t i = 0; i < sizeof(bytes); i++)
        buffer_printf(text, "%02x", bytes[i]);
    return !text->failed;
}

bool members_choose_names(struct members *members, struct fault *fault)
{
    AUTO_BUFFER struct buffer id = {0};

    if (!members_add_random(&id))
        return fault_errno(fault, "cannot name the sandbox");
    (void)snprintf(members->allowed, sizeof(members->allowed), "postern.%s.inside", id.at);
    (void)snprintf(members->denied, sizeof(members->denied), "postern.%s.outside", id.at);
    return true;
}

/* In the other order, a stranger that entered a sandbox between the two questions would match. */
bool members_has(const struct members *members, pid_t process)
{
    return process > 1 && !kernel_may_look_up(process, members->denied) &&
           kernel_may_look_up(process, members->allowed);
}

bool members_list(const struct members *members, struct kernel_processes *processes)
{
    size_t kept = 0;

    if (!kernel_list_processes(processes))
        return false;
    for (size_t i = 0; i < processes->count; i++)
        if (members_has(members, processes->at[i]))
            processes->at[kept++] = processes->at[i];
    processes->count = kept;
    return true;
}

void members_signal(const struct members *members, int number)
{
    struct kernel_processes inside = {0};

    if (members_list(members, &inside))
        for (size_t i = 0; i < inside.count; i++)
            (void)kill(inside.at[i], number);
    free(inside.at);
}

bool members_usage(const struct members *members, struct kernel_usage *usage)
{
    struct kernel_processes inside = {0};
    const bool is_listed = members_list(members, &inside);
    struct kernel_usage one;

    *usage = (struct kernel_usage){0};
    for (size_t i = 0; is_listed && i < inside.count; i++) {
        if (!kernel_read_usage(inside.at[i], &one))
            continue;
        usage->cpu_ms += one.cpu_ms;
        usage->memory_bytes += one.memory_bytes;
    }
    free(inside.at);
    return is_listed;
}

/* Newest first, and with the process group, to outrun a process that keeps forking. */
static uint64_t kill_members(const struct members *members, const struct kernel_processes *all)
{
    uint64_t count = 0;

    for (size_t i = all->count; i-- > 0;) {
        if (!members_has(members, all->at[i]))
            continue;
        const pid_t group = getpgid(all->at[i]);
        if (group > 1 && group != getpgrp())
            (void)kill(-group, SIGKILL);
        (void)kill(all->at[i], SIGKILL);
        count++;
    }
    return count;
}

static int compare_ids(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

static bool list_in_order(struct kernel_processes *all)
{
    if (!kernel_list_processes(all))
        return false;
    qsort(all->at, all->count, sizeof(*all->at), compare_ids);
    return true;
}

/* Whether a process is new, and does not show at once that it is a stranger. */
static bool has_new(const struct members *members, const struct kernel_processes *before,
                    const struct kernel_processes *after)
{
    for (size_t i = 0; i < after->count; i++)
        if (bsearch(&after->at[i], before->at, before->count, sizeof(pid_t), compare_ids) == NULL &&
            !kernel_may_look_up(after->at[i], members->denied))
            return true;
    return false;
}

/* A kill of a group takes several at once, so they are counted before any. */
static uint64_t count_members(const struct members *members)
{
    struct kernel_processes inside = {0};
    const size_t count = members_list(members, &inside) ? inside.count : 0;

    free(inside.at);
    return count;
}

/*
 * A pass that finds no member proves nothing by itself: one may have forked and ended before it was
 * asked about. Its child is then new in the next list. So a pass is quiet only if that list has no
 * new process. It takes two, since a process that is still being forked gives no answers.
 */
bool members_end(const struct members *members, uint64_t *count)
{
    const int64_t deadline = clock_now_ms() + clock_limit("SWEEP", MEMBERS_PATIENCE_S * 1000L);
    struct kernel_processes lists[2] = {{0}};
    bool is_listed = list_in_order(&lists[0]);
    size_t quiet = 0;

    *count = count_members(members);
    for (size_t pass = 0; is_listed && quiet < QUIET_PASSES; pass++) {
        const struct kernel_processes *before = &lists[pass % 2];
        struct kernel_processes *after = &lists[(pass + 1) % 2];
        const bool found = kill_members(members, before) > 0;

        if (clock_now_ms() >= deadline)
            break;
        if (found)
            (void)usleep(DYING_PAUSE_US);
        is_listed = list_in_order(after);
        quiet = is_listed && !found && !has_new(members, before, after) ? quiet + 1 : 0;
    }
    free(lists[0].at);
    free(lists[1].at);
    return quiet == QUIET_PASSES;
}
