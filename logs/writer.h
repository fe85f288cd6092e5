/* Appends records to the log and rotates it, safely beside other processes that do the same. */
#pragma once

#include "logs/record.h"
#include "policy/config/policy.h"

struct writer;

/* Opens the policy's log, making it and its folder if need be. Keeps no pointer to the policy. */
struct writer *writer_open(const struct policy *policy, struct fault *fault);

/* False, with the fault to report, for the first failure in a row only. Its waits are bounded. */
bool writer_add(struct writer *writer, const struct record *record, struct fault *fault);

void writer_free(struct writer *writer);
