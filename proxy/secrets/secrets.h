/* The secrets of a run or of `postern proxy`, each with the stand-in that clients see instead. */
#pragma once

#include "policy/config/policy.h"

struct held_secret {
    struct buffer name, value, stand_in;
    struct list headers;
};

struct secrets {
    size_t count;
    struct held_secret at[];
};

/*
 * Copies the values, one for each of the policy's secrets, and gives each a stand-in. For the
 * supervisor: `standalone` has stand-ins apart from those of runs. With NULL
 * for `values` it holds none.
 */
struct secrets *secrets_new(const struct policy *policy, const struct buffer *values,
                            bool standalone, struct fault *fault);

/* Sets NAME=STAND-IN for each secret. */
void secrets_variables(const struct secrets *secrets, struct list *variables);

/* Appends the stand-in that `postern proxy` keeps for a secret: nothing, if it has none yet. */
bool secrets_read_kept(const struct policy *policy, const char *name, struct buffer *out,
                       struct fault *fault);

/* A kept stand-in outlives a change of value, for as long as the length and the prefix stay. */
bool secrets_stand_in_suits(struct slice stand_in, struct slice value);

/*
 * Values are fetched once. False if `next` gives a secret both another source and a further host,
 * which would get a value that was never meant for it.
 */
bool secrets_may_follow(const struct policy *first, const struct policy *next, struct fault *fault);

/* Wipes the values. */
void secrets_free(struct secrets *secrets);
