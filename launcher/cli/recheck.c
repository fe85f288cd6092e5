#include "launcher/cli/recheck.h"

#include "launcher/workspace/refusal.h"
#include "launcher/workspace/workspace.h"

/* Only the current workspace has a view. The records of others stay as they were logged. */
static void recheck_files(const struct policy *policy, struct summary_files *files)
{
    const char *here = policy->places.workspace != NULL ? policy->places.workspace : "";
    AUTO_WORKSPACE struct workspace *workspace =
        files->count > 0 ? workspace_open(policy, &(struct fault){0}) : NULL;
    struct record record;

    for (size_t i = 0; workspace != NULL && i < files->count; i++) {
        summary_files_record(&files->at[i], &record);
        /* One with no hint was kept by a line or flag, which only that run may have had. */
        files->at[i].is_allowed = strcmp(record.workspace, here) == 0 && record.hint[0] != '\0' &&
                                  refusal_is_lifted(workspace->view, &record);
    }
}

void recheck_summary(const struct arguments *arguments, const struct policy *policy,
                     struct summary *summary)
{
    const struct list *names = policy_commands(policy);

    recheck_files(policy, &summary->files);
    summary_judge(summary, policy->network.rules);
    for (size_t i = 0; i < names->count; i++) {
        struct fault fault;
        AUTO_POLICY struct policy *own =
            options_load_for(arguments, (struct policy_request){.program = names->at[i]}, &fault);

        if (own != NULL)
            summary_judge_command(summary, own->network.rules, names->at[i]);
        else
            fault_say("warning: %s", fault.text);
    }
}
