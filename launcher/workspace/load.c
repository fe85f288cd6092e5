#include "launcher/workspace/load.h"

#include "launcher/workspace/workspace.h"
#include "policy/config/internal.h"

/* Access changes only at an entry, so the entries of the two views are all that need comparing. */
static bool gives_no_more_at(const struct view *entries, const struct view *view,
                             const struct view *pinned)
{
    VIEW_EACH (entry, entries) {
        for (int write = 0; write <= 1; write++)
            if (view_allows(view, entry->path, write) && !view_allows(pinned, entry->path, write))
                return false;
    }
    return true;
}

static bool gives_no_more(const struct policy *policy, struct policy_request request)
{
    struct fault unused;

    request.options |= LOAD_PINNED;

    AUTO_POLICY struct policy *pinned = policy_load(&request, &unused);
    if (pinned == NULL || !pinned->internal->trust.holds)
        return false;

    AUTO_WORKSPACE struct workspace *before = workspace_open(pinned, &unused);
    AUTO_WORKSPACE struct workspace *after = workspace_open(policy, &unused);
    return before != NULL && after != NULL &&
           gives_no_more_at(before->view, after->view, before->view) &&
           gives_no_more_at(after->view, after->view, before->view);
}

struct policy *load_policy_for_workspace(struct policy_request request, struct fault *fault)
{
    struct policy_request hopeful = request;

    hopeful.options |= LOAD_NARROWED_PATHS;

    struct policy *policy = policy_load(&hopeful, fault);
    if (policy == NULL || !policy->internal->trust.narrows_paths || gives_no_more(policy, hopeful))
        return policy;
    policy_free(policy);
    return policy_load(&request, fault);
}
