/* What a command tried to do with a path, as a sandbox that traces it reports. */
#pragma once

enum attempt_kind {
    ATTEMPT_LOOK, /* asked only whether it is there, or what it is */
    ATTEMPT_READ,
    ATTEMPT_WRITE,   /* changed what is there */
    ATTEMPT_CREATE,  /* the same, or made it if it was missing */
    ATTEMPT_MAKE,    /* made it, and would have left alone one that is there */
    ATTEMPT_REMOVE,  /* or moved it away */
    ATTEMPT_REPLACE, /* moved another file to that name */
    ATTEMPT_CONNECT,
    ATTEMPT_KINDS,
};

/* What the command found there. It counts where the sandbox has a private folder. */
enum attempt_found {
    FOUND_NOTHING,
    FOUND_FOLDER, /* the folder that would hold it */
    FOUND_FILE,
};

struct attempt {
    const char *path; /* absolute, and as the command spelled it */
    enum attempt_kind kind;
    enum attempt_found found;
};
