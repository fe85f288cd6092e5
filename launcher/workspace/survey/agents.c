/* Surveys what each [agent] needs: its state folders, and instructions above the workspace. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/workspace/survey/steps.h"
#include "policy/agents/agent.h"

/* People keep two accounts apart by pointing the variable at two folders, and so does postern. */
static void add_account(const struct agent *agent, struct buffer *out)
{
    const char *moved = agent_moved_folder(agent);
    uint64_t digest[PATH_DIGEST_WORDS];

    if (moved == NULL)
        return;
    out->failed |= !path_digest(slice_of(moved), digest);
    buffer_printf(out, "@%016" PRIx64, digest[0]);
}

bool survey_agent_folders(const struct survey *survey, const struct agent *agent,
                          char root[PATH_MAX], char login[PATH_MAX])
{
    const char *id = survey->policy->places.workspace_id;
    AUTO_BUFFER struct buffer top = {0};

    buffer_printf(&top, "%s/" REACH_STATES "/@%s", survey->reach.state, agent->name);
    add_account(agent, &top);
    return !top.failed && path_join(root, top.at, id != NULL ? id : "none") &&
           path_join(login, top.at, "login");
}

/* The folder may be a stranger's repository, whose links are not to show the user's files. */
static void add_instructions(struct survey *survey, const char *folder, const char *name)
{
    AUTO_ROUTE struct route route = {0};
    const bool is_home = strcmp(folder, survey->reach.home) == 0;

    /* A hidden folder in home is the agent's own, which comes in as its set-up. */
    if ((is_home && name[0] == '.') || !path_resolve(folder, name, &route) ||
        (route.type != S_IFREG && route.type != S_IFDIR) ||
        reach_doubtful_link(&survey->reach, &route) != NULL)
        return;
    if (route.links.count == 0 ||
        (route.type == S_IFREG && slice_ends(slice_of(route.real), ".md")))
        facts_add_route(survey, (struct fact){.reason = REASON_INSTRUCTIONS}, &route);
}

void survey_agents(struct survey *survey)
{
    const struct policy *policy = survey->policy;
    const struct fact state = {.reason = REASON_STATE, .type = S_IFDIR};
    char root[PATH_MAX], login[PATH_MAX], folder[PATH_MAX];

    for (size_t a = 0; a < policy->agent_count; a++) {
        const struct items *names = &policy->agents[a].instructions;

        if (!survey_agent_folders(survey, &policy->agents[a], root, login)) {
            survey->manifest.failed = true;
            return;
        }
        manifest_add(&survey->manifest, state, root, NULL);
        manifest_add(&survey->manifest, state, login, NULL);
        (void)slice_copy(
            slice_of(policy->places.workspace != NULL ? policy->places.workspace : "/"), folder,
            sizeof(folder));
        while (path_up(folder))
            for (size_t i = 0; i < names->count; i++)
                add_instructions(survey, folder, names->at[i].text);
    }
}
