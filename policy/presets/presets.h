/* Finds a preset by its name: one of the user's, one of the system's, or one that is built in. */
#pragma once

#include "policy/config/policy.h"

struct preset {
    const char *file; /* its path, or @NAME for one that is built in */
    struct slice text;
};

struct preset_query {
    struct slice name; /* without the @ */
    enum layer layer;  /* of the line that names it */
    /* Files to pass over, being read already. So a preset can extend the one that it replaces. */
    const char *const *open;
    size_t open_count;
};

/* Each file that is tried becomes a source of the policy, and lasts as long. `old` may be NULL. */
bool presets_find(struct policy *policy, const struct policy *old, const struct preset_query *query,
                  struct preset *preset, struct fault *fault);

/* Its file is NULL if there is none. */
struct preset presets_find_built_in(struct slice name);

/* Adds the name of every preset, sorted and once each. */
void presets_list(const struct places *places, struct list *names);

/* Made by the build from the INI files of this folder. The last has no name. */
extern const struct built_in_preset {
    const char *name; /* with its @ */
    const char *text;
} presets_built_in[];
