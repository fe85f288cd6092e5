/* A request from inside to run one command outside: reading it, showing it, and pregrants. */
#pragma once

#include "launcher/approval/question.h"
#include "policy/config/policy.h"

enum {
    ESCALATION_WORDS_MAX = 256,
    ESCALATION_REASON_MAX = 200
};

struct escalation_request {
    char reason[ESCALATION_REASON_MAX + 1];
    struct list words;  /* at least one */
    bool is_from_draft; /* set by the supervisor, after parsing */
};

void escalation_request_format(const char *reason, char *const *words, struct buffer *out);

/* The caller frees `words`, whatever the result. */
bool escalation_request_parse(struct escalation_request *request, struct slice bytes,
                              struct fault *fault);

/* Whether one `pregrant` line covers the words. */
bool escalation_request_matches(const struct escalation_request *request, const char *pattern);

/* The `pregrant` that covers it, or NULL. Only the system's and the user's own files count. */
const struct item *escalation_request_pregrant(const struct escalation_request *request,
                                               const struct policy *policy);

/* False if it is too long to be shown whole. */
bool escalation_request_question(const struct escalation_request *request, const char *program,
                                 const char *folder, struct question *question);
