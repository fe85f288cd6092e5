/*
 * Reads a repository's refs from its files. git is not asked, because it would obey the config and
 * follow the links that a command has left there.
 */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/list.h"

#define AUTO_REFS __attribute__((cleanup(refs_free)))

#define REFS_BRANCHES "refs/heads/"
#define REFS_PARKED "refs/postern/"

enum {
    REF_ID_MAX = 64, /* hex digits */
    REF_NAME_MAX = 1000,
};

/* Zero it. */
struct refs {
    struct list lines; /* "NAME ID", sorted. Older entries of the stash are "refs/stash-N ID". */
    char branch[REF_NAME_MAX + 1]; /* the one that HEAD names; empty if it is detached */
    char head[REF_ID_MAX + 1];     /* empty on a branch with no commit */
    bool exists;
    bool has_links; /* among the refs or their logs, which git would write through */
};

/*
 * `folder` has HEAD and `common` the rest; they differ in a linked worktree, and may be -1. What
 * git would take for broken is left out. False with errno set: ENOTSUP for the reftable format.
 */
bool refs_read(int folder, int common, struct refs *refs);

/* The same for the repository at `path` in a tree. */
bool refs_read_at(int tree, const char *path, struct refs *refs);

/* Its id, or "". */
const char *refs_find(const struct refs *refs, const char *name);

/* Whether a ref has this name, or one that cannot exist beside it, as a/b beside a. */
bool refs_clash(const struct refs *refs, const char *name);

/*
 * Adds three items for each ref that differs: its name, old id and new id, with "" for none.
 * Remote-tracking refs are left out. HEAD comes last, with a branch's name in place of an id.
 */
void refs_list_moves(const struct refs *before, const struct refs *after, struct list *moves);

/* A name without "refs/heads/", or the start of an id. */
struct slice refs_short(const char *name_or_id);

void refs_free(struct refs *refs);
