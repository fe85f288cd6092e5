/* Asks about this process, and changes it, where systems differ. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The real path of the running program. False with errno set. */
bool self_program(char path[PATH_MAX]);

/* Keeps memory out of core dumps and, on Linux, from other processes. False with errno set. */
bool self_hide_memory(bool hidden);

/* Allows as many descriptors as the system does. Returns the limit that is now in force. */
uint64_t self_raise_descriptor_limit(void);

/* Has the allocator keep some freed memory for the next use. */
void self_keep_heap(void);

/* The process at the other end of a Unix socket, or 0 if it cannot be told. */
pid_t self_peer(int socket);
