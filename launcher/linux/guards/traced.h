/* The system calls that name a file, which the filter shows to the broker under `run --trace`. */
#pragma once

#include <stddef.h>

#include "policy/files/attempt.h"

enum {
    TRACED_NONE = -1
};

/* How the kind of attempt is read from the arguments. */
enum traced_form {
    TRACED_PLAIN,
    TRACED_OPEN,    /* from the flags that follow the path */
    TRACED_OPENAT2, /* the same, but they are in memory */
    TRACED_SOCKET,  /* the path is in a socket address */
};

/* A call with two paths has two rows. */
struct traced_call {
    int number; /* negative where this architecture lacks the call */
    enum attempt_kind kind;
    int base, path; /* which arguments hold the folder's descriptor, if any, and the path */
    enum traced_form form;
    int flags; /* the argument in which AT_EMPTY_PATH says that no path is meant, or 0 */
};

extern const struct traced_call traced_calls[];
extern const size_t traced_call_count;
