/* A cgroup v2 for one run: it caps the whole tree's memory and processes, and counts its time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define CGROUP_NO_CAP UINT64_MAX

struct cgroup_caps {
    uint64_t memory, swap, processes;
};

/* The folder of the cgroup that a process is in, which the caller frees, or NULL. 0 is this one. */
char *cgroup_of(pid_t process);

/* A run moves out of the caller's cgroup, and must not escape a lower cap that was set there. */
void cgroup_keep_own_caps(struct cgroup_caps *caps);

/* Returns its folder, or NULL where no cgroup with both controllers is delegated. */
char *cgroup_create(const struct cgroup_caps *caps);

bool cgroup_add(const char *folder, pid_t process);

/* Whether its memory and its processes are capped at least as tightly. */
bool cgroup_has_caps(const char *folder, const struct cgroup_caps *caps);

uint64_t cgroup_cpu_ms(const char *folder);
bool cgroup_ran_out_of_memory(const char *folder);
bool cgroup_ran_out_of_processes(const char *folder);

/* Also frees `folder`, which may be NULL. */
void cgroup_remove(char *folder);
