/* What /proc tells of processes and their descriptors. A `process` of 0 is the caller. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "policy/base/buffer.h"

enum {
    PROCFS_NAME_SIZE = 64
};

/* The names of /proc/PID/`entry` and of /proc/PID/fd/`fd`. Both return `out`. */
const char *procfs_name(pid_t process, const char *entry, char out[PROCFS_NAME_SIZE]);
const char *procfs_descriptor(pid_t process, int fd, char out[PROCFS_NAME_SIZE]);

/* Reads the link at such a name. False with errno set. */
bool procfs_read_link(const char *link, char path[PATH_MAX]);

/* Appends the text of /proc/PID/fdinfo/`fd`, all of which is about one open file. */
bool procfs_describe(pid_t process, int fd, struct buffer *text);

/* Finds the first line that starts with `label`, and gives the rest of it. */
bool procfs_field(struct slice text, const char *label, struct slice *value);

/* The number in such a line, or -1. */
long long procfs_number(const struct buffer *text, const char *label);

/* Both are -1 if there is no such thread. */
pid_t procfs_parent(pid_t thread);
pid_t procfs_process_of(pid_t thread);

bool procfs_descends(pid_t process, pid_t ancestor);

/* The inode of the socket at that descriptor, or 0 if there is none. */
uint64_t procfs_socket_inode(pid_t process, int fd);

/* The name that a process gives itself, with no folder and no arguments. Empty if it is gone. */
void procfs_program(pid_t process, char *name, size_t size);

/* Of the whole system, or 0. */
uint64_t procfs_thread_count(void);

/* The id that was last given to a process or a thread, or 0. */
pid_t procfs_newest_process(void);

typedef void procfs_visitor(void *context, int number);

/* Both are false if there is nothing that can be listed. */
bool procfs_each_process(procfs_visitor *visit, void *context);
bool procfs_each_descriptor(pid_t process, procfs_visitor *visit, void *context);

/* Visits parents before their children, for as long as `visit` returns true. */
void procfs_each_descendant(pid_t ancestor, bool (*visit)(void *context, pid_t process),
                            void *context);
