/* Finds how a tree differs from its inventory. Only files whose stamps have changed are read. */
#pragma once

#include "launcher/workspace/changes/inventory.h"
#include "policy/base/buffer.h"
#include "policy/base/fault.h"
#include "policy/base/list.h"

#define AUTO_CHANGES __attribute__((cleanup(changes_free)))

enum change_state {
    CHANGE_PENDING,
    CHANGE_DONE,     /* the workspace has it already, or it is nothing to carry over */
    CHANGE_CONFLICT, /* the workspace has neither side of it */
    CHANGE_BARRED,   /* postern never writes it */
};

/* There can be one for each file of a large tree, so it is kept small. */
struct change {
    char *path;
    struct stamp workspace;      /* before a draft's change, or after a run's */
    struct stamp copy;           /* in the draft, when it was compared */
    uint16_t old_mode, new_mode; /* 0 for nothing */
    uint16_t ignored;            /* if git ignores it, the length of the path that makes it so */
    uint8_t part;                /* an enum git_part */
    uint8_t rule;                /* an enum path_rule */
    uint8_t state;               /* an enum change_state */
    bool is_uncopied : 1;        /* one side was hidden or could not be read */
    bool is_users_own : 1;       /* the workspace's file was not what git had */
    bool is_named : 1;           /* on the command line, as all are if none is */
    bool is_chosen : 1;          /* to be applied now */
};

/* In the order of path_compare. Zero is empty. */
struct changes {
    struct change *at;
    size_t count, capacity;
};

struct comparison {
    int folder; /* holds the inventory */
    const char *inventory;
    int tree;
    int old;       /* has the inventory's content, or some of it */
    int workspace; /* for a draft, where the rest is; -1 if `tree` is the workspace itself */
    bool unlocks;  /* gives the owner back the right to read what the command has locked */
};

bool compare_tree(const struct comparison *comparison, struct changes *changes,
                  struct fault *fault);

/* Adds a copy of `change`, with a copy of `path`. */
bool changes_add(struct changes *changes, struct change change, const char *path);
struct change *changes_find(const struct changes *changes, const char *path);
void changes_free(struct changes *changes);

/* Adds the path of each repository whose refs or LFS objects have changed. See git_part_of. */
void changes_list_repositories(const struct changes *changes, int tree, int other_tree,
                               struct list *repositories);

/* Whether it is about a file or link, on either side. */
bool change_has_content(const struct change *change);

/* Whether it is worth a line of its own: a folder that holds other changes is not. */
bool change_is_shown(const struct changes *changes, const struct change *change);

/* Appends "2 added, 1 deleted", leaving out each count of 0. */
void changes_describe_counts(size_t added, size_t modified, size_t deleted, struct buffer *text);

/* "added", "deleted" or "modified". */
const char *change_verb(const struct change *change);
