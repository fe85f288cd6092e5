/* Holds the records of earlier runs against the rules that a new run of each program would get. */
#pragma once

#include "launcher/cli/options.h"
#include "logs/report/summary.h"

/* As summary_judge, with each [command] section's rules for the records of its program. */
void recheck_summary(const struct arguments *arguments, const struct policy *policy,
                     struct summary *summary);
