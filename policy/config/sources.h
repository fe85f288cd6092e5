/* Reads the files that a policy comes from, and notices when they change. */
#pragma once

#include "policy/config/policy.h"

enum {
    SOURCES_SIZE_MAX = 64 << 20
};

/*
 * Reads a file, once however often it is asked for, and lists it among the sources. A missing one
 * is no fault. If `old` has the file frozen, its content is taken from there.
 */
bool sources_read(struct policy *policy, const struct policy *old, const char *path,
                  enum layer layer, struct source *source, struct slice *content,
                  struct fault *fault);

/* Has `policy` watch the sources of a reload that failed, since the cure may be in one of them. */
void sources_watch(struct policy *policy, const struct policy *failed);
