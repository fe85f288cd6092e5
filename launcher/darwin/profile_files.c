/*
 * The rules for files. A path's rule comes after those of the folders above it, and so wins.
 *
 * A rule on one operation, such as file-read-data, outranks any rule on its family, file-read*,
 * wherever that stands. So every grant and every guard here names the same operations, and the
 * narrower ones appear only afterwards, on single paths.
 */
#include <stdlib.h>
#include <string.h>

#include "launcher/darwin/profile.h"

#define READING "file-read* file-map-executable file-clone process-exec"
#define WRITING "file-write* file-link"

enum level {
    LEVEL_NONE,
    LEVEL_READ,
    LEVEL_WRITE,
};

struct rule {
    const char *path;
    enum level level;
    bool is_link;     /* it leads to a grant, so it can be followed although its folder is hidden */
    bool is_blocked;  /* not even its name is to be found */
    bool stays_empty; /* nothing is there, and a folder must not bring something */
    size_t order;     /* of two rules for one path, the later counts */
    size_t parameter;
    const struct rule *above; /* NULL for "/" */
};

struct rule_list {
    struct rule *at;
    size_t count;
    struct list paths; /* owns those in a draft */
};

/*
 * With no mounts, nothing can take the place of the host's file. A private folder, a copy and a
 * replacement are each reduced to what they leave of the host's.
 */
static enum level level_of(enum access access)
{
    switch (access) {
    case ACCESS_WRITE:
        return LEVEL_WRITE;
    case ACCESS_PROCESSES:
    case ACCESS_READ:
    case ACCESS_OVERLAY:
    case ACCESS_SOCKET:
    case ACCESS_PROTECT:
        return LEVEL_READ;
    default:
        return LEVEL_NONE;
    }
}

static void add(struct rule_list *rules, struct rule rule)
{
    rule.order = rules->count;
    rules->at[rules->count++] = rule;
}

static void add_entry(struct rule_list *rules, const struct view *view, const struct entry *entry)
{
    const char *workspace = view->policy->places.workspace, *draft = view->manifest->draft;
    const enum access access = access_replaces(entry->access) ? entry->replaced : entry->access;
    struct rule rule = {
        .path = entry->path,
        .level = level_of(access),
        .is_link = access == ACCESS_LINK,
        .is_blocked = access == ACCESS_BLOCK && entry->type == S_IFLNK,
        .stays_empty = entry->type == 0 && access_is_guard(access) &&
                       (access != ACCESS_HIDE || entry->required),
    };

    if (draft != NULL && path_within(entry->path, workspace)) {
        list_printf(&rules->paths, "%s%s", draft, entry->path + strlen(workspace));
        if (rules->paths.failed)
            return;
        rule.path = rules->paths.at[rules->paths.count - 1];
    }
    add(rules, rule);
    if (access == ACCESS_HOME)
        add(rules, (struct rule){.path = entry->source, .level = LEVEL_WRITE});
}

static int compare_rules(const void *first, const void *second)
{
    const struct rule *left = first, *right = second;
    const int order = path_compare(left->path, right->path);

    return order != 0 ? order : (left->order > right->order) - (left->order < right->order);
}

/* Sorts the rules, keeps one for a path, and links each to the one above it. */
static void nest(struct rule_list *rules)
{
    size_t kept = 0;

    qsort(rules->at, rules->count, sizeof(*rules->at), compare_rules);
    for (size_t i = 0; i < rules->count; i++) {
        struct rule rule = rules->at[i];

        if (i + 1 < rules->count && strcmp(rule.path, rules->at[i + 1].path) == 0)
            continue;
        rule.above = kept > 0 ? &rules->at[kept - 1] : NULL;
        while (rule.above != NULL && !path_within(rule.path, rule.above->path))
            rule.above = rule.above->above;
        rules->at[kept++] = rule;
    }
    rules->count = kept;
}

static bool gather(struct rule_list *rules, const struct profile_request *request)
{
    const struct view *view = request->view;

    rules->at = calloc(2 * view->count + request->own_count + 1, sizeof(*rules->at));
    if (rules->at == NULL)
        return false;
    VIEW_EACH (entry, view) {
        /* The view counts on a folder's replacement to hide what is in it, and there is none. */
        if (!entry->redundant || access_replaces(entry->above->access))
            add_entry(rules, view, entry);
    }
    if (view->manifest->draft != NULL)
        add(rules, (struct rule){.path = view->policy->places.workspace, .level = LEVEL_NONE});
    for (size_t i = 0; i < request->own_count; i++)
        add(rules,
            (struct rule){.path = request->own[i].path, .level = level_of(request->own[i].access)});
    nest(rules);
    return !rules->paths.failed;
}

/* Writes filters under one head for as long as it can. A head with no filter would match all. */
struct writer {
    struct profile *profile;
    const char *head; /* of the rule that is open, or NULL */
};

static void close_rule(struct writer *writer)
{
    if (writer->head != NULL)
        buffer_add_text(&writer->profile->text, ")\n");
    writer->head = NULL;
}

static void put(struct writer *writer, const char *head, const char *filter, size_t parameter)
{
    if (writer->head == NULL || strcmp(writer->head, head) != 0) {
        close_rule(writer);
        buffer_printf(&writer->profile->text, "(%s", head);
        writer->head = head;
    }
    profile_add_filter(writer->profile, filter, parameter);
}

static void put_path(struct writer *writer, const char *head, const char *path)
{
    put(writer, head, "literal", profile_add_parameter(writer->profile, slice_of(path)));
}

static void put_comment(struct writer *writer, const char *text)
{
    close_rule(writer);
    buffer_printf(&writer->profile->text, "\n; %s\n", text);
}

/* "/" always gets a rule, since "default" does not cover all of these operations. */
static void put_level(struct writer *writer, const struct rule_list *rules, enum level level,
                      const char *allow, const char *deny)
{
    for (const struct rule *rule = rules->at; rule < rules->at + rules->count; rule++) {
        const bool is_allowed = rule->level >= level;

        if (rule->above == NULL || is_allowed != (rule->above->level >= level))
            put(writer, is_allowed ? allow : deny, "subpath", rule->parameter);
    }
}

/* Puts each folder that lies above a chosen rule's path and has this level, once. */
static void put_folders_above(struct writer *writer, const struct rule_list *rules,
                              const char *head, enum level level,
                              bool (*is_chosen)(const struct rule *))
{
    const char *previous = "/";
    char folder[PATH_MAX];

    for (const struct rule *rule = rules->at; rule < rules->at + rules->count; rule++) {
        const struct rule *decides = rule->above;

        if (decides == NULL || !is_chosen(rule))
            continue;
        (void)slice_copy(slice_of(rule->path), folder, sizeof(folder));
        while (path_up(folder) && strcmp(folder, "/") != 0 && !path_beneath(previous, folder)) {
            while (!path_within(folder, decides->path))
                decides = decides->above;
            if (decides->level == level)
                put_path(writer, head, folder);
        }
        previous = rule->path;
    }
}

static bool is_shown(const struct rule *rule)
{
    return rule->level != LEVEL_NONE || rule->is_link;
}

static bool is_not_writable(const struct rule *rule)
{
    return rule->level != LEVEL_WRITE;
}

static bool stays_empty(const struct rule *rule)
{
    return rule->stays_empty;
}

/* realpath looks at each folder on its way, and ls and git at each name that they list. */
static void put_names(struct writer *writer, const struct rule_list *rules,
                      const struct list *listable)
{
    static const char head[] = "allow file-read-metadata";

    put_comment(writer, "Names that can be looked at, but not opened.");
    buffer_add_text(&writer->profile->text, "(allow file-test-existence)\n");
    for (const struct rule *rule = rules->at; rule < rules->at + rules->count; rule++)
        if (rule->level == LEVEL_NONE && !rule->is_blocked && rule->above != NULL &&
            (rule->is_link || rule->above->level != LEVEL_NONE))
            put(writer, head, "literal", rule->parameter);
    put_folders_above(writer, rules, head, LEVEL_NONE, is_shown);
    for (size_t i = 0; listable != NULL && i < listable->count; i++)
        put_path(writer, "allow file-read-metadata file-read-data", listable->at[i]);
}

/* Rules match paths, so a guarded file would lose its rule if a folder above it were renamed. */
static void put_pins(struct writer *writer, const struct rule_list *rules)
{
    static const char head[] = "deny file-write-unlink";

    put_comment(writer, "What stays in place: each writable root, and the folders above a guard.");
    for (const struct rule *rule = rules->at; rule < rules->at + rules->count; rule++)
        if (rule->level == LEVEL_WRITE && rule->above != NULL)
            put(writer, head, "literal", rule->parameter);
    put_folders_above(writer, rules, head, LEVEL_WRITE, is_not_writable);
    put_folders_above(writer, rules, "deny file-write-create", LEVEL_WRITE, stays_empty);
}

bool profile_add_files(struct profile *profile, const struct profile_request *request)
{
    struct rule_list rules = {0};
    struct writer writer = {.profile = profile};
    const bool is_gathered = gather(&rules, request);

    if (is_gathered) {
        for (size_t i = 0; i < rules.count; i++)
            rules.at[i].parameter = profile_add_parameter(profile, slice_of(rules.at[i].path));
        put_comment(&writer, "Reading.");
        put_level(&writer, &rules, LEVEL_READ, "allow " READING, "deny " READING);
        put_comment(&writer, "Writing. A hard link would give a file a second path.");
        put_level(&writer, &rules, LEVEL_WRITE, "allow " WRITING, "deny " WRITING);
        put_names(&writer, &rules, request->listable);
        put_pins(&writer, &rules);
        close_rule(&writer);
    }
    free(rules.at);
    list_free(&rules.paths);
    return is_gathered;
}
