/* What `doctor` found, as rows that are printed for a person or as JSON. */
#pragma once

#include "policy/text/buffer.h"

enum grade {
    GRADE_FAILED, /* postern cannot run, or a guard did not hold */
    GRADE_WEAKER,
    GRADE_OK,
};

struct json_t;

/* Zero is an empty chart. A failed allocation sticks. */
struct chart {
    struct json_t *checks;
    const char *isolation; /* NULL for none */
    bool any_failed, out_of_memory;
};

/* `fix` may be NULL. */
void chart_add(struct chart *chart, const char *name, enum grade grade, const char *fix,
               const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Prints to standard output and frees. False if that failed. */
bool chart_finish(struct chart *chart, bool as_json);
