/* Reads and writes the files that postern keeps: whole, bounded and atomically. */
#pragma once

#include <sys/types.h>

#include "policy/base/buffer.h"
#include "policy/base/fault.h"

/* For a local descriptor that starts as -1 or open. */
#define AUTO_CLOSE __attribute__((cleanup(storage_close)))

/* Closes `*fd` unless it is negative, and sets it to -1. Keeps errno. */
void storage_close(int *fd);

/* Closes every descriptor but the standard streams and `kept`, in which -1 is ignored. */
void storage_close_others(const int *kept, size_t count);

/* Moves a descriptor out of its owner. */
int storage_take(int *fd);

/* Appends what is left to read. False with errno set: EFBIG past `most` bytes. */
bool storage_read_fd(int fd, size_t most, struct buffer *out);

/* Appends a regular file of at most `most` bytes. On failure errno is ENOENT for a missing one. */
bool storage_read(const char *path, size_t most, struct buffer *out, struct fault *fault);

/* Writes everything to a blocking descriptor. False with errno set. */
bool storage_write_fd(int fd, struct slice bytes);

/*
 * Replaces a file so that readers see the old content or the new. A symbolic link is followed. An
 * existing file keeps its permissions; a new one gets `mode`.
 */
bool storage_replace(const char *path, struct slice content, mode_t mode, struct fault *fault);

/* The same for a place that a sandbox may have written: a symbolic link is refused. */
bool storage_replace_nofollow(const char *path, struct slice content, mode_t mode,
                              struct fault *fault);

/* Makes a folder and its missing parents, for the user alone. */
bool storage_make_folder(const char *path, struct fault *fault);
