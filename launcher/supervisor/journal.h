/* Where a run's records go: to the log, to the user's terminal, and to `postern log` inside. */
#pragma once

#include "launcher/supervisor/supervisor.h"

struct journal;

struct journal *journal_open(const struct supervisor *supervisor, struct fault *fault);

/* Stamps the record with the run, its command and its workspace. */
void journal_add(struct journal *journal, struct record *record);

/* The latest of this run's records, as lines of the log. */
struct slice journal_lines(const struct journal *journal);

/* How many requests were refused, not counting muted ones. */
uint64_t journal_refusals(const struct journal *journal);

/* Prints the summary. */
void journal_close(struct journal *journal);
