/* The keys of [agent NAME], which say where an agent keeps its set-up, login and history. */
#include <string.h>

#include "policy/agents/agent.h"
#include "policy/config/apply.h"
#include "policy/config/floors.h"
#include "policy/config/value.h"

bool apply_agent_heading(struct loader *loader, struct slice value)
{
    struct policy *policy = loader->policy;
    size_t *index = &loader->at.subject;

    if (!value_is_name(value, "-_."))
        return fault_set(loader->fault,
                         "an agent's name is at most %d letters, digits and the marks - _ .",
                         VALUE_NAME_MAX);
    if (floors_leave_out(loader))
        return true; /* and so is each of its keys */
    for (*index = 0; *index < policy->agent_count; ++*index)
        if (slice_is(value, policy->agents[*index].name))
            return true;

    struct agent *grown = policy_grow_array(policy->agents, *index, sizeof(*grown));
    if (grown == NULL)
        return fault_memory(loader->fault);
    policy->agents = grown;
    grown[policy->agent_count++] =
        (struct agent){.name = loader->at.argument, .origin = loader->at.origin};
    return true;
}

static void *agent_field(const struct loader *loader)
{
    return (char *)&loader->policy->agents[loader->at.subject] + loader->at.key->offset;
}

/* A preset is often named twice, in a file and by a flag. */
static bool add_once(struct loader *loader, struct slice value)
{
    struct items *items = agent_field(loader);

    for (size_t i = 0; i < items->count; i++)
        if (slice_is(value, items->at[i].text))
            return true;
    return policy_add_item(loader->policy, items, value, loader->at.origin) ||
           fault_memory(loader->fault);
}

static bool is_plain_name(struct slice value)
{
    struct agent_name name;

    return agent_split_name(value, &name) && name.member.length == 0;
}

bool apply_agent_folder(struct loader *loader, struct slice value)
{
    if (!slice_starts(value, "~/") || !is_plain_name(value))
        return fault_set(loader->fault, "folder takes a folder in your home, such as ~/.claude");
    return add_once(loader, value);
}

bool apply_agent_variable(struct loader *loader, struct slice value)
{
    const char **field = agent_field(loader);
    struct slice folder = value;
    struct slice name;
    const bool has_folder = slice_cut(&folder, '/', &name);

    if (!value_is_variable_name(name) ||
        (has_folder && (loader->at.key->offset != offsetof(struct agent, variable) ||
                        !is_plain_name(folder) || slice_starts(folder, "~"))))
        return fault_set(loader->fault, "%s takes a variable's name, such as CODEX_HOME",
                         loader->at.key->name);
    *field = policy_keep(loader->policy, value);
    return true;
}

bool apply_agent_name(struct loader *loader, struct slice value)
{
    struct agent_name name;

    if (!agent_split_name(value, &name))
        return fault_set(loader->fault,
                         "\"%.*s\" is not a name in the agent's folder, such as skills or "
                         "settings.json:theme",
                         SLICE_ARGS(value));
    return add_once(loader, value);
}

bool apply_agent_file(struct loader *loader, struct slice value)
{
    if (!is_plain_name(value) || slice_starts(value, "~/"))
        return fault_set(loader->fault, "%s takes relative names, such as AGENTS.md",
                         loader->at.key->name);
    return add_once(loader, value);
}

bool apply_agent_setting(struct loader *loader, struct slice value)
{
    struct agent_setting setting;

    if (!agent_split_setting(value, &setting))
        return fault_set(loader->fault, "setting takes FILE:MEMBER and a value in JSON, such as: "
                                        "settings.json:updates.automatic false");
    json_decref(setting.value);
    return add_once(loader, value);
}

bool apply_agent_bwrap(struct loader *loader, struct slice value)
{
    return value_boolean(value, agent_field(loader), loader->fault);
}

/* A `state` line for the agent's own variable gives it one plain folder, not the section. */
static bool has_state_line(const struct policy *policy, const struct agent *agent)
{
    struct slice variable, folder;

    agent_split_variable(agent, &variable, &folder);
    for (size_t i = 0; i < policy->filesystem.state_count; i++) {
        const struct state_folder *state = &policy->filesystem.states[i];
        if (slice_is(variable, state->variable) && state->origin.layer >= agent->origin.layer)
            return true;
    }
    return false;
}

bool apply_finish_agents(struct loader *loader)
{
    struct policy *policy = loader->policy;

    for (size_t i = policy->agent_count; i-- > 0;) {
        struct agent *agent = &policy->agents[i];
        if (agent->folders.count == 0)
            return fault_set(loader->fault,
                             "%s: [agent %s] names no folder: add folder = ~/FOLDER, or name its "
                             "preset in an allow line",
                             loader_where(loader, &agent->origin), agent->name);
        if (has_state_line(policy, agent)) {
            policy_free_agent(agent);
            *agent = policy->agents[--policy->agent_count];
        }
    }
    return true;
}
