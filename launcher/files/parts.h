/* The inside of a site, and the steps that its files take for one another. */
#pragma once

#include "launcher/files/site.h"
#include "policy/config/storage.h"
#include "policy/files/layout.h"

#define PARTS_BUNDLE "roots.pem"
#define PARTS_HOME "home"
#define PARTS_STRICT_HOME "strict-home"
#define PARTS_BIN "bin"
#define PARTS_TEMPORARY "tmp"
/* In a workspace's folder: its real path. Each run holds a shared lock on the folder. */
/* There too, if that workspace has been run in although it cannot be searched to the end. */
#define PARTS_PARTIAL_FILE "partial"

struct site {
    struct site_request request;
    const struct plan *plan;
    bool as_root;
    char start[PATH_MAX];     /* the folder that the command starts in */
    char home[PATH_MAX];      /* the private home on the host; empty in `network` mode */
    char temporary[PATH_MAX]; /* the fallback's folder for this run, or empty */
    char own[PATH_MAX];       /* postern's read-only folder, as the command sees it */
    char socket[PATH_MAX];
    struct list environment;
    struct buffer bundle; /* CA roots with the run's authority, or empty */
    int lock;
    int channel[2]; /* init sends its root and its mount namespace from 1 to 0 */
    bool own_proc;
    struct patrol *patrol;
};

/* site.c */
void site_notice(const struct site *site, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* store.c: makes postern's folders and the workspace's own, which it opens and shares as `lock`. */
bool store_prepare(struct site *site, struct fault *fault);
bool store_share(const struct site *site, struct fault *fault);

/* home.c: makes the private home, with its dotfiles. */
bool home_prepare(struct site *site, struct fault *fault);

/* furnish.c: what a sandbox has of its own. `root` is its root, and `own` is MOUNT_OWN. */
bool furnish_bundle(struct site *site, struct fault *fault);
bool furnish_own(const struct site *site, int own);
bool furnish_masks(int own);
bool furnish_devices(int devices);
bool furnish_terminals(int devices);
bool furnish_system(const struct site *site, int root, int own, struct fault *fault);

/* cover.c: guards, in the sandbox whose root is `root`. False with errno set. */
/* Opens an entry's place among the host's files. ESTALE if its anchor has been moved away. */
int cover_open(int root, const struct entry *entry);
bool cover_apply(const struct plan *plan, int root, const struct entry *guard);
bool cover_can_slip(const struct entry *entry);
bool cover_has_slipped(int root, const struct entry *guard);
bool cover_pin_parents(const struct plan *plan, int root, int own);
/* From outside: applies every guard that has slipped, in the namespace `mounts`. */
bool cover_again(const struct plan *plan, int root, int mounts);

/* patrol.c */
bool patrol_move_forbidden(const struct site *site, struct fault *fault);
void patrol_free(struct patrol *patrol);

/* report.c */
void report_leavings(const struct site *site);
