/*
 * Adds a run's ACEs to an access control list, and removes them, in the list's binary form. Every
 * other ACE keeps its bytes and its order. Pure: the unit tests build it on any system.
 *
 * Each run has security identifiers (SIDs) of its own, so runs never share an ACE.
 */
#pragma once

#include "launcher/windows/files/plan.h"

struct acl_sids {
    struct slice allowed;  /* the container's SID; with no container, the same as the next */
    struct slice denied;   /* a restricting SID: Windows ignores a denial for a container's own */
    struct slice everyone; /* what Windows grants this, the sandbox has without any ACE of ours */
};

enum acl_result {
    ACL_MALFORMED,
    ACL_FULL, /* a list holds at most 64 KiB; also for lack of memory */
    ACL_UNCHANGED,
    ACL_CHANGED, /* the new list is in `out` */
};

/* Adds the ACEs for a mark that `acl` lacks. */
enum acl_result acl_mark(struct slice acl, const struct acl_sids *sids, enum mark mark,
                         bool is_folder, struct buffer *out);

/* Removes every ACE for `allowed` and `denied`, inherited ones too. */
enum acl_result acl_unmark(struct slice acl, const struct acl_sids *sids, struct buffer *out);

/* Whether `everyone` may read the file, or all that the folder comes to hold. */
bool acl_is_public(struct slice acl, const struct acl_sids *sids, bool is_folder);
