/* The options that several subcommands share, and the policy that they ask for. */
#pragma once

#include "launcher/cli/command.h"
#include "policy/config/policy.h"

struct shared_flag {
    unsigned set; /* the enum shared_flags that it belongs to */
    struct flag flag;
    /* The line that it stands for, as SECTION.KEY or SECTION.KEY=VALUE; NULL if there is none. */
    const char *sets;
};

/* Ends with a row that has no name. */
extern const struct shared_flag options_shared[];

/* Reads every layer, with the shared options as the last. `load` is a set of enum load_option. */
struct policy *options_load_policy(const struct arguments *arguments, unsigned load,
                                   struct fault *fault);

/* The same for the program and the load options in `request`. The rest of it is filled in here. */
struct policy *options_load_for(const struct arguments *arguments, struct policy_request request,
                                struct fault *fault);

/*
 * Appends a path from the command line as a file would have it. It starts at the current folder,
 * and only a leading ~ is special in it, since there may be no shell to expand that.
 */
bool options_add_path(const char *typed, struct buffer *out, struct fault *fault);
