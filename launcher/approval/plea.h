/* A request from inside to run one command outside: reading it, showing it, and pregrants. */
#pragma once

#include "launcher/approval/question.h"
#include "policy/config/policy.h"

enum {
    PLEA_WORDS_MAX = 256,
    PLEA_REASON_MAX = 200
};

struct plea {
    char reason[PLEA_REASON_MAX + 1];
    struct list words; /* at least one */
};

void plea_format(const char *reason, char *const *words, struct buffer *out);

/* The caller frees `words`, whatever the result. */
bool plea_parse(struct plea *plea, struct slice bytes, struct fault *fault);

/* Whether one `pregrant` line covers the words. */
bool plea_matches(const struct plea *plea, const char *pattern);

/* The `pregrant` that covers it, or NULL. Only the system's and the user's own files count. */
const struct item *plea_pregrant(const struct plea *plea, const struct policy *policy);

/* False if it is too long to be shown whole. */
bool plea_question(const struct plea *plea, const char *program, const char *folder,
                   struct question *question);
