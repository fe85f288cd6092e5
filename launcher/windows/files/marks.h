/*
 * Carries a plan out on disk, and undoes it.
 *
 * It visits each file itself. Windows' own call for a tree works every inherited ACE out anew,
 * which can change the user's. Each name is opened from its folder and no link is followed, so a
 * running sandbox cannot lead the walk elsewhere. The caller holds the lock of files/ace_journal.h.
 */
#pragma once

#include "launcher/windows/files/acl.h"

/* Turns into MARK_NONE each grant to read Windows' own folder, or what every sandbox can read. */
void marks_prune(struct plan *plan, const struct acl_sids *sids);

/* False if a required step failed. Other failures become notices. */
bool marks_apply(const struct plan *plan, const struct acl_sids *sids, struct list *notices,
                 struct fault *fault);

/* Guards what has appeared at a guarded path since, as when an editor saves by renaming. */
bool marks_renew(const struct plan *plan, const struct acl_sids *sids, struct fault *fault);

/* False if an ACE may be left that another try could remove. */
bool marks_revoke(const struct plan *plan, const struct acl_sids *sids, struct fault *fault);

/* Appends a file's access control list and the flags that go with it, for comparing. */
bool marks_read(const char *path, struct buffer *out);
