/* The `file` records of a summary: each path and access once, and the rules that they suggest. */
#pragma once

#include "logs/record.h"

enum {
    SUMMARY_FILES_MAX = 4096 /* at this count the older half is dropped */
};

struct summary_file {
    uint64_t key; /* a hash of its workspace, path and access */
    int64_t time_ms;
    struct buffer packed;
    bool is_allowed; /* by the policy now in force; set by whoever knows that */
};

/* Zero is empty. The latest is last. */
struct summary_files {
    struct summary_file *at;
    size_t count, capacity;
    bool has_dropped;
};

/* False when out of memory. */
bool summary_files_add(struct summary_files *files, const struct record *record);

/* The latest record of one. If that is allowed now, it has no hint and says so. */
void summary_files_record(const struct summary_file *file, struct record *record);

/*
 * Appends a [filesystem] section, unless there are no files. Only a `read` rule that needs no
 * caution is live. Every other is commented out, below its reason.
 */
void summary_files_suggest(const struct summary_files *files, struct buffer *out);

void summary_files_free(struct summary_files *files);
