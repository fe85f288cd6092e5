/* Reads the layers of a policy in their order, with the options that only some commands need. */
#pragma once

#include "policy/config/policy.h"

enum load_option {
    LOAD_EXPLAINED = 1 << 0,   /* keeps each setting with its origin */
    LOAD_AS_TRUSTED = 1 << 1,  /* as if the workspace's file were trusted */
    LOAD_NO_LAYERS = 1 << 2,   /* finds the places, and reads nothing */
    LOAD_MAY_CREATE = 1 << 3,  /* a --config file that does not exist is no fault */
    LOAD_BEFORE_INIT = 1 << 4, /* nor is a preset that does not exist */
};

struct policy *layers_load(const struct arguments *arguments, unsigned options,
                           struct fault *fault);
