/* What went wrong, in words for the user, and the one way such words reach standard error. */
#pragma once

#include <stdbool.h>

enum {
    FAULT_MAX = 1024
};

/* One line with no "postern:" before it: the step, the cause and, where there is one, the fix. */
struct fault {
    char text[FAULT_MAX];
};

/* Appends the text of `error`: none for 0, and that of errno for -1. */
void fault_format(struct fault *fault, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

static inline bool fault_failed(void)
{
    return false;
}

/* Both are false, so that a function can end with `return fault_set(...)`, and both keep errno. */
#define fault_set(fault, ...) (fault_format(fault, 0, __VA_ARGS__), fault_failed())
#define fault_errno(fault, ...) (fault_format(fault, -1, __VA_ARGS__), fault_failed())
#define fault_memory(fault) fault_set(fault, "out of memory")

/* Writes "postern: TEXT" as one line on standard error, with control characters made visible. */
void fault_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
