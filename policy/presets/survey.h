/* Asks the installed package managers where they fetch from, and writes that down as presets. */
#pragma once

#include "policy/config/policy.h"

/* Zero is an empty one. */
struct survey_result {
    const char *name; /* of the preset */
    bool installed;
    bool built_in;
    struct buffer preset;   /* empty if the built-in one will do, or the tool named no registry */
    struct buffer settings; /* for a private home, where no variable will do; mostly empty */
    const char *settings_name;
    struct fault problem; /* empty if there was none */
};

size_t survey_count(void);

/* Runs one tool outside the workspace. The caller frees both buffers. */
void survey_tool(const struct policy *policy, size_t index, struct survey_result *result);
