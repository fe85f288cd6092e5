/* What `postern log` was asked for: which log, which of its records, and the rules in force. */
#pragma once

#include "logs/report/reader.h"
#include "policy/config/policy.h"

#define AUTO_QUERY __attribute__((cleanup(query_free)))

/* Starts as zero, and stays where it is once prepared: the filter points into it. */
struct query {
    struct policy *policy; /* NULL inside a sandbox, where the supervisor is asked */
    struct rules *imported;
    struct filter filter;
    char run[RUN_ID_SIZE];
    struct record here;  /* for its workspace, as the log spells it */
    struct buffer scope; /* the log and the filter, in words */
};

/* Reads --since, --run, --here and --all, and the policy. */
enum status query_prepare(struct query *query, const struct arguments *arguments,
                          struct fault *fault);

/* Inside a sandbox, this is a copy of the run's records as they are now. */
struct reader *query_open(const struct query *query, struct fault *fault);

const struct rules *query_rules(struct query *query, struct fault *fault);

void query_free(struct query *query);
