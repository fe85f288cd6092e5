/*
 * What a command is given besides the host's files: the folder that it starts in, its variables,
 * and postern's own folder, which holds the program and the roots to trust.
 */
#pragma once

#include "policy/files/view.h"

/* In postern's own folder, and in a run's temporary folder. */
#define SETUP_BUNDLE "roots.pem"
#define SETUP_BIN "bin"
#define SETUP_TEMPORARY "tmp"

enum {
    SETUP_JAVA_STORES_MAX = 4, /* of the JDKs on PATH and in JAVA_HOME, and the system's two */
    SETUP_JAVA_NAME_SIZE = 48,
};

/* Everything that it points to outlives the setup. */
struct setup_request {
    const struct view *view;
    /*
     * Where the back end will mount postern's own folder. NULL if it has no mounts: that folder is
     * then made in /tmp, and a private home or a draft is used where it lies.
     */
    const char *mounted_at;
    /*
     * For a system with neither mounts nor links: an empty folder to use in place of one in /tmp.
     * The back end then puts the program in SETUP_BIN itself. Otherwise NULL.
     */
    const char *folder;
    struct slice authority;       /* a PEM certificate to trust inside; may be empty */
    const struct list *variables; /* set last, over the filtered environment; may be NULL */
    struct list *notices;         /* for the user, from setup_prepare */
};

/* A trust store for Java, with the run's authority. */
struct java_store {
    char covers[PATH_MAX]; /* the host's store to mount it on; if empty, a variable names it */
    struct buffer content;
};

struct setup {
    struct setup_request request;
    const struct view *view;
    const struct entry *home; /* NULL in `network` mode */
    char start[PATH_MAX];     /* the folder that the command starts in */
    char temporary[PATH_MAX]; /* the folder for this run; empty where there are mounts */
    char own_path[PATH_MAX];  /* postern's read-only folder, as the command sees it */
    char socket[PATH_MAX];    /* where to bind the listener that INSIDE_VARIABLE names */
    struct list environment;  /* whole, but for the proxy's variables */
    struct buffer bundle;     /* CA roots with the run's authority, or empty */
    struct java_store java_stores[SETUP_JAVA_STORES_MAX];
    size_t java_store_count;
};

/* In the supervisor. The caller releases the setup, whatever the result. */
bool setup_prepare(struct setup *setup, const struct setup_request *request, struct fault *fault);

/* For a back end with mounts: writes the files of postern's own folder. False with errno set. */
bool setup_fill_own(const struct setup *setup, int own);

/*
 * Makes the folders in /tmp that agents insist on, and lists them. Such a folder may hold the
 * sockets of an agent that runs outside, so a sandbox may list it and no more.
 */
void setup_agent_folders(const struct setup *setup, struct list *folders);

/* Removes the run's temporary folder. For a process that outlives a killed supervisor. */
void setup_discard(const struct setup *setup);

/* Discards too. */
void setup_release(struct setup *setup);

/* java.c: makes the stores, after the bundle; names their files; sets the variable. */
bool java_prepare(struct setup *setup, struct fault *fault);
void java_store_name(size_t index, char name[SETUP_JAVA_NAME_SIZE]);
void java_set_variable(struct setup *setup);
