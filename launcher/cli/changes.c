#include "launcher/cli/changes.h"

#include <stdlib.h>
#include <unistd.h>

#include "launcher/cli/consent.h"
#include "launcher/cli/options.h"
#include "launcher/workspace/changes/apply.h"
#include "launcher/workspace/changes/guarded.h"
#include "launcher/workspace/changes/snapshot.h"
#include "policy/config/places.h"

/* A relative path starts here, as for git, or at the workspace if this is outside it. */
static bool add_path(struct changes_command *command, const char *typed, struct fault *fault)
{
    const char *top = command->tree.path;
    AUTO_BUFFER struct buffer path = {0};
    AUTO_ROUTE struct route above = {0};
    char here[PATH_MAX];
    const bool is_inside = getcwd(here, sizeof(here)) != NULL && path_within(here, top);

    buffer_add_text(&path, typed);
    if (typed[0] == '\0')
        return fault_set(fault, "an empty word names no path");
    if (!places_make_absolute(&path, is_inside ? here : top, fault))
        return false;
    /* The workspace may have been reached through a link, but no link within it is followed. */
    for (const char *end = path.at; *end != '\0';) {
        end = strchrnul(end + 1, '/');
        (void)slice_copy((struct slice){path.at, (size_t)(end - path.at)}, here, sizeof(here));
        if (path_resolve("/", here, &above) && strcmp(above.real, top) == 0) {
            list_add(&command->paths, slice_of(end + (*end == '/')));
            return !command->paths.failed || fault_memory(fault);
        }
    }
    return fault_set(fault, "%s is not in the workspace %s", typed, top);
}

/* A run whose postern was killed has a snapshot, and no list of changes yet. */
static bool record_late(struct changes_command *command, const char *name, struct fault *fault)
{
    if (!changeset_open(&command->set, command->tree.group, name, CHANGESET_LOCK, fault))
        return false;
    if (snapshot_is_whole(&command->set) && !snapshot_is_recorded(&command->set))
        fault_say("%s was cut short, so all that has changed since it started counts as its work",
                  name);
    return snapshot_record(&command->set, command->tree.folder, fault);
}

static bool open_set(struct changes_command *command, enum changeset_choice choice,
                     enum changeset_access access, struct fault *fault)
{
    const char *given = arguments_value(command->arguments, "draft");
    struct changeset *set = &command->set;
    AUTO_BUFFER struct buffer name = {0};

    changeset_sweep(command->tree.group);
    if (given != NULL && given[0] != '\0')
        buffer_add_text(&name, given);
    else if (!changeset_choose(command->tree.group,
                               given != NULL && choice == CHOOSE_EITHER ? CHOOSE_DRAFT : choice,
                               &name, fault))
        return getenv(POLICY_INSIDE_VARIABLE) != NULL &&
               fault_set(fault, "drafts and undo are not in reach of a sandbox: run this outside");
    if (!changeset_open(set, command->tree.group, buffer_text(&name), access, fault))
        return false;
    if ((access != CHANGESET_READ || set->run != 0) && changeset_is_running(set))
        return fault_set(fault, "%s%s is still running: end that run first",
                         set->run == 0 ? "draft " : "", set->name);
    return true;
}

static void hold_what_is_left(struct changes_command *command)
{
    AUTO_LIST struct list notices = {0};

    guarded_hold(access(command->set.path, F_OK) == 0 ? &command->set : NULL, &command->tree,
                 &notices);
    for (size_t i = 0; i < notices.count; i++)
        fault_say("%s", notices.at[i]);
}

int changes_command_run(const struct arguments *arguments, enum changeset_choice choice,
                        enum changeset_access access,
                        bool (*act)(struct changes_command *command, struct fault *fault))
{
    struct fault fault;
    AUTO_POLICY struct policy *policy = options_load_policy(arguments, 0, &fault);
    AUTO_WORKSPACE struct workspace *workspace =
        policy != NULL ? workspace_open(policy, &fault) : NULL;
    struct changes_command command = {
        arguments, WORK_TREE_CLOSED, CHANGESET_CLOSED, {0}, REVIEW_CLOSED};
    bool has_acted = workspace != NULL && work_tree_open(&command.tree, workspace, &fault);

    for (size_t i = 0; has_acted && i < arguments->operand_count; i++)
        has_acted = add_path(&command, arguments->operands[i], &fault);
    has_acted = has_acted && open_set(&command, choice, access, &fault);
    command.tree.settles_copies = has_acted && strcmp(command.set.name, CHANGESET_PARTIAL) == 0;
    has_acted = has_acted && act(&command, &fault);
    if (!has_acted)
        fault_say("%s", fault.text);
    if (command.tree.settles_copies && access != CHANGESET_READ)
        hold_what_is_left(&command);
    review_free(&command.review);
    list_free(&command.paths);
    changeset_close(&command.set);
    work_tree_close(&command.tree);
    return has_acted ? STATUS_OK : policy == NULL ? STATUS_USAGE : STATUS_FAILED;
}

bool changes_command_review(struct changes_command *command, bool is_reversed, struct fault *fault)
{
    char name[sizeof(command->set.name)];

    (void)slice_copy(slice_of(command->set.name), name, sizeof(name));
    return (command->set.run == 0 || snapshot_is_recorded(&command->set) ||
            record_late(command, name, fault)) &&
           review_open(&command->review, &command->tree, &command->set, &command->paths,
                       is_reversed, fault);
}

static bool ask(const void *arguments, const char *question, struct fault *fault)
{
    return consent_ask(arguments, question, fault);
}

bool changes_command_apply(struct changes_command *command, bool is_reversed, struct fault *fault)
{
    const struct apply_consent consent = {arguments_has(command->arguments, "yes"), ask,
                                          command->arguments};

    return changes_command_review(command, is_reversed, fault) &&
           apply_review(&command->review, &consent, fault);
}
