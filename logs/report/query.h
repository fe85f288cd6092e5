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

struct query_terms {
    const char *since, *run; /* as the user typed them, or NULL */
    bool here;               /* the policy's workspace only */
    bool all;                /* every event, and not only refused and learned hosts */
};

/* Outside a sandbox, the caller has set the query's policy. */
enum status query_prepare(struct query *query, const struct query_terms *terms,
                          struct fault *fault);

/* Inside a sandbox, this is a copy of the run's records as they are now. */
struct reader *query_open(const struct query *query, struct fault *fault);

const struct rules *query_rules(struct query *query, struct fault *fault);

void query_free(struct query *query);
