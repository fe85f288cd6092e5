/*
 * What only libraries know of domain names: Unicode spellings and public suffixes. Those libraries
 * are opened at first use, since linking them would add a tenth to the time of every launch.
 */
#pragma once

#include "policy/net/target.h"
#include "policy/text/fault.h"

enum domain_answer {
    DOMAIN_NO,
    DOMAIN_YES,
    DOMAIN_UNKNOWN /* with a fault */
};

/*
 * LD_LIBRARY_PATH may name a folder that a command will write. Where it is set, this opens at once
 * what a reload may need, so that the supervisor never takes a library from the command.
 */
void domain_prepare_for_sandbox(void);

/* Whether a name in UTF-8 has a valid ASCII form, which it writes to `out`. */
enum domain_answer domain_to_ascii(struct slice unicode, char out[HOST_MAX + 1],
                                   struct fault *fault);

struct domain_suffixes;

struct domain_suffixes *domain_suffixes_open(struct fault *fault);
bool domain_is_public_suffix(const struct domain_suffixes *suffixes, const char *name);
void domain_suffixes_free(struct domain_suffixes *suffixes);
