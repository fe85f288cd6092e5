/* What the files of this folder share. */
#pragma once

#include "launcher/backend/setup.h"
#include "launcher/linux/files/files.h"
#include "policy/base/storage.h"

struct files {
    struct files_request request;
    const struct view *view;
    struct setup setup;
    bool as_root;

    /*
     * Only in init. A path beneath an entry is opened from that entry's descriptor, since the
     * command, or another sandbox with the same private home, can rename the folders above it.
     */
    int *folders; /* one for each entry; -1 if none was kept */
    int own;      /* postern's own folder */
    int pins;     /* see guards.c */
    bool own_proc;
};

static inline int *files_folder(const struct files *files, const struct entry *entry)
{
    return &files->folders[entry - files->view->entries];
}

/* contents.c: what a sandbox has of its own. `root` is its root, and `own` postern's folder. */
bool contents_masks(int own);
bool contents_devices(int devices);
bool contents_terminals(int devices);
bool contents_system(const struct files *files, int root, struct fault *fault);

/* Covers `path`, or the link there, with `name` in `own`. What the host lacks cannot be given. */
bool contents_cover(int root, int own, const char *path, const char *name);

/* ssh_config.c: covers the files that ssh's configuration includes with copies that are ours. */
bool ssh_config_adopt(const struct files *files, int root, struct fault *fault);

/* guards.c. All of these fail with errno set. */

/* The next entry above that has a descriptor, with the host's files between the two; or NULL. */
const struct entry *guards_base(const struct files *files, const struct entry *entry);

/* Opens the place of an entry, from `base`. */
int guards_open(const struct files *files, const struct entry *base, const struct entry *entry);

/* Makes a file or folder to mount on, for one entry, where only init can reach it. */
int guards_make_place(struct files *files, const struct entry *entry, bool folder);

/* Keeps the source of an entry that replaces the host's file, for guards_apply to mount. */
bool guards_keep_source(struct files *files, const struct entry *entry);

/* Mounts a guard. With `unless_there`, a mount that is in place is left alone. */
bool guards_apply(const struct files *files, const struct entry *base, const struct entry *guard,
                  bool unless_there);

/*
 * Attaches the copy of a writable entry in which its guards' parents are pinned; and covers those.
 * `copy` is from mount_clone. Before Linux 6.15 a tree cannot be cloned again until it is attached.
 */
bool guards_start_pins(struct files *files, const struct entry *writable, int copy);
bool guards_cover_pins(const struct files *files);

/* Keeps the folders between an entry and the writable one above it from being renamed. */
bool guards_pin_parents(const struct files *files, const struct entry *entry);
