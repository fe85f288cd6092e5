/* Keeps the paths empty that the view forbids. No system can guard a name that does not exist. */
#pragma once

#include "policy/base/fault.h"
#include "policy/base/list.h"

enum {
    FORBIDDEN_NOTICES_MAX = 16
};

/*
 * Moves aside whatever is at `relative` from `base`, following no link, and adds a notice that
 * names it as `path` unless there are enough.
 */
bool forbidden_move_aside(int base, const char *relative, const char *path, struct list *notices,
                          struct fault *fault);
