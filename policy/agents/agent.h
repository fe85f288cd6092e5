/* The grammar of an [agent] section's values. policy.h has the section itself. */
#pragma once

#include <jansson.h>

#include "policy/config/policy.h"

/* FILE or FILE:MEMBER. The file is in the agent's folder, or is ~/NAME. */
struct agent_name {
    struct slice file;
    struct slice member; /* a path within a settings file, or empty */
};

/* False for a name that could lead out of the agent's folders. */
bool agent_split_name(struct slice text, struct agent_name *name);

/* FILE:MEMBER VALUE [unless MEMBER...] */
struct agent_setting {
    struct agent_name name;
    json_t *value; /* the caller's to release */
    struct slice unless;
};

bool agent_split_setting(struct slice line, struct agent_setting *setting);

/* The absolute path that the caller has given the agent's variable, or NULL. */
const char *agent_moved_folder(const struct agent *agent);

/* Splits NAME or NAME/FOLDER. Both are empty for an agent with no variable. */
void agent_split_variable(const struct agent *agent, struct slice *name, struct slice *folder);
