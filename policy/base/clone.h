/* The calls for copying and placing files that differ by system. Each fails with errno set. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Fills an empty file with another's content. Shares blocks where it can, and keeps holes. */
bool clone_content(int from, const struct stat *status, int to);

/*
 * Makes a file that shares the blocks of `from`, on a system that does so only as it makes one. The
 * file has the times of `from`. Returns a descriptor, or -1: then use clone_content.
 */
int clone_by_name(int from, const struct stat *status, int folder, const char *name, mode_t mode);

/* Whether a file in `folder` can share the blocks of `from`. It tries, under this name. */
#define CLONE_PROBE "probe"
bool clone_shares_blocks(int from, int folder);

/* Renames within a folder, unless `to` exists. */
bool clone_rename_new(int folder, const char *from, const char *to);

/* Waits until all that was written to the file system of `fd` is on disk. */
bool clone_flush(int fd);

/* The clock that the kernel stamps files with, which is coarser than the real one. */
long long clone_file_clock_ns(void);
