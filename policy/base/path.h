/* Absolute paths: how they nest, where their links lead, and how they are shown. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "policy/base/buffer.h"
#include "policy/base/list.h"
#include "policy/base/naming.h"

#define AUTO_ROUTE __attribute__((cleanup(path_route_free)))

enum {
    PATH_DIGEST_WORDS = 4
};

/* Where a path leads. Zero it, or set only the two members that filter links. */
struct route {
    char real[PATH_MAX]; /* has no link, "." or ".." in it */
    mode_t type;         /* the S_IFMT bits of what is there, or 0 if nothing is */
    bool refused;        /* a folder on the way could not be searched */
    struct list links;   /* the real path of each link that was followed */
    bool (*may_follow)(const void *context, const char *link);
    const void *context;
};

/*
 * Follows `path` from `base`, which is real and is not used if `path` is absolute. What cannot be
 * looked at counts as missing. False with errno set for a loop or a path that is too long.
 */
bool path_resolve(const char *base, const char *path, struct route *route);
void path_route_free(struct route *route);

bool path_is_absolute(const char *path);

/* Whether `path` is `folder` or lies beneath it; and the latter alone. */
bool path_within(const char *path, const char *folder);
bool path_beneath(const char *path, const char *folder);

bool path_within_any(const char *path, const struct list *folders);

/* What follows `folder` and its slash in a path that is within it. */
const char *path_after(const char *path, const char *folder);
const char *path_name(const char *path);

/* False with errno set if the result does not fit. */
bool path_join(char out[PATH_MAX], const char *folder, const char *name);

/* Cuts off the last name. False, with nothing cut, for "/". */
bool path_up(char *path);

/* Adds the path of each name in a folder. One that cannot be read has none. */
void path_list_children(const char *path, struct list *children);

/* The same, for the symbolic links alone. */
void path_list_links(const char *path, struct list *links);

bool path_has_wildcards(const char *path);

/* Adds the paths that match a pattern. `flags` are those of glob(3). */
void path_list_matches(const char *pattern, int flags, struct list *matches);

/* Whether this is a folder of the user's own that the user may not list or search. */
bool path_is_locked(const struct stat *status);

/* As strcmp, in an order that puts what a folder holds right after that folder. */
int path_compare(const char *left, const char *right);

/* Appends a path with ~ for `home`, safe for a terminal. */
void path_show(struct buffer *text, const char *path, const char *home);

/* The SHA-256 of `text`, so that no sandbox can choose a name that passes for another. */
bool path_digest(struct slice text, uint64_t digest[PATH_DIGEST_WORDS]);
