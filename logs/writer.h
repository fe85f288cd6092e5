/* Appends records to the log and rotates it, safely beside other processes that do the same. */
#pragma once

#include "logs/record.h"
#include "policy/config/policy.h"

enum {
    WRITER_NAME_SIZE = PATH_MAX + sizeof(".4294967295"),
};

struct writer;

/* Names the log itself for age 0, and its rotated files, newest first, from 1. */
void writer_file_name(const char *path, uint32_t age, char out[WRITER_NAME_SIZE]);

/* Opens the policy's log, making it and its folder if need be. Keeps no pointer to the policy. */
struct writer *writer_open(const struct policy *policy, struct fault *fault);

/* False, with the fault to report, unless the last record failed alike. Its waits are bounded. */
bool writer_add(struct writer *writer, const struct record *record, struct fault *fault);

void writer_free(struct writer *writer);
