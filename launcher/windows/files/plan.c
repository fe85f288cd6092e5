#include "launcher/windows/files/plan.h"

#include <stdlib.h>

#include "policy/files/origin.h"

void plan_add(struct plan *plan, const char *path, enum mark mark, bool required)
{
    struct step *steps = list_grow(plan->steps, plan->count, &plan->capacity, sizeof(*steps));

    if (steps != NULL)
        plan->steps = steps;
    list_add(&plan->paths, slice_of(path));
    plan->failed |= steps == NULL || plan->paths.failed;
    if (!plan->failed)
        steps[plan->count++] = (struct step){plan->paths.at[plan->paths.count - 1], mark, required};
}

/* The real home has no grant, and a container reads no more of the system than programs need. */
static bool is_closed_already(const struct entry *entry)
{
    return entry->reason == REASON_UNNEEDED ||
           (entry->reason == REASON_OWN_FOLDER && access_is_private(entry->above->access));
}

static void add_entry(struct plan *plan, const struct entry *entry)
{
    const bool required = entry->required || entry->reason == REASON_WORKSPACE;

    if (access_is_private(entry->access))
        plan_add(plan, entry->path, MARK_NONE, false);
    /* No copy can take a file's place, so the guard that it took over from remains. */
    switch (access_replaces(entry->access) ? entry->replaced : entry->access) {
    case ACCESS_HOME:
        plan_add(plan, entry->source, MARK_WRITE, true);
        break;
    case ACCESS_OVERLAY:
        list_printf(&plan->notices, "%s is read-only, since Windows cannot discard writes to it",
                    entry->path);
        break;
    case ACCESS_READ:
        plan_add(plan, entry->path, MARK_READ, required);
        break;
    case ACCESS_WRITE:
        plan_add(plan, entry->path, MARK_WRITE, required);
        break;
    case ACCESS_PROTECT:
        plan_add(plan, entry->path, MARK_PROTECT, required);
        break;
    case ACCESS_HIDE:
        if (!is_closed_already(entry))
            plan_add(plan, entry->path, MARK_HIDE, required);
        break;
    default:
        /* Copies are in the private home, links need no right, and programs are blocked by name. */
        break;
    }
}

/* The view has no entry for these, since it shows the whole system. Windows does not. */
static void add_reads_under_root(struct plan *plan, const struct view *view)
{
    const struct manifest *manifest = view->manifest;

    for (const struct fact *fact = manifest->facts; fact < manifest->facts + manifest->count;
         fact++) {
        if (fact->role == FACT_TARGET && fact->reason != REASON_ROOT &&
            access_for(view->policy, fact->reason) == ACCESS_READ &&
            view_find(view, fact->path) == view->entries)
            plan_add(plan, fact->path, MARK_READ, false);
    }
}

bool plan_add_view(struct plan *plan, const struct view *view, struct fault *fault)
{
    size_t forbidden = 0;

    if (view->manifest->draft != NULL)
        return fault_set(fault, "drafts are not available on Windows");
    if (view->entries[0].access != ACCESS_READ)
        return fault_set(fault, "Windows cannot open every drive to a sandbox, as mode = network "
                                "asks: use mode = workspace, with write lines");
    VIEW_EACH (entry, view) {
        /* A copy would lack what is hidden in it. The folder itself does not. */
        if (entry->above == NULL || (entry->redundant && !access_replaces(entry->above->access)))
            continue;
        if (entry->access == ACCESS_FORBID && entry->required)
            return origin_refuse(view->policy, entry->origin, fault,
                                 "Windows cannot keep %s from being made", entry->path);
        forbidden += entry->access == ACCESS_FORBID;
        add_entry(plan, entry);
    }
    add_reads_under_root(plan, view);
    if (forbidden > 0)
        list_add(&plan->notices,
                 slice_of("Windows cannot keep the command from adding files that git runs code "
                          "from. They are moved aside when it ends: do not run git until then"));
    if (view->sockets.count > 0)
        list_add(&plan->notices, slice_of("sockets lines have no effect on Windows"));
    return true;
}

static int compare_steps(const void *first, const void *second)
{
    const struct step *left = first, *right = second;
    const int order = path_compare(left->path, right->path);

    return order != 0 ? order : (int)left->mark - (int)right->mark;
}

void plan_sort(struct plan *plan)
{
    size_t kept = 0;

    if (plan->count > 0)
        qsort(plan->steps, plan->count, sizeof(*plan->steps), compare_steps);
    for (size_t i = 0; i < plan->count; i++) {
        struct step step = plan->steps[i];
        const struct step *last = kept > 0 ? &plan->steps[kept - 1] : NULL;

        if (last != NULL && strcmp(last->path, step.path) == 0 &&
            (last->mark == step.mark || mark_descends(step.mark))) {
            step.required |= last->required;
            kept--;
        }
        plan->steps[kept++] = step;
    }
    plan->count = kept;
}

const struct step *plan_at(const struct plan *plan, const char *path)
{
    size_t low = 0, high = plan->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (path_compare(plan->steps[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == plan->count || path_compare(plan->steps[low].path, path) != 0)
        return NULL;
    return mark_descends(plan->steps[low].mark) ? &plan->steps[low] : NULL;
}

const struct step *plan_find(const struct plan *plan, const char *path)
{
    const struct step *found = NULL;
    char folder[PATH_MAX];

    (void)slice_copy(slice_of(path), folder, sizeof(folder));
    do
        found = plan_at(plan, folder);
    while (found == NULL && path_up(folder));
    return found;
}

static void add_folders_above(const struct plan *plan, const struct step *step, struct plan *more)
{
    char folder[PATH_MAX];

    if (step->mark == MARK_WRITE)
        plan_add(more, step->path, MARK_PIN, false);
    (void)slice_copy(slice_of(step->path), folder, sizeof(folder));
    while (path_up(folder) && strcmp(folder, "/") != 0) {
        const struct step *over = plan_find(plan, folder);

        if (over != NULL && over->mark == MARK_WRITE)
            plan_add(more, folder, MARK_PIN, step->required && mark_is_guard(step->mark));
        else if (mark_shows(step->mark) && (over == NULL || !mark_shows(over->mark)))
            plan_add(more, folder, MARK_PASS, false);
    }
}

bool plan_finish(struct plan *plan, struct fault *fault)
{
    AUTO_PLAN struct plan more = {0};

    plan_sort(plan);
    for (size_t i = 0; i < plan->count; i++)
        add_folders_above(plan, &plan->steps[i], &more);
    plan_sort(&more);
    for (size_t i = 0; i < more.count; i++)
        plan_add(plan, more.steps[i].path, more.steps[i].mark, more.steps[i].required);
    plan_sort(plan);
    return !(plan->failed || more.failed || plan->notices.failed) || fault_memory(fault);
}

void plan_free(struct plan *plan)
{
    free(plan->steps);
    list_free(&plan->paths);
    list_free(&plan->notices);
    *plan = (struct plan){0};
}
