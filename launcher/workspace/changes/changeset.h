/*
 * Where drafts and undoable runs are kept: STATE/changes/WORKSPACE/NAME, called a changeset.
 *
 *   tree/      the command's side: a draft's copy, or what a run left at the paths that it changed
 *   base/      what those paths held before
 *   inventory  a draft's paths, with their stamps in the workspace and in tree/
 *   changes    a finished run's changed paths
 *   running    locked by each run that uses it, and touched when one starts or ends
 *   made       its time is the changeset's age
 *
 * A lock on the folder itself is held by whoever makes, applies or removes it.
 */
#pragma once

#include <limits.h>
#include <time.h>

#include "policy/base/buffer.h"
#include "policy/base/fault.h"
#include "policy/config/policy.h"

#define AUTO_CHANGESET __attribute__((cleanup(changeset_close)))
#define AUTO_SCRATCH __attribute__((cleanup(scratch_remove)))

#define CHANGESET_GROUPS "changes"
#define CHANGESET_INVENTORY "inventory"
#define CHANGESET_INCLUDED "included" /* a partial draft's paths, as a list */
/* In a group, since it outlasts the partial draft: the paths marked in git's index, as a list. */
#define CHANGESET_HELD ".held"
#define CHANGESET_DEFAULT "default"
#define CHANGESET_PARTIAL "guarded" /* the private copies of guarded files */
#define CHANGESET_RUN "run-"        /* and a number */

enum {
    CHANGESET_NAME_MAX = 64
};

struct changeset {
    char name[CHANGESET_NAME_MAX + 1];
    char path[PATH_MAX];
    uint64_t run; /* its number; 0 for a draft */
    int group;    /* the folder of all of this workspace's */
    int folder, tree, base, running;
};

#define CHANGESET_CLOSED \
    ((struct changeset){.group = -1, .folder = -1, .tree = -1, .base = -1, .running = -1})

enum changeset_access {
    CHANGESET_READ,
    CHANGESET_TRY_LOCK, /* fails at once where the next would wait */
    CHANGESET_LOCK,
    CHANGESET_MAKE, /* locks it too */
};

/* The folder of a workspace's changesets, which need not exist. */
bool changeset_find_group(const struct places *places, char group[PATH_MAX], struct fault *fault);

/* Makes that folder, and notes in it which workspace it is for. */
bool changeset_make_group(const char *group, const char *workspace, struct fault *fault);
bool changeset_read_workspace(const char *group, struct buffer *workspace);

/* Adds the names in a group: drafts by name, then runs by number. */
void changeset_list(const char *group, struct list *names);

enum changeset_choice {
    CHOOSE_DRAFT,  /* the only one, or else CHANGESET_DEFAULT */
    CHOOSE_RUN,    /* the last */
    CHOOSE_EITHER, /* whichever kind was used last */
};

/* Appends the name of the one that a command means when it is given none. */
bool changeset_choose(const char *group, enum changeset_choice choice, struct buffer *name,
                      struct fault *fault);

/* The number in the name of a run, or 0. */
uint64_t changeset_run_number(const char *name);

/* Whether a user may give a new draft this name. */
bool changeset_check_name(const char *name, struct fault *fault);

/* On failure errno is ENOENT if there is no such changeset. */
bool changeset_open(struct changeset *set, const char *group, const char *name,
                    enum changeset_access access, struct fault *fault);

/* Makes and locks one for a new run. */
bool changeset_make_run(struct changeset *set, const char *group, struct fault *fault);

/* Marks it as running, until it is closed or stopped, and gives up the lock. */
bool changeset_start(struct changeset *set, struct fault *fault);

/* Takes the lock again, and takes back this process's mark. */
bool changeset_stop(struct changeset *set, struct fault *fault);

/* For a run's own changeset: takes the lock unless another has it, and gives it up. */
bool changeset_try_lock(const struct changeset *set);
void changeset_unlock(const struct changeset *set);

/* A file of strings that each end in NUL. One that is missing has none. Both set errno. */
bool changeset_read_list(int folder, const char *name, struct list *list);
bool changeset_write_list(int folder, const char *name, const struct list *list);

bool changeset_is_running(const struct changeset *set);
bool changeset_has(const struct changeset *set, const char *name);

/* When it was made, or last renewed. */
struct timespec changeset_birth(const struct changeset *set);
void changeset_renew(const struct changeset *set);

/* The caller has the lock. It vanishes at once, even if clearing it away is cut short. */
bool changeset_remove(struct changeset *set, struct fault *fault);

/* Clears away what killed processes have left in a group. */
void changeset_sweep(const char *group);

void changeset_close(struct changeset *set);

/* A temporary folder beside a changeset. Start it as {.folder = -1}. */
struct scratch {
    char path[PATH_MAX];
    int folder;
};

bool scratch_make(struct scratch *scratch, const struct changeset *set, struct fault *fault);
void scratch_remove(struct scratch *scratch);
