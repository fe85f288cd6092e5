/* The inside of a plan, for the code that draws it up and the code that carries it out. */
#pragma once

#include "policy/files/plan.h"
#include "policy/files/reach.h"
#include "policy/files/scan.h"

enum {
    LAYOUT_ENTRIES_MAX = 8192
};

/* In a workspace's folder: what the scan remembers. */
#define LAYOUT_SCAN_FILE "scan"

/* Entries at one path take effect in this order. */
enum entry_kind {
    /* These put something of the sandbox's own in place of the host's. */
    ENTRY_TEMPORARY,
    ENTRY_HOME,
    ENTRY_RUN,
    ENTRY_DEVICES,
    ENTRY_PROCESSES,
    /* Grants bring something of the host's in. */
    ENTRY_COPY,
    ENTRY_LINK,
    ENTRY_READ,
    ENTRY_SOCKET,
    ENTRY_WRITE,
    /* Guards take away from what a grant gave. */
    ENTRY_PROTECT,
    ENTRY_HIDE,
    ENTRY_BLOCK, /* last, so that it never takes the place of another guard */
};

enum entry_reason {
    REASON_LINE, /* the line or flag in `origin` */
    REASON_SYSTEM,
    REASON_PRIVATE,
    REASON_WORKSPACE,
    REASON_REPOSITORY,
    REASON_TOOLCHAIN,
    REASON_DOTFILE,
    REASON_MIRROR, /* a copy from the config folder, in place of a file that may hold a token */
    REASON_CACHE,
    REASON_STATE,
    REASON_CREDENTIAL,
    REASON_FOUND, /* a credential that the scan found */
    REASON_LOCKED,
    REASON_TRIGGER,
    REASON_GIT,
    REASON_GIT_CONTROL,
    REASON_BLOCKED,
    /* No line lifts these. */
    REASON_OWN_FOLDER,
    REASON_POLICY,
    REASON_LOG,
    REASON_PROGRAM,
    REASON_SECRET,
};

struct entry {
    char *path; /* real, but for its last name where `type` is S_IFLNK or it is a copy */
    char *text; /* a copy's source, or the name of a blocked program */
    enum entry_kind kind;
    enum entry_reason reason;
    struct origin origin;
    size_t named_length; /* for a part of a folder that a line names: the length of that path */
    mode_t type;         /* as in struct route */
    bool idle;           /* it explains a verdict, but the entries above it do its work */
    bool stands_in;      /* it is a default that does the work of a demanded guard */
    bool locked;         /* it hides a folder in which other guards could not be looked for */
    bool dropped;        /* only while the plan is drawn up */
    const struct entry *above; /* the nearest entry over it that is not idle */
    dev_t device;              /* with `inode`, which file the anchor of a guard is; or 0 */
    ino_t inode;
};

struct plan {
    const struct policy *policy;
    struct reach reach;
    char folder[PATH_MAX];      /* what postern keeps for this workspace */
    char second_home[PATH_MAX]; /* the password file's, where $HOME is another; or empty */
    char program[PATH_MAX];     /* postern itself */
    char unread[PATH_MAX];      /* a repository that is locked; or empty */
    char git_folder[PATH_MAX];  /* the one that holds the workspace's index; or empty */
    struct entry *entries;      /* in the order of path_compare, starting with "/" */
    size_t count, capacity;
    struct list in_home;      /* the path of each name in home; empty if that cannot be listed */
    struct list forbidden;    /* paths in a writable repository at which nothing may appear */
    struct list triggers;     /* what the scan found that is not news at exit; sorted */
    struct list hook_folders; /* whose links have been followed */
    struct list blocked, sockets, warnings;
    struct scan scan;
    bool git_writable; /* some repository is */
    bool overfull;     /* something would pass LAYOUT_ENTRIES_MAX */
    bool failed;       /* something is missing, for that reason or for lack of memory */
};

static inline bool entry_is_private(const struct entry *entry)
{
    return entry->kind <= ENTRY_PROCESSES;
}

static inline bool entry_is_guard(const struct entry *entry)
{
    return entry->kind >= ENTRY_PROTECT;
}

/* Whether what lies at and beneath an entry is the host's. */
static inline bool entry_shows_host(const struct entry *entry)
{
    return entry->kind >= ENTRY_READ && entry->kind <= ENTRY_PROTECT;
}

/* Whether a guard is the user's or postern's own demand, as against a default. */
static inline bool entry_is_demanded(const struct entry *entry)
{
    return entry->reason == REASON_LINE || entry->reason >= REASON_OWN_FOLDER || entry->stands_in;
}

/* Adds a copy of `model` at `path`. A failure sticks, in `plan->failed`. */
void layout_add(struct plan *plan, struct entry model, const char *path, const char *text);

/* Adds a grant where a route ends, and the links that lead there. */
void layout_grant(struct plan *plan, struct entry model, const struct route *route);

/* Adds a guard where a route ends, and protects the links that lead there. */
void layout_guard_route(struct plan *plan, struct entry model, const struct route *route);

/* The same for a path, as path_resolve takes it. One that leads nowhere has its links protected. */
void layout_guard(struct plan *plan, struct entry model, const char *base, const char *path);

/*
 * A sandbox could lock a folder to keep the next plan from finding what must be guarded in it, and
 * then unlock it. If the folder at `real` or one above it is locked, hides that and returns true.
 */
bool layout_hide_if_locked(struct plan *plan, struct entry model, const char *real);

/* Whether a path from home is sure to be missing. Most in the tables are, and this asks no disk. */
bool layout_home_lacks(const struct plan *plan, const char *relative);

/* Decides between entries that disagree, sorts them, and drops those that change nothing. */
bool layout_settle(struct plan *plan, struct fault *fault);

/* In a settled plan, the deepest entry at or above a real path. Never NULL. */
const struct entry *layout_find(const struct plan *plan, const char *real, bool idle_too);

/*
 * For an entry among the host's files: the grant that brought those into a folder of the sandbox's
 * own, where a command can rename the folders that lead to it. NULL if there is none.
 */
const struct entry *layout_anchor(const struct entry *entry);

/* Appends "FILE:LINE", or a flag's name, or "default". */
void layout_show_origin(const struct plan *plan, struct origin origin, struct buffer *text);

/* Adds a warning that starts with where a line was written, unless it has been given. */
void layout_warn(struct plan *plan, struct origin origin, const char *text);

/* Sets a fault that starts with where a line was written. Returns false. */
bool layout_refuse(const struct plan *plan, struct origin origin, struct fault *fault,
                   const char *format, ...) __attribute__((format(printf, 4, 5)));
