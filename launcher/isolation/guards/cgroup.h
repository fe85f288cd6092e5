/* A cgroup v2 for one run: it caps the whole tree's memory and processes, and counts its time. */
#pragma once

#include <stdint.h>

#include "policy/text/fault.h"

/* Returns its folder, or NULL where no cgroup with both controllers is delegated. 0 is no cap. */
char *cgroup_create(uint64_t memory, uint64_t processes);

bool cgroup_join(const char *folder, struct fault *fault);
uint64_t cgroup_cpu_ms(const char *folder);
bool cgroup_ran_out_of_memory(const char *folder);
bool cgroup_ran_out_of_processes(const char *folder);

/* Also frees `folder`, which may be NULL. */
void cgroup_remove(char *folder);
