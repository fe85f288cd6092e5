/*
 * The files of one run: a plan, carried out. With namespaces the steps are site_prepare, then in
 * init site_build_root, site_enter_folder and site_grant, then outside site_watch and site_free.
 * The fallback takes the same steps without site_build_root.
 */
#pragma once

#include "policy/files/plan.h"

struct event_base;
struct site;

/* Everything that it points to outlives the site. */
struct site_request {
    const struct plan *plan;
    bool fallback;
    const char *nameserver;       /* the stub's address; NULL keeps the host's resolver files */
    struct slice authority;       /* a PEM certificate to trust inside; may be empty */
    const struct list *variables; /* set last, over the filtered environment; may be NULL */
    void *context;
    void (*on_notice)(void *context, const char *text); /* called in the supervisor only */
};

/* What is granted on a file, or on a folder and all beneath it. */
enum site_right {
    SITE_LIST,    /* list folders */
    SITE_READ,    /* that, read and execute */
    SITE_DEVICE,  /* read, write and ioctl, but make and remove nothing */
    SITE_WRITE,   /* everything but reaching outside sockets */
    SITE_CONNECT, /* reach this one outside socket */
};

/* `fd` is an O_PATH descriptor that stays the caller's. False with errno set stops the walk. */
typedef bool site_granter(void *context, int fd, bool is_folder, enum site_right right);

/* In the supervisor, before the fork: makes postern's folders and the private ones. */
struct site *site_prepare(const struct site_request *request, struct fault *fault);

/*
 * In init, which has new user, mount and PID namespaces, its ids mapped and all capabilities:
 * builds the root and moves into it. Afterwards /dev/ptmx opens a terminal of the sandbox's own. It
 * uses and closes site_descriptor, which must still be open.
 */
bool site_build_root(struct site *site, struct fault *fault);
int site_descriptor(const struct site *site);

/* Changes to the caller's folder, or to the workspace or home if that one is not to be seen. */
bool site_enter_folder(const struct site *site, struct fault *fault);

/* Calls `granter` for each Landlock rule, in the view of the calling process. */
bool site_grant(const struct site *site, site_granter *granter, void *context, struct fault *fault);

/* The command's whole environment, with HOME, PATH, TMPDIR, INSIDE_VARIABLE and the CA's. */
char *const *site_environment(const struct site *site);

/* Where to bind the listener that INSIDE_VARIABLE names: in init, once the root is built. */
const char *site_socket_path(const struct site *site);

/* For the fallback's broker: whether the sandbox may write at `path`, which has no links in it. */
bool site_may_write(const struct site *site, const char *path);

/*
 * In the supervisor, once site_build_root has succeeded and before the event loop runs: from now
 * on, covers again what the host replaces. If that ever fails, `on_breach` must end the sandbox.
 */
bool site_watch(struct site *site, struct event_base *base,
                void (*on_breach)(void *context, const char *why), struct fault *fault);

/* After site_watch: whether the sandbox has a /proc of its own, or sees the host's, read-only. */
bool site_has_own_proc(const struct site *site);

/* Removes the fallback's temporary folder. For a process that outlives a killed supervisor. */
void site_discard(const struct site *site);

/* Once no process is left inside: reports what a watched run left behind, and discards. */
void site_free(struct site *site);
