/* What `doctor` found, as rows that are printed for a person or as JSON. */
#pragma once

#include "launcher/sandbox.h"
#include "policy/base/buffer.h"

struct json_t;

/* Zero is empty. A failed allocation sticks. */
struct checklist {
    struct json_t *checks;
    const char *isolation; /* NULL for none */
    bool any_failed, out_of_memory;
};

/* `fix` may be NULL. */
void checklist_add(struct checklist *checklist, const char *name, enum grade grade, const char *fix,
                   const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Prints to standard output and frees. False if that failed. */
bool checklist_finish(struct checklist *checklist, bool as_json);
