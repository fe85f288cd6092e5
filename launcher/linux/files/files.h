/*
 * Applies a view on Linux, and decides nothing. With namespaces the steps are files_prepare, then
 * in init files_build_root, files_enter_folder, files_grant and the watcher. The fallback takes the
 * same steps without files_build_root.
 */
#pragma once

#include "policy/files/view.h"

struct files;

/* Everything that it points to outlives the files. */
struct files_request {
    const struct view *view;
    bool fallback;
    const char *nameserver;       /* the stub's address; NULL keeps the host's resolver files */
    struct slice authority;       /* a PEM certificate to trust inside; may be empty */
    const struct list *variables; /* set last, over the filtered environment; may be NULL */
    struct list *notices;         /* for the user, from files_prepare */
};

/* What is granted on a file, or on a folder and all beneath it. */
enum files_right {
    FILES_LIST,    /* list folders */
    FILES_READ,    /* that, read and execute */
    FILES_DEVICE,  /* read, write and ioctl, but make and remove nothing */
    FILES_WRITE,   /* everything but reaching outside sockets */
    FILES_CONNECT, /* reach this one outside socket */
};

/* `fd` is an O_PATH descriptor that stays the caller's. False with errno set stops the walk. */
typedef bool files_granter(void *context, int fd, bool is_folder, enum files_right right);

/* Whether it is a mount that git would expect to be able to remove, as it could outside. */
static inline bool files_stands_in(const struct entry *entry)
{
    return entry->access == ACCESS_REPLACE_WRITABLE ||
           (entry->reason == REASON_GIT_WORKTREES &&
            entry->above->access == ACCESS_REPLACE_WRITABLE);
}

/* In the supervisor, before the fork. */
struct files *files_prepare(const struct files_request *request, struct fault *fault);

/*
 * In init, which has new user, mount and PID namespaces, its ids mapped and all capabilities:
 * builds the root and moves into it. Afterwards /dev/ptmx opens a terminal of the sandbox's own.
 */
bool files_build_root(struct files *files, struct fault *fault);

/* After that: whether the sandbox has a /proc of its own, or sees the host's, read-only. */
bool files_has_own_proc(const struct files *files);

/* Changes to the caller's folder, or to the workspace or home if that one is not to be seen. */
bool files_enter_folder(const struct files *files, struct fault *fault);

/* Calls `granter` for each Landlock rule, with paths as the calling process sees them. */
bool files_grant(const struct files *files, files_granter *granter, void *context,
                 struct fault *fault);

/* The command's whole environment, with HOME, PATH, TMPDIR, INSIDE_VARIABLE and the CA's. */
const struct list *files_environment(const struct files *files);

/* Where to bind the listener that INSIDE_VARIABLE names: in init, once the root is built. */
const char *files_socket_path(const struct files *files);

/* Removes the fallback's temporary folder. For a process that outlives a killed supervisor. */
void files_discard(const struct files *files);

/* Discards too. */
void files_free(struct files *files);
