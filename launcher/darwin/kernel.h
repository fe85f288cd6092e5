/*
 * Every call of this back end that only macOS has. The rest is POSIX, so the tests build it on
 * Linux too, with tests/seatbelt/stand_in_linux.c in the place of kernel_darwin.c.
 */
#pragma once

#include <sys/types.h>

#include "logs/record.h"
#include "policy/base/fault.h"
#include "policy/base/list.h"
#include "policy/net/endpoints.h"

/* Seatbelt. */

/* Confines the caller and all that it starts, for good. `parameters` ends with NULL. */
bool kernel_confine(const char *profile, char *const *parameters, struct fault *fault);

/* Whether a process's profile lets it look a Mach name up. True if it has none; false if gone. */
bool kernel_may_look_up(pid_t process, const char *name);

/* Whether the caller's profile lets it have launchd start a program. */
bool kernel_may_create_jobs(void);

/* For the probe. Each tries one thing, and is false with errno set. */
bool kernel_look_up(const char *name);
bool kernel_clone_file(const char *from, const char *to);
bool kernel_read_environment(pid_t process);

/* Processes. */

/* Zero is empty. The caller frees `at`. */
struct kernel_processes {
    pid_t *at;
    size_t count, capacity;
};

/* Replaces the list with all of the user's processes. */
bool kernel_list_processes(struct kernel_processes *processes);

/* What RLIMIT_NPROC counts now. */
uint64_t kernel_count_processes(void);

struct kernel_usage {
    uint64_t cpu_ms; /* with the children that it has waited for */
    uint64_t memory_bytes;
};

bool kernel_read_usage(pid_t process, struct kernel_usage *usage);

/* Empty if the process is gone. The process chose it, so it may hold any byte. */
void kernel_process_name(pid_t process, char name[RECORD_NAME_SIZE]);

/* `ends` has the process's own end as `from`. */
typedef void kernel_socket_visitor(void *context, const struct socket_ends *ends, bool listens);

/* Visits each TCP socket of a process. */
void kernel_each_socket(pid_t process, kernel_socket_visitor *visit, void *context);

/* The machine. */

/* Adds the real paths of the folders that macOS gives a user for temporary files and caches. */
void kernel_user_folders(struct list *folders);

/* The system's name and version, and the processor's. */
void kernel_describe(struct fault *text);
