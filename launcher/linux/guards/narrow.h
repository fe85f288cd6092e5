/* Takes further rights from a process that is inside a sandbox already, and from its children. */
#pragma once

#include "policy/base/fault.h"
#include "policy/base/list.h"

/* Whether this kernel can do the next. */
bool narrow_is_possible(void);

/* Leaves only `writable` to write. A path that is missing is passed over. */
bool narrow_writes(const struct list *writable, struct fault *fault);

/* Forbids what the last does not cover: changing any file's mode, owner, times or attributes. */
bool narrow_metadata(struct fault *fault);
