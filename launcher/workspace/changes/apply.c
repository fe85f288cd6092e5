#include "launcher/workspace/changes/apply.h"

#include <stdio.h>
#include <stdlib.h>

#include "launcher/workspace/changes/apply_files.h"
#include "launcher/workspace/changes/apply_git.h"
#include "launcher/workspace/changes/draft.h"
#include "launcher/workspace/changes/git_part.h"
#include "launcher/workspace/changes/ignored.h"
#include "launcher/workspace/changes/show.h"
#include "launcher/workspace/changes/snapshot.h"
#include "policy/base/clone.h"
#include "policy/base/path.h"

#define EACH_CHANGE(change, review)                       \
    for (struct change * (change) = (review)->changes.at; \
         (change) < (review)->changes.at + (review)->changes.count; (change)++)
#define EACH_HISTORY(history, review)                      \
    for (struct history * (history) = (review)->histories; \
         (history) < (review)->histories + (review)->history_count; (history)++)
#define EACH_MOVE(move, history)                                                                \
    for (struct move * (move) = (history)->moves; (move) < (history)->moves + (history)->count; \
         (move)++)

enum {
    NAMES_SAID_MAX = 50
};

struct applying {
    struct review *review;
    bool is_draft;
    struct list agreed;  /* guarded files and folders that have had their yes */
    struct list waiting; /* those that have not */
    bool takes_history;
};

static const char *command_of(const struct applying *applying)
{
    return applying->review->is_reversed ? "undo" : "apply";
}

static bool is_open(const struct change *change)
{
    return change->state == CHANGE_PENDING || change->state == CHANGE_CONFLICT;
}

/* Naming a folder above a guarded path does not agree to it. */
static bool has_yes(struct applying *applying, const char *path, size_t guard_length)
{
    const struct list *named = applying->review->paths;
    char guard[PATH_MAX];

    (void)slice_copy((struct slice){path, guard_length}, guard, sizeof(guard));
    for (size_t i = 0; i < named->count; i++) {
        if (path_within(named->at[i], guard) && path_within(path, named->at[i]))
            return true;
    }
    if (list_has(&applying->agreed, guard))
        return true;
    if (!list_has(&applying->waiting, guard))
        list_add(&applying->waiting, slice_of(guard));
    return false;
}

/* The commit may have put a link there, which is the most that it could be guarded as. */
static size_t guard_length_in_commit(const struct review *review, const char *path)
{
    const size_t length = work_tree_guard_length(review->tree, path, S_IFLNK);

    return length > 0 ? length : strlen(path);
}

static bool move_has_yes(struct applying *applying, const struct move *move)
{
    bool has_all = true;

    for (size_t i = 0; i < move->guarded.count; i++)
        has_all &= has_yes(applying, move->guarded.at[i],
                           guard_length_in_commit(applying->review, move->guarded.at[i]));
    return has_all;
}

static bool names_guard_of_move(const struct review *review, const char *path)
{
    EACH_HISTORY(history, review)
    {
        EACH_MOVE(move, history)
        {
            for (size_t i = 0; move->fate != FATE_ASIDE && i < move->guarded.count; i++) {
                if (path_within(move->guarded.at[i], path) &&
                    strlen(path) >= guard_length_in_commit(review, move->guarded.at[i]))
                    return true;
            }
        }
    }
    return false;
}

/* Moving a branch while other files stay behind would make them look reverted. */
static bool takes_history(const struct review *review)
{
    bool names_guard = false;

    for (size_t i = 0; i < review->paths->count; i++)
        names_guard |= names_guard_of_move(review, review->paths->at[i]);
    EACH_CHANGE(change, review)
    names_guard &= change->is_named || change->part != PART_NONE || !is_open(change) ||
                   change->rule != RULE_FREE;
    return names_guard || review_names_all(review);
}

static void choose_history(struct applying *applying, struct history *history)
{
    bool has_all = applying->takes_history && history->problem.length == 0;

    EACH_MOVE(move, history)
    {
        const bool needs_yes = move->fate == FATE_FORWARD ||
                               (move->fate == FATE_HAPPENED && !applying->review->is_reversed);
        move->is_chosen = applying->takes_history && history->problem.length == 0 &&
                          (!needs_yes || move_has_yes(applying, move));
        has_all &= move->is_chosen;
    }
    /* A run's refs are files, and go together. A draft's are done with once all have arrived. */
    EACH_CHANGE(change, applying->review)
    {
        if (is_open(change) && change->part != PART_NONE &&
            review_history_of(applying->review, change) == history)
            change->is_chosen = has_all || (!applying->is_draft && change->is_chosen &&
                                            change->part != PART_REF && change->part != PART_INDEX);
    }
}

static void choose(struct applying *applying)
{
    struct review *review = applying->review;

    list_free(&applying->waiting);
    EACH_CHANGE(change, review)
    {
        const mode_t mode = change->new_mode != 0 ? change->new_mode : change->old_mode;
        change->is_chosen =
            is_open(change) &&
            (change->is_named || (change->part != PART_NONE && applying->takes_history)) &&
            (change->rule == RULE_FREE ||
             has_yes(applying, change->path,
                     work_tree_guard_length(review->tree, change->path, mode)));
    }
    EACH_HISTORY(history, review)
    choose_history(applying, history);
    apply_files_arrange(review);
}

static bool check_paths(const struct review *review, struct fault *fault)
{
    for (size_t i = 0; i < review->paths->count; i++) {
        const char *path = review->paths->at[i];
        const struct change *exact = changes_find(&review->changes, path);
        bool is_known = path[0] == '\0' || names_guard_of_move(review, path);
        EACH_CHANGE(change, review)
        is_known |= path_within(change->path, path);
        if (!is_known)
            return fault_set(fault, "nothing was changed: %s has no change to %s",
                             review->set->name, path);
        if (exact != NULL && exact->part != PART_NONE && review->set->run == 0)
            return fault_set(fault, "nothing was changed: postern never copies %s", path);
        if (exact != NULL && exact->state == CHANGE_BARRED && !names_guard_of_move(review, path))
            return fault_set(fault, "nothing was changed: %s: %s", path,
                             review_remark(review, exact));
    }
    return true;
}

static bool check_conflicts(const struct applying *applying, struct fault *fault)
{
    const struct review *review = applying->review;
    AUTO_LIST struct list staged = {0};
    size_t count = 0;

    EACH_HISTORY(history, review)
    {
        if (history->is_refused && applying->takes_history)
            return fault_set(fault, "nothing was changed: %s: %s. To take files only, name them",
                             history->repository, buffer_text(&history->problem));
        if (applying->is_draft && history->problem.length == 0 &&
            !apply_git_find_conflicts(review, history, &staged, fault))
            return false;
    }
    EACH_CHANGE(change, review)
    {
        if (change->is_chosen && change->state == CHANGE_CONFLICT && count++ < NAMES_SAID_MAX)
            fault_say("conflict: %s: it, or its folder, has changed in the workspace since",
                      change->path);
    }
    for (size_t i = 0; i < staged.count; i++) {
        if (count++ < NAMES_SAID_MAX)
            fault_say("conflict: %s: you have staged a change to it since", staged.at[i]);
    }
    return count == 0 ||
           fault_set(fault,
                     "nothing was changed. The other version is kept in %s/%s. Name only the other "
                     "paths to %s%s",
                     review->set->path, review->is_reversed ? "base" : "tree", command_of(applying),
                     applying->is_draft ? ", or merge by hand and then run: postern discard PATH"
                                        : "");
}

static bool has_work(const struct applying *applying)
{
    EACH_CHANGE(change, applying->review)
    {
        if (change->is_chosen && (change->part == PART_NONE || !applying->is_draft))
            return true;
    }
    EACH_HISTORY(history, applying->review)
    {
        EACH_MOVE(move, history)
        {
            if (applying->is_draft && move->is_chosen &&
                (move->fate == FATE_FORWARD || move->parked.length > 0))
                return true;
        }
    }
    return false;
}

static bool ask(struct applying *applying, const struct apply_consent *consent, struct fault *fault)
{
    const struct review *review = applying->review;
    const char *verb = review->is_reversed ? "Undo" : "Apply";
    AUTO_BUFFER struct buffer question = {0};
    struct fault refusal;

    if (consent->is_given)
        return true;
    buffer_printf(&question, "%s %s?", verb,
                  applying->waiting.count > 0 ? "these, but for the marked ones" : "these");
    if (has_work(applying) && !consent->ask(consent->context, buffer_text(&question), fault))
        return false;
    for (size_t i = 0; i < applying->waiting.count; i++) {
        const char *path = applying->waiting.at[i];
        const bool is_written = work_tree_rule(review->tree, path, S_IFREG) < RULE_PROTECTED;
        buffer_truncate(&question, 0);
        buffer_add_visible(&question, slice_of(path));
        buffer_printf(&question,
                      is_written ? " can run code on the host. %s the changes to it?"
                                 : " is hidden or protected. %s the commits that change it?",
                      verb);
        if (consent->ask(consent->context, buffer_text(&question), &refusal))
            list_add(&applying->agreed, slice_of(path));
    }
    return true;
}

/* It starts afresh, since a question may have stood for a long time. */
static bool plan(struct applying *applying, struct fault *fault)
{
    if (!apply_files_judge(applying->review, fault))
        return false;
    applying->takes_history = takes_history(applying->review);
    choose(applying);
    return (!applying->waiting.failed || fault_memory(fault)) && check_conflicts(applying, fault);
}

static bool write_all(const struct applying *applying, struct fault *fault)
{
    struct review *review = applying->review;
    const bool moves = applying->is_draft && applying->takes_history;

    EACH_HISTORY(history, review)
    {
        if (moves && history->problem.length == 0 && !apply_git_objects(review, history, fault))
            return false;
    }
    if (!apply_files_write(review, fault))
        return false;
    EACH_HISTORY(history, review)
    {
        if (moves && history->problem.length == 0 && !apply_git_moves(review, history, fault))
            return false;
    }
    return clone_flush(review->tree->folder) || fault_errno(fault, "cannot write the workspace");
}

static void say_waiting(const struct applying *applying)
{
    AUTO_BUFFER struct buffer words = {0};

    for (size_t i = 0; i < applying->waiting.count && i < NAMES_SAID_MAX; i++) {
        buffer_add_text(&words, applying->waiting.at[i][0] == '-' ? " ./" : " ");
        buffer_add_shell_word(&words, applying->waiting.at[i]);
    }
    if (applying->waiting.count > 0)
        fault_say("changes to guarded paths wait for a yes of their own; from the top of the "
                  "workspace: postern %s --draft=%s%s",
                  command_of(applying), applying->review->set->name, buffer_text(&words));
}

/* Returns how many changes are left that could still be made, and counts those that cannot. */
static size_t say_what_is_left(const struct applying *applying, size_t *barred)
{
    const struct review *review = applying->review;
    size_t open = 0;

    EACH_CHANGE(change, review)
    {
        /* A run's new folder stays for good if the user has put something in it. */
        open += is_open(change) && (applying->is_draft || change_has_content(change));
        if (change->state == CHANGE_BARRED && (*barred)++ < NAMES_SAID_MAX && change->is_named &&
            change->part == PART_NONE)
            fault_say("left %s as it is: %s", change->path, review_remark(review, change));
    }
    EACH_HISTORY(history, review)
    {
        if (history->problem.length > 0)
            fault_say("the commits in %s did not arrive: %s", history->repository,
                      buffer_text(&history->problem));
        EACH_MOVE(move, history)
        {
            if (!move->is_chosen && move->fate == FATE_FORWARD && history->problem.length == 0)
                fault_say("%.*s has not moved yet", SLICE_ARGS(refs_short(move->name)));
        }
    }
    say_waiting(applying);
    return open;
}

/* A policy that a run has left in the workspace can hide or protect all that the run destroyed. */
static bool may_bar_itself(const struct review *review, size_t barred)
{
    if (barred == 0 || !review->is_reversed ||
        changes_find(&review->changes, ".postern.ini") == NULL)
        return false;
    fault_say("%s changed .postern.ini. If lines there kept paths from being restored: once the "
              "file is as it was, run postern undo again",
              review->set->name);
    return true;
}

static bool conclude(const struct applying *applying, bool has_worked, struct fault *fault)
{
    const struct review *review = applying->review;
    struct changeset *set = review->set;
    size_t barred = 0;
    const size_t open = say_what_is_left(applying, &barred);

    if (!applying->is_draft) {
        if (has_worked)
            printf("%s To take that back: postern %s --draft=%s\n",
                   review->is_reversed ? "Undone." : "Brought back.",
                   review->is_reversed ? "apply" : "undo", set->name);
        else
            printf("Nothing was left to %s.\n", review->is_reversed ? "undo" : "bring back");
        (void)fflush(stdout);
        return may_bar_itself(review, barred) || open > 0 || (barred > 0 && !has_worked) ||
               snapshot_set_undone(set, review->is_reversed, fault);
    }
    if (open + barred > 0) {
        printf("%s Draft %s is kept, with the rest, in %s/tree\n",
               has_worked ? "Applied." : "Nothing was applied.", set->name, set->path);
        return draft_settle(set, review->tree->folder, &review->changes, fault);
    }
    printf("%s Draft %s is removed.\n", has_worked ? "Applied." : "Nothing was left to apply.",
           set->name);
    return changeset_remove(set, fault);
}

static bool take_steps(struct applying *applying, const struct apply_consent *consent,
                       struct fault *fault)
{
    if (!check_paths(applying->review, fault) || !plan(applying, fault) ||
        !show_plan(applying->review, applying->takes_history, fault) ||
        !ask(applying, consent, fault) || (!consent->is_given && !plan(applying, fault)))
        return false;

    const bool has_worked = has_work(applying);
    if (write_all(applying, fault))
        return conclude(applying, has_worked, fault);

    const struct fault cause = *fault;
    return fault_set(fault, "%s. Nothing is lost: put that right, and run postern %s again",
                     cause.text, command_of(applying));
}

bool apply_review(struct review *review, const struct apply_consent *consent, struct fault *fault)
{
    struct applying applying = {.review = review, .is_draft = review->set->run == 0};
    const bool applied = take_steps(&applying, consent, fault);

    list_free(&applying.agreed);
    list_free(&applying.waiting);
    return applied;
}
