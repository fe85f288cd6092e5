/* Says what was refused, why, and what would allow it. */
#pragma once

#include "logs/record.h"
#include "policy/config/policy.h"

/*
 * Appends one line of printable ASCII for a refusal or a failure, such as
 *   refused pypi.org:443 (not on the allowlist). Add "allow = pypi.org" under [network] in ...
 * With no `places`, the reader is a remote client and is shown no local path.
 */
void hint_explain(const struct record *record, const struct places *places, struct buffer *out);

/* Appends the narrowest rule that covers a target: "pypi.org", "git.test:22". */
void hint_rule(const struct target *target, struct buffer *out);

/*
 * "@claude", if that is the preset of the program that was run and has the record's host. The host
 * alone would leave such a program without its key and its state. Otherwise NULL.
 */
const char *hint_preset(const struct record *record, const char *program);

/* Whether the refusal came under --only, where an option helps and a line in a file does not. */
bool hint_needs_option(const struct record *record);

/* The text of the next two is as it came from the record, and may hold any byte. */

/* Appends what happened, for any event: "refused pypi.org:443 (not on the allowlist)". */
void hint_headline(const struct record *record, struct buffer *out);

/* Appends the fix alone, in the few words that a table has room for: "allow = pypi.org". */
void hint_brief(const struct record *record, struct buffer *out);
