#include "policy/files/plan.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "policy/files/propose.h"

static bool find_places(struct plan *plan, struct fault *fault)
{
    if (!reach_init(&plan->reach, plan->policy) ||
        !reach_workspace_folder(&plan->reach, plan->policy->places.workspace, plan->folder))
        return fault_errno(fault, "cannot follow the paths of home and of postern's own folders");
    /* Without it, or once an upgrade has removed the file, postern is not to be had inside. */
    if (realpath("/proc/self/exe", plan->program) == NULL)
        plan->program[0] = '\0';
    return true;
}

static bool check_whole(const struct plan *plan, struct fault *fault)
{
    if (plan->failed && plan->count == LAYOUT_ENTRIES_MAX)
        return fault_set(
            fault,
            "more than %d paths would be shown, hidden or protected one by one: name a smaller "
            "workspace with --workspace, or whole folders in place of patterns",
            LAYOUT_ENTRIES_MAX);
    if (plan->failed || plan->forbidden.failed || plan->triggers.failed || plan->blocked.failed ||
        plan->sockets.failed || plan->warnings.failed)
        return fault_memory(fault);
    return true;
}

static bool draw_up(struct plan *plan, struct fault *fault)
{
    if (!find_places(plan, fault) || !propose_grants(plan, fault) || !propose_guards(plan, fault) ||
        !propose_workspace(plan, fault))
        return false;
    propose_blocked(plan);
    if (plan->forbidden.count > 0)
        list_add(
            &plan->warnings,
            slice_of("git is writable, which is weaker: hooks and config stay read-only, but the "
                     "command can rewrite history and leave state that git acts on later"));
    return check_whole(plan, fault) && layout_settle(plan, fault) && check_whole(plan, fault);
}

struct plan *plan_build(const struct policy *policy, struct fault *fault)
{
    struct plan *plan = calloc(1, sizeof(*plan));

    if (plan == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    plan->policy = policy;
    if (!draw_up(plan, fault))
        plan_release(&plan);
    return plan;
}

void plan_free(struct plan *plan)
{
    if (plan == NULL)
        return;
    for (size_t i = 0; i < plan->count; i++) {
        free(plan->entries[i].path);
        free(plan->entries[i].text);
    }
    free(plan->entries);
    list_free(&plan->forbidden);
    list_free(&plan->triggers);
    list_free(&plan->blocked);
    list_free(&plan->sockets);
    list_free(&plan->warnings);
    buffer_free(&plan->scan.memory);
    reach_free(&plan->reach);
    free(plan);
}

void plan_release(struct plan **plan)
{
    plan_free(*plan);
    *plan = NULL;
}

const struct list *plan_warnings(const struct plan *plan)
{
    return &plan->warnings;
}

const struct list *plan_sockets(const struct plan *plan)
{
    return &plan->sockets;
}

bool plan_could_write(const struct plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct entry *entry = &plan->entries[i];
        if (entry->reason == REASON_REPOSITORY && entry->kind == ENTRY_WRITE) {
            AUTO_ROUTE struct route route = {0};
            if (!path_resolve("/", path, &route) || path_within(route.real, entry->path))
                return true;
        }
    }
    return reach_could_write(&plan->reach, path);
}
