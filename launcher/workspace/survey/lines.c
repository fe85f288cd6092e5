/* Surveys the paths that the lines of [filesystem] name. Patterns in the workspace: names.c. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "launcher/workspace/survey/steps.h"
#include "policy/base/spelling.h"
#include "policy/files/origin.h"

/* Whether a credential or a cache belongs at a path in home, or with `beneath`, under it. */
static bool is_kept_apart(const struct survey *survey, const char *path, bool beneath)
{
    if (!path_within(path, survey->reach.home))
        return false;

    const char *name = path_after(path, survey->reach.home);
    if (name[0] == '\0')
        return beneath;
    for (const char *const *known = known_credentials; *known != NULL; known++) {
        if (beneath ? path_beneath(*known, name) : strcmp(*known, name) == 0)
            return true;
    }
    for (const struct known_cache *cache = known_caches; cache->names != NULL; cache++) {
        if (beneath ? path_beneath(cache->path, name) : strcmp(cache->path, name) == 0)
            return true;
    }
    return false;
}

/*
 * Records a folder child by child. A mask over a credential in it would be off for a moment
 * whenever the host made or replaced that file; what was never brought in cannot show.
 */
static void add_in_parts(struct survey *survey, struct fact model, const char *folder)
{
    AUTO_LIST struct list paths = {0};
    struct stat status;

    model.named_length = strlen(folder);
    path_list_children(folder, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.at[i];
        if (is_kept_apart(survey, path, false) || path_within(path, survey->reach.config) ||
            path_within(path, survey->reach.state))
            continue;
        if (is_kept_apart(survey, path, true) && lstat(path, &status) == 0 &&
            S_ISDIR(status.st_mode))
            path_list_children(path, &paths);
        else
            facts_add_name(survey, model, path);
    }
    survey->manifest.failed |= paths.failed;
}

static void warn_of_missing(struct survey *survey, struct origin origin, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};

    path_show(&text, path, survey->reach.home);
    buffer_add_text(&text, " does not exist, so the sandbox goes without it");
    origin_warn(survey->policy, origin, &survey->manifest.warnings, buffer_text(&text));
}

static bool add_grant(struct survey *survey, struct fact model, const char *base, const char *path,
                      struct fault *fault)
{
    const struct policy *policy = survey->policy;
    AUTO_ROUTE struct route route = {0};

    if (!path_resolve(base, path, &route))
        return origin_refuse(policy, model.origin, fault, "cannot follow %s: %s", path,
                             strerror(errno));

    const char *link = reach_doubtful_link(&survey->reach, &route);
    if (link != NULL)
        return origin_refuse(policy, model.origin, fault,
                             "%s is a link that a sandbox could have made, and it leads to %s: if "
                             "you mean that path, name it instead",
                             link, route.real);
    if (path_within(route.real, "/proc") || path_within(route.real, "/run/postern") ||
        strcmp(route.real, "/run") == 0 || strcmp(route.real, "/dev") == 0)
        return origin_refuse(policy, model.origin, fault,
                             "the sandbox has a %s of its own: name what you need from it instead",
                             route.real);
    if (model.reason == REASON_SOCKET_LINE && route.type != 0 && route.type != S_IFSOCK)
        return origin_refuse(policy, model.origin, fault,
                             "%s is not a socket: name the socket's own file", path);

    if (route.type == 0 && model.reason == REASON_CACHE)
        route.type = S_IFDIR; /* made at launch */
    if (route.type == 0)
        warn_of_missing(survey, model.origin, path);
    else if (model.reason == REASON_READ_LINE && route.links.count == 0 &&
             is_kept_apart(survey, route.real, true))
        add_in_parts(survey, model, route.real);
    else
        facts_add_route(survey, model, &route);
    return true;
}

/* The paths that a line stands for. A relative pattern in a guard is left to the scan. */
static bool list_paths(struct survey *survey, struct fact model, bool guard, const char *text,
                       struct list *paths)
{
    const bool pattern = path_has_wildcards(text);
    const bool exists = pattern && path_is_absolute(text) && access(text, F_OK) == 0;

    /* A file that is called like a guard's pattern must not stand in for its matches. */
    if (pattern && path_is_absolute(text) && (guard || !exists) &&
        !facts_list_matches(survey, model, text, paths))
        return false;
    if (guard ? !pattern || exists : paths->count == 0)
        list_add(paths, slice_of(text));
    survey->manifest.failed |= paths->failed;
    return true;
}

static bool add_items(struct survey *survey, enum file_reason reason, const struct items *items,
                      struct fault *fault)
{
    const char *workspace = survey->policy->places.workspace;
    const char *base = workspace != NULL ? workspace : survey->reach.home;
    const bool guard = access_is_guard(access_for(survey->policy, reason));

    for (const struct item *item = items->at; item != NULL && item < items->at + items->count;
         item++) {
        const struct fact model = {.reason = reason, .origin = item->origin};
        AUTO_LIST struct list paths = {0};

        if (!list_paths(survey, model, guard, item->text, &paths))
            return origin_refuse(survey->policy, item->origin, fault,
                                 "%s would have more than %d folders searched: start it in a "
                                 "smaller folder, or name whole folders",
                                 item->text, SCAN_FOLDERS_MAX);
        for (size_t i = 0; i < paths.count; i++) {
            if (!guard && !add_grant(survey, model, base, paths.at[i], fault))
                return false;
            if (guard && (workspace != NULL || path_is_absolute(paths.at[i])))
                facts_add_guard(survey, model, base, paths.at[i]);
        }
    }
    return true;
}

static bool add_caches(struct survey *survey, const struct item *item, struct fault *fault)
{
    const struct fact model = {.reason = REASON_CACHE, .origin = item->origin};
    struct spelling spelling = {.typed = slice_of(item->text)};
    bool known = false;

    for (const struct known_cache *cache = known_caches; cache->names != NULL; cache++) {
        if (strchr(cache->names, ' ') == NULL)
            spelling_offer(&spelling, cache->names);
        if (!reach_names_cache(item->text, cache))
            continue;
        known = true;
        if (!add_grant(survey, model, survey->reach.home, cache->path, fault))
            return false;
    }
    return known || origin_refuse(survey->policy, item->origin, fault,
                                  "trust_caches knows no tool \"%s\"; the nearest is \"%s\". Share "
                                  "another tool's cache with a write line",
                                  item->text, spelling.nearest);
}

static bool add_state(struct survey *survey, const struct state_folder *state, struct fault *fault)
{
    AUTO_BUFFER struct buffer path = {0};

    if (state->name[0] == '\0' || state->name[0] == '.' || strchr(state->name, '/') != NULL)
        return origin_refuse(
            survey->policy, state->origin, fault,
            "the state name \"%s\" must be one word that does not start with a dot", state->name);
    buffer_printf(&path, "%s/" REACH_STATES "/%s", survey->reach.state, state->name);
    if (path.failed)
        return fault_memory(fault);
    manifest_add(&survey->manifest, (struct fact){.reason = REASON_STATE, .type = S_IFDIR}, path.at,
                 NULL);
    return true;
}

bool survey_lines(struct survey *survey, struct fault *fault)
{
    const struct policy *policy = survey->policy;

    for (size_t i = 0; i < policy->filesystem.trust_caches.count; i++) {
        if (!add_caches(survey, &policy->filesystem.trust_caches.at[i], fault))
            return false;
    }
    for (size_t i = 0; i < policy->filesystem.state_count; i++) {
        if (!add_state(survey, &policy->filesystem.states[i], fault))
            return false;
    }
    return add_items(survey, REASON_READ_LINE, &policy->filesystem.read, fault) &&
           add_items(survey, REASON_WRITE_LINE, &policy->filesystem.write, fault) &&
           add_items(survey, REASON_SOCKET_LINE, &policy->filesystem.sockets, fault) &&
           add_items(survey, REASON_HIDE_LINE, &policy->filesystem.hide, fault) &&
           add_items(survey, REASON_PROTECT_LINE, &policy->filesystem.protect, fault);
}
