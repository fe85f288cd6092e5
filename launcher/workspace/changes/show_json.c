/* A review as one JSON object. Files are written one at a time, so their number costs nothing. */
#include <jansson.h>
#include <stdlib.h>

#include "launcher/workspace/changes/ignored.h"
#include "launcher/workspace/changes/show.h"

/* JSON has no way to carry bytes that are not UTF-8, so such text is shown as on a terminal. */
static json_t *text_of(struct slice bytes)
{
    AUTO_BUFFER struct buffer visible = {0};
    json_t *text = json_stringn(bytes.length > 0 ? bytes.at : "", bytes.length);

    for (struct slice line; text == NULL && bytes.length > 0;) {
        const bool has_end = slice_cut(&bytes, '\n', &line);
        patch_add_visible(&visible, line);
        buffer_add_text(&visible, has_end ? "\n" : "");
    }
    return text != NULL || visible.failed ? text : json_string(buffer_text(&visible));
}

static json_t *text_or_null(const char *text)
{
    return text != NULL && text[0] != '\0' ? text_of(slice_of(text)) : json_null();
}

static json_t *array_of(const struct list *list)
{
    json_t *array = json_array();

    for (size_t i = 0; array != NULL && i < list->count; i++) {
        if (json_array_append_new(array, text_of(slice_of(list->at[i]))) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static json_t *mode_of(uint16_t mode)
{
    return mode != 0 ? json_sprintf("%06o", mode) : json_null();
}

/* Takes `value`. */
static bool put(FILE *out, const char *before, json_t *value)
{
    const bool is_put = value != NULL && fputs(before, out) >= 0 &&
                        json_dumpf(value, out, JSON_ENSURE_ASCII | JSON_ENCODE_ANY) == 0;

    json_decref(value);
    return is_put;
}

static json_t *pack_move(const struct history *history, const struct move *move)
{
    static const char *const fates[] = {[FATE_HAPPENED] = "happened",
                                        [FATE_ARRIVED] = "arrived",
                                        [FATE_FORWARD] = "moves",
                                        [FATE_ASIDE] = "stays"};
    json_t *commits = json_array();

    for (const struct commit *commit = move->commits; commit < move->commits + move->shown_count;
         commit++) {
        if (json_array_append_new(commits, json_pack("{ss so so so}", "id", commit->id, "author",
                                                     text_of(slice_of(commit->author)), "subject",
                                                     text_of(slice_of(commit->subject)), "paths",
                                                     array_of(&commit->paths))) != 0) {
            json_decref(commits);
            return NULL;
        }
    }
    return json_pack(
        "{so so so so ss so so so sI so}", "repository", text_or_null(history->repository), "name",
        text_or_null(move->name), "from", text_or_null(move->from), "to", text_or_null(move->to),
        "fate", fates[history->problem.length > 0 ? FATE_ASIDE : move->fate], "why",
        text_or_null(history->problem.length > 0 ? history->problem.at : move->why), "arrives_as",
        text_or_null(move->parked.at), "guarded", array_of(&move->guarded), "commit_count",
        (json_int_t)move->commit_count, "commits", commits);
}

static bool put_refs(const struct review *review, FILE *out)
{
    const char *separator = "\n";
    bool is_put = fputs(",\n\"refs\": [", out) >= 0;

    for (size_t i = 0; i < review->history_count && review_names_all(review); i++) {
        const struct history *history = &review->histories[i];
        for (size_t j = 0; is_put && j < history->count; j++, separator = ",\n")
            is_put = put(out, separator, pack_move(history, &history->moves[j]));
    }
    return is_put;
}

static json_t *pack_file(const struct patch_file *file)
{
    static const char *const rules[] = {[RULE_FREE] = NULL,
                                        [RULE_GUARDED] = "guarded",
                                        [RULE_PROTECTED] = "protected",
                                        [RULE_HIDDEN] = "hidden"};
    const struct change *change = file->change;

    return json_pack("{so ss so so ss? sb sI sI ss? so}", "path", text_of(slice_of(change->path)),
                     "change", change_verb(change), "old_mode", mode_of(change->old_mode),
                     "new_mode", mode_of(change->new_mode), "guard", rules[change->rule], "binary",
                     file->is_binary, "added", (json_int_t)file->added, "removed",
                     (json_int_t)file->removed, "omitted", file->omitted, "patch",
                     text_of(buffer_slice(&file->text)));
}

static bool put_ignored(const struct review *review, FILE *out)
{
    size_t count;
    struct ignored_group *groups = ignored_group(review, &count);
    bool is_put = groups != NULL && fputs("],\n\"ignored\": [", out) >= 0;

    for (size_t i = 0; is_put && i < count; i++) {
        const struct ignored_group *group = &groups[i];
        const bool is_one = group->added + group->modified + group->deleted == 1;
        is_put = put(out, i > 0 ? ",\n" : "\n",
                     json_pack("{so sI sI sI}", "path",
                               text_of(is_one ? slice_of(group->first->path) : group->path),
                               "added", (json_int_t)group->added, "modified",
                               (json_int_t)group->modified, "deleted", (json_int_t)group->deleted));
    }
    free(groups);
    return is_put;
}

bool show_json(struct review *review, FILE *out, struct fault *fault)
{
    AUTO_PATCH struct patch patch = {.review = review};
    const char *separator = "\n";
    bool is_put = put(out, "{\"name\": ", json_string(review->set->name)) &&
                  put(out, ", \"kind\": ", json_string(review->set->run == 0 ? "draft" : "run")) &&
                  put(out, ", \"notes\": ", array_of(&review->notes)) && put_refs(review, out) &&
                  fputs("],\n\"files\": [", out) >= 0;

    for (const struct patch_file *file; is_put && (file = patch_next(&patch, fault)) != NULL;
         separator = ",\n")
        is_put = put(out, separator, pack_file(file));
    return !patch.failed && ((is_put && put_ignored(review, out) && fputs("]}\n", out) >= 0) ||
                             fault_errno(fault, "cannot write the JSON"));
}
