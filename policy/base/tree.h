/* Works in folders that a sandbox can change at any moment, and so follows no link. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "policy/base/slice.h"

/* All of these fail with errno set. Paths start at `base`, even if they begin with a slash. */

/*
 * A descriptor only for fstat, and as the base of other paths. Linux opens any kind of file, and a
 * link at the end of the path itself. Other systems open only folders and readable regular files.
 */
int tree_open(int base, const char *path);

/* As tree_open, for an absolute path as this process sees it. */
int tree_open_host(const char *path);

/* Examines any kind of file, and a link itself. With AT_FDCWD it takes an absolute path. */
bool tree_stat(int base, const char *path, struct stat *status);

/* As fchmod, for a descriptor from tree_open. */
bool tree_set_mode(int fd, mode_t mode);

/* For reading, through no link at all. An absolute path is taken as this process sees it. */
int tree_open_file(int base, const char *path);

/*
 * As tree_open, after making a folder or an empty file there if there is none. This and the next
 * two make the folders above `path`, and move aside what is in their way.
 */
int tree_make(int base, const char *path, bool folder);

/* Makes a link, in place of another link, an empty file or an empty folder. */
bool tree_link(int base, const char *path, const char *target);

/* Replaces a file with a new one. */
bool tree_write(int base, const char *path, struct slice content, mode_t mode);

/* Removes a link, an empty file or an empty folder, and nothing else. */
bool tree_remove_empty(int folder, const char *name);

/* Gives a folder's owner back the permissions that a sandbox may have taken. */
void tree_unlock(int folder);

/* Renames `name` to NAME.aside, or to NAME.aside-N where that is taken, and fills in which. */
bool tree_move_aside(int folder, const char *name, char aside[NAME_MAX + 1]);

/* Removes `name` and all beneath it, read-only folders too, adding the bytes freed to `*size`. */
bool tree_remove(int folder, const char *name, uint64_t *size);

/* False for network and FUSE file systems, which may report a stale change time. */
bool tree_keeps_change_times(int fd);
