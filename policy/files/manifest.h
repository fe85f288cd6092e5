/* What the survey found on disk: the paths that matter to a sandbox, and what each one is. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "policy/config/policy.h"

enum {
    MANIFEST_FACTS_MAX = 8192,
    /* Names that must stay absent cost no mount, and a submodule has several. */
    MANIFEST_ABSENT_MAX = 4 * MANIFEST_FACTS_MAX,
};

/* Why a path matters. The table in access.c says what a sandbox may then do with it. */
enum file_reason {
    /* The line or flag in `origin` names it. */
    REASON_READ_LINE,
    REASON_WRITE_LINE,
    REASON_SOCKET_LINE,
    REASON_HIDE_LINE,
    REASON_PROTECT_LINE,
    /* The system. */
    REASON_ROOT,
    REASON_HOST_RUN, /* a name in the host's /run */
    REASON_KERNEL,
    REASON_UNNEEDED, /* a folder of the system that programs do not need */
    REASON_TEMPORARY,
    REASON_HOME, /* its source is the private home */
    REASON_RUN,
    REASON_DEVICES,
    REASON_PROCESSES,
    /* What a command works with. */
    REASON_WORKSPACE,
    REASON_REPOSITORY, /* the one that the workspace's .git file points to */
    REASON_TOOLCHAIN,
    REASON_DOTFILE, /* its source is the file to copy */
    REASON_MIRROR,  /* likewise, from the config folder, in place of a file that may hold a token */
    REASON_GIT_CONFIG, /* likewise, to be written anew without its credentials */
    REASON_GIT_COPY,   /* likewise; git reads it beside its config */
    REASON_GIT_NAMED,
    REASON_SETTINGS,   /* its source is a tool's file, of which the harmless settings are copied */
    REASON_GIT_COPIES, /* the folder with the private copies of repositories' configs */
    REASON_GIT_WORKTREES, /* where an agent keeps linked worktrees */
    REASON_GIT_LFS,
    REASON_CACHE,
    REASON_STATE,
    REASON_INSTRUCTIONS, /* for an agent, in a folder above the workspace */
    REASON_POSTERN,
    /* What is guarded unless a line says otherwise. */
    REASON_HOME_ALIAS, /* a second mount of home */
    REASON_CREDENTIAL,
    REASON_WORKSPACE_CREDENTIAL,
    REASON_LOCKED,
    REASON_TOO_DEEP,
    REASON_RUNS_CODE,
    REASON_WORKSPACE_POLICY,
    REASON_GIT,
    REASON_GIT_CONTROL,
    REASON_GIT_ABSENT, /* a name in a repository that git would run code from, if it existed */
    REASON_REPORTED,   /* not guarded, but the user is told when it changes */
    REASON_BLOCKED,
    /* These have a source, which takes the place of a guarded path. */
    REASON_COMMITTED_COPY,
    REASON_PRIVATE_COPY,
    REASON_GIT_OWN_CONFIG,
    /* What postern itself depends on. */
    REASON_OWN_FOLDER,
    REASON_POLICY,
    REASON_LOG,
    REASON_PROGRAM,
    REASON_SECRET,
    FILE_REASON_COUNT,
};

/* Whether a fact is about the path that its reason speaks of, or about a step on the way there. */
enum fact_role {
    FACT_TARGET,
    FACT_LINK,   /* a symbolic link; its source is the target */
    FACT_LOCKED, /* a folder that cannot be searched, so that the target was not reached */
};

struct fact {
    const char *path;   /* has no link in it, but for its last name */
    const char *source; /* see the reasons and roles; else NULL */
    enum file_reason reason;
    enum fact_role role;
    struct origin origin;
    mode_t type;         /* the S_IFMT bits, or 0 if nothing is there */
    size_t named_length; /* for a part of a folder that a line names: the length of that path */
};

/* Zero is empty. The order of the facts does not matter. */
struct manifest {
    char home[PATH_MAX];    /* real, like the next two */
    char state[PATH_MAX];   /* postern's state folder */
    char program[PATH_MAX]; /* postern itself; empty once an upgrade has removed the file */
    const char *draft;      /* a folder that takes the workspace's place; or NULL */
    struct fact *facts;
    size_t count, capacity, absent_count;
    struct list strings; /* owns those of the facts */
    struct list blocked; /* names of programs */
    struct list warnings;
    bool overfull; /* a limit above was passed */
    bool failed;   /* something is missing, for that reason or for lack of memory */
};

/* Adds a copy of `model`, with copies of `path` and `source`. A failure sticks. */
void manifest_add(struct manifest *manifest, struct fact model, const char *path,
                  const char *source);

void manifest_free(struct manifest *manifest);
