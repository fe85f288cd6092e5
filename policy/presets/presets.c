#include "policy/presets/presets.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/spelling.h"
#include "policy/config/places.h"
#include "policy/config/sources.h"
#include "policy/config/value.h"

/*
 * In the order of search. The folder of a --config file comes last because a sandbox may be able to
 * write there, and must not be able to replace a preset by adding a file.
 */
enum shelf {
    SHELF_USER,
    SHELF_SYSTEM,
    SHELF_BUILT_IN,
    SHELF_BESIDE_CONFIG,
    SHELVES,
};

/* Their hosts depend on the machine. */
static const char *const made_by_init[] = {"npm", "apt", "conda"};

static void add_shelf_folder(const struct places *places, enum shelf shelf, struct buffer *out)
{
    if (shelf == SHELF_BESIDE_CONFIG)
        places_add_folder_of(places->user_file, out);
    else
        buffer_add_text(out, shelf == SHELF_USER ? places->config_folder : places->system_folder);
    buffer_add_text(out, "/presets");
}

/* The system file's meaning must not depend on any file of the user's. */
static bool may_search(enum layer layer, enum shelf shelf)
{
    if (layer == LAYER_SYSTEM)
        return shelf == SHELF_SYSTEM || shelf == SHELF_BUILT_IN;
    return layer != LAYER_WORKSPACE || shelf != SHELF_BESIDE_CONFIG;
}

struct preset presets_find_built_in(struct slice name)
{
    for (const struct built_in_preset *each = presets_built_in; each->name != NULL; each++)
        if (slice_is(name, each->name + 1))
            return (struct preset){each->name, slice_of(each->text)};
    return (struct preset){0};
}

static bool find_file(struct policy *policy, const struct policy *old, enum shelf shelf,
                      struct slice name, struct preset *preset, struct fault *fault)
{
    AUTO_BUFFER struct buffer path = {0};
    struct source source;

    add_shelf_folder(&policy->places, shelf, &path);
    buffer_printf(&path, "/%.*s.ini", SLICE_ARGS(name));
    if (path.failed)
        return fault_memory(fault);
    if (!sources_read(policy, old, path.at, shelf == SHELF_SYSTEM ? LAYER_SYSTEM : LAYER_USER,
                      &source, &preset->text, fault))
        return false;
    preset->file = source.exists ? source.path : NULL;
    return true;
}

static bool is_open(const struct preset_query *query, const char *file)
{
    for (size_t i = 0; i < query->open_count; i++)
        if (strcmp(query->open[i], file) == 0)
            return true;
    return false;
}

static bool explain_missing(const struct places *places, const struct preset_query *query,
                            struct fault *fault)
{
    AUTO_LIST struct list names = {0};
    struct spelling spelling = {.typed = query->name};

    if (query->layer == LAYER_SYSTEM)
        return fault_set(fault, "@%.*s is neither built in nor in %s/presets",
                         SLICE_ARGS(query->name), places->system_folder);
    for (size_t i = 0; i < COUNT_OF(made_by_init); i++)
        if (slice_is(query->name, made_by_init[i]))
            return fault_set(fault,
                             "@%s has no built-in hosts: run \"postern init\", which asks %s for "
                             "the registry that it uses",
                             made_by_init[i], made_by_init[i]);
    presets_list(places, &names);
    for (size_t i = 0; i < names.count; i++)
        spelling_offer(&spelling, names.at[i]);
    return fault_set(fault, "unknown preset @%.*s; did you mean @%s? (see: postern presets)",
                     SLICE_ARGS(query->name), spelling.nearest != NULL ? spelling.nearest : "");
}

bool presets_find(struct policy *policy, const struct policy *old, const struct preset_query *query,
                  struct preset *preset, struct fault *fault)
{
    bool passed_over = false;

    if (!value_is_name(query->name, "-_."))
        return fault_set(fault,
                         "\"@%.*s\" is not a preset's name, which is at most %d letters, digits "
                         "and the marks - _ .",
                         SLICE_ARGS(query->name), VALUE_NAME_MAX);
    for (enum shelf shelf = 0; shelf < SHELVES; shelf++) {
        if (!may_search(query->layer, shelf))
            continue;
        if (shelf == SHELF_BUILT_IN)
            *preset = presets_find_built_in(query->name);
        else if (!find_file(policy, old, shelf, query->name, preset, fault))
            return false;
        if (preset->file != NULL && !is_open(query, preset->file))
            return true;
        passed_over |= preset->file != NULL;
    }
    if (passed_over)
        return fault_set(fault, "@%.*s names itself", SLICE_ARGS(query->name));
    return explain_missing(&policy->places, query, fault);
}

static void add_name(struct list *names, struct slice name)
{
    for (size_t i = 0; i < names->count; i++)
        if (slice_is(name, names->at[i]))
            return;
    if (value_is_name(name, "-_."))
        list_add(names, name);
}

static void list_folder(const char *path, struct list *names)
{
    static const char extension[] = ".ini";
    DIR *folder = opendir(path);

    if (folder == NULL)
        return;
    for (const struct dirent *entry = readdir(folder); entry != NULL; entry = readdir(folder)) {
        const struct slice file = slice_of(entry->d_name);
        if (slice_ends(file, extension))
            add_name(names, (struct slice){file.at, file.length - strlen(extension)});
    }
    (void)closedir(folder);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void presets_list(const struct places *places, struct list *names)
{
    for (const struct built_in_preset *each = presets_built_in; each->name != NULL; each++)
        add_name(names, slice_of(each->name + 1));
    for (enum shelf shelf = 0; shelf < SHELVES; shelf++) {
        AUTO_BUFFER struct buffer folder = {0};
        if (shelf == SHELF_BUILT_IN)
            continue;
        add_shelf_folder(places, shelf, &folder);
        list_folder(buffer_text(&folder), names);
    }
    if (names->count > 0)
        qsort(names->at, names->count, sizeof(*names->at), by_name);
}
