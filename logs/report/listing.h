/* Prints records one by one, as JSON or as lines: those that are there, or those still to come. */
#pragma once

#include "logs/report/query.h"

/* Prints every record that the query wants, as JSON. */
bool listing_print(const struct query *query, struct reader *reader, struct fault *fault);

/* Goes on until standard output is closed, or the process is interrupted. */
bool listing_follow(const struct query *query, bool as_json, struct fault *fault);

/* Says on standard error how many lines were skipped since `*told`, if any were. */
void listing_note_skipped(const struct reader *reader, uint64_t *told);
