/* Asks the installed package managers where they fetch from, and writes that down as presets. */
#pragma once

#include "policy/config/policy.h"

#define AUTO_REGISTRY __attribute__((cleanup(registries_free)))

/* What the tools of one preset said. Zero is empty. */
struct registry {
    const char *name; /* of the preset */
    bool installed;
    bool built_in;
    struct buffer preset; /* empty if the built-in one will do, or no tool named a registry */
    /* For a private home, where no variable will do: each file's name, then its content. */
    struct list files;
    struct list problems;
};

/*
 * Runs the tools of the next preset, outside the workspace. `*cursor` starts at 0. False when no
 * preset is left.
 */
bool registries_next(const struct policy *policy, size_t *cursor, struct registry *registry);

void registries_free(struct registry *registry);
