#include "logs/report/files.h"

#include <stdlib.h>

#include "logs/format/hash.h"
#include "policy/base/path.h"

#define READ_RULE "read = "

static void drop(struct summary_files *files, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        buffer_free(&files->at[i].packed);
    files->count -= count;
    memmove(files->at + first, files->at + first + count,
            (files->count - first) * sizeof(files->at[0]));
}

bool summary_files_add(struct summary_files *files, const struct record *record)
{
    const uint64_t key =
        hash_bytes(slice_of(record->path), hash_bytes(slice_of(record->access),
                                                      hash_bytes(slice_of(record->workspace), 0)));

    for (size_t i = files->count; i-- > 0;)
        if (files->at[i].key == key)
            drop(files, i, 1);
    if (files->count == SUMMARY_FILES_MAX) {
        drop(files, 0, SUMMARY_FILES_MAX / 2);
        files->has_dropped = true;
    }

    struct summary_file *grown =
        list_grow(files->at, files->count, &files->capacity, sizeof(*grown));
    if (grown == NULL)
        return false;
    files->at = grown;
    grown[files->count] = (struct summary_file){.key = key, .time_ms = record->time_ms};
    record_pack(record, &grown[files->count].packed);
    return !grown[files->count++].packed.failed;
}

void summary_files_record(const struct summary_file *file, struct record *record)
{
    record_unpack(record, buffer_slice(&file->packed));
    record->time_ms = file->time_ms;
    if (!file->is_allowed)
        return;
    record->hint[0] = record->caution[0] = '\0';
    (void)slice_copy(slice_of("allowed now"), record->detail, sizeof(record->detail));
}

static bool is_live(const struct record *record)
{
    return slice_starts(slice_of(record->hint), READ_RULE) && record->caution[0] == '\0';
}

/* Adds the path of a `read` rule, without its quotes. */
static void add_read_path(const char *rule, struct list *paths)
{
    struct slice path = slice_skip(slice_of(rule), strlen(READ_RULE));

    if (slice_starts(path, "\"") && path.length >= 2)
        path = (struct slice){path.at + 1, path.length - 2};
    list_add(paths, path);
}

/* A rule for a folder makes those for the files in it needless. */
static void add_live_rules(const struct list *rules, struct buffer *out)
{
    AUTO_LIST struct list paths = {0};

    for (size_t i = 0; i < rules->count; i++)
        add_read_path(rules->at[i], &paths);
    out->failed |= paths.failed;
    for (size_t i = 0; i < rules->count && !paths.failed; i++) {
        size_t above = 0;
        while (above < paths.count && !path_beneath(paths.at[i], paths.at[above]))
            above++;
        if (above < paths.count)
            continue;
        buffer_add_visible(out, slice_of(rules->at[i]));
        buffer_add_byte(out, '\n');
    }
}

static void add_comment(const char *first, const char *second, const char *third,
                        struct buffer *out)
{
    buffer_add_text(out, "; ");
    buffer_add_visible(out, slice_of(first));
    buffer_add_text(out, second);
    buffer_add_visible(out, slice_of(third));
    buffer_add_byte(out, '\n');
}

void summary_files_suggest(const struct summary_files *files, struct buffer *out)
{
    AUTO_LIST struct list live = {0}, seen = {0};
    AUTO_BUFFER struct buffer comments = {0};
    struct record record;

    for (size_t i = 0; i < files->count; i++) {
        summary_files_record(&files->at[i], &record);
        const char *rule = record.hint[0] != '\0' ? record.hint : record.path;
        if (files->at[i].is_allowed || list_has(&seen, rule))
            continue;
        list_add(&seen, slice_of(rule));
        if (is_live(&record)) {
            list_add(&live, slice_of(rule));
        } else if (record.hint[0] == '\0') {
            add_comment(record.path, " has no rule to add: ", record.detail, &comments);
        } else {
            add_comment("Left out", ", since ", record.caution, &comments);
            add_comment(record.hint, "", "", &comments);
        }
    }
    out->failed |= live.failed || seen.failed || comments.failed;
    if (seen.count == 0)
        return;
    buffer_add_text(out, "\n; Rules for the files that were traced. The command chose these too.\n"
                         "[filesystem]\n");
    add_live_rules(&live, out);
    buffer_add(out, buffer_slice(&comments));
}

void summary_files_free(struct summary_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        buffer_free(&files->at[i].packed);
    free(files->at);
}
