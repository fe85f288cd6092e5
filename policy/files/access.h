/* What a sandbox may do with a path, and which of that each reason asks for. */
#pragma once

#include "policy/files/manifest.h"

/* At one path, these take effect in this order. */
enum access {
    ACCESS_NONE, /* the reason does not count under this policy */
    /* Private: the sandbox has something of its own in place of the host's. */
    ACCESS_TEMPORARY,
    ACCESS_HOME,
    ACCESS_RUN,
    ACCESS_DEVICES,
    ACCESS_PROCESSES,
    /* Grants bring something of the host's in. */
    ACCESS_COPY,
    ACCESS_LINK,
    ACCESS_READ,
    ACCESS_OVERLAY, /* can be written too, but that is discarded when the run ends */
    ACCESS_SOCKET,
    ACCESS_WRITE,
    /* Guards take away from what a grant gave. */
    ACCESS_FORBID, /* nothing is there, and nothing may appear */
    ACCESS_PROTECT,
    ACCESS_HIDE,
    /* These three keep the host's file out of reach, and put the entry's source in its place. */
    ACCESS_REPLACE,
    ACCESS_REPLACE_WRITABLE,
    ACCESS_REPLACE_BY_LINK, /* for a file that is changed by renaming another over it */
    ACCESS_BLOCK,           /* last, so that it never takes the place of another guard */
};

/* Who asks for an access. */
enum rank {
    RANK_DEFAULT,
    RANK_LINE,
    RANK_OWN, /* postern itself: no line lifts it */
};

enum access access_for(const struct policy *policy, enum file_reason reason);
enum rank access_rank(enum file_reason reason);

/* A few words on a reason, for the user. */
const char *access_reason_text(enum file_reason reason);

/* Whether a path is brought in because git's config is there, or names it. */
static inline bool access_is_for_git(enum file_reason reason)
{
    return reason >= REASON_GIT_CONFIG && reason <= REASON_GIT_NAMED;
}

static inline bool access_is_private(enum access access)
{
    return access >= ACCESS_TEMPORARY && access <= ACCESS_PROCESSES;
}

static inline bool access_is_grant(enum access access)
{
    return access >= ACCESS_COPY && access <= ACCESS_WRITE;
}

static inline bool access_is_guard(enum access access)
{
    return access >= ACCESS_FORBID;
}

static inline bool access_replaces(enum access access)
{
    return access >= ACCESS_REPLACE && access <= ACCESS_REPLACE_BY_LINK;
}

/* Whether the host's files can be read at the path and beneath it. */
static inline bool access_shows_host(enum access access)
{
    return (access >= ACCESS_READ && access <= ACCESS_WRITE) || access == ACCESS_PROTECT;
}
