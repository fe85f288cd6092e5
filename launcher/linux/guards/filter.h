/* The seccomp filter: the calls that are refused, and those that the broker answers. */
#pragma once

#include "launcher/linux/guards/guards.h"
#include "policy/base/fault.h"

/* Calls that libseccomp and the headers may not know. New calls have one number everywhere. */
enum {
    NR_FCHMODAT2 = 452,
    NR_SETXATTRAT = 463,
    NR_REMOVEXATTRAT = 466,
    NR_OPEN_TREE_ATTR = 467,
    NR_FILE_SETATTR = 469,
};

/* Returns a descriptor of the compiled program, or -1. With NULL it allows every call. */
int filter_compile(const struct guards *guards, struct fault *fault);

/* Needs no_new_privs. `listener` is NULL for a filter that sends the broker nothing. */
bool filter_install(int compiled, int *listener, struct fault *fault);

/* Whether a filter may have a listener here. A process's filters can have one between them. */
bool filter_can_notify(struct fault *fault);
