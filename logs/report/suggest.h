/* Works out which rules are worth adding, from a summary that has been judged. */
#pragma once

#include "logs/report/summary.h"
#include "policy/base/list.h"
#include "policy/config/policy.h"

/*
 * Adds the narrowest rules that a judged host still lacks, such as "git.test:22", for the client
 * of that name: "" for none, and NULL for any. Never a wildcard, and never what a deny rule, the
 * address check or the user refused. Nor what suggest_preset covers.
 */
void suggest_rules(const struct summary_host *host, const char *client, struct list *rules);

/* "@claude" if a judged host was refused to claude for want of that preset; or NULL. */
const char *suggest_preset(const struct summary_host *host);

/* Whether a judged host lacks a rule only in runs under --only, where no file adds one. */
bool suggest_needs_option(const struct summary_host *host);

/* Whether a name looks more like data on its way out than like a place. */
bool suggest_looks_encoded(const char *name);

/* Appends a config file that holds the suggestions for every host of a judged summary. */
void suggest_ini(const struct summary *summary, struct buffer *out);

/*
 * Appends what a run says as it ends, in at most a few lines that each end in a newline: nothing if
 * nothing was refused or learned. The summary has been judged.
 */
void suggest_brief(const struct summary *summary, const struct policy *policy, const char *run,
                   struct buffer *out);
