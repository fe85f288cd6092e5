#include "policy/files/layout.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

void layout_add(struct plan *plan, struct entry model, const char *path, const char *text)
{
    struct entry *entries = NULL;

    plan->overfull |= plan->count == LAYOUT_ENTRIES_MAX;
    if (!plan->overfull)
        entries = list_grow(plan->entries, plan->count, &plan->capacity, sizeof(*entries));
    if (entries == NULL) {
        plan->failed = true;
        return;
    }
    plan->entries = entries;
    model.path = strdup(path);
    model.text = text != NULL ? strdup(text) : NULL;
    entries[plan->count++] = model;
    plan->failed |= model.path == NULL || (text != NULL && model.text == NULL);
}

static void add_links(struct plan *plan, struct entry model, enum entry_kind kind,
                      const struct route *route)
{
    model.kind = kind;
    model.type = S_IFLNK;
    for (size_t i = 0; i < route->links.count; i++)
        layout_add(plan, model, route->links.at[i], NULL);
}

void layout_grant(struct plan *plan, struct entry model, const struct route *route)
{
    add_links(plan, model, ENTRY_LINK, route);
    model.type = route->type;
    layout_add(plan, model, route->real, NULL);
}

void layout_guard_route(struct plan *plan, struct entry model, const struct route *route)
{
    add_links(plan, model, ENTRY_PROTECT, route);
    model.type = route->type;
    if (route->refused)
        (void)layout_hide_if_locked(plan, model, route->real);
    /* People link what they want thrown away to /dev/null, and a sandbox could link to worse. */
    if (route->links.count == 0 || path_beneath(route->real, "/dev/shm") ||
        (!path_within(route->real, "/dev") && !path_within(plan->reach.home, route->real)))
        layout_add(plan, model, route->real, NULL);
    else if (model.reason == REASON_LINE && strcmp(route->real, "/dev/null") != 0)
        layout_warn(plan, model.origin,
                    "this line does not follow a link into /dev, or to home or above: if you mean "
                    "that path, name it instead");
}

void layout_guard(struct plan *plan, struct entry model, const char *base, const char *path)
{
    AUTO_ROUTE struct route route = {0};

    if (path_resolve(base, path, &route))
        layout_guard_route(plan, model, &route);
    else
        add_links(plan, model, ENTRY_PROTECT, &route);
    plan->failed |= route.links.failed;
}

bool layout_hide_if_locked(struct plan *plan, struct entry model, const char *real)
{
    char folder[PATH_MAX];
    struct stat status;

    (void)slice_copy(slice_of(real), folder, sizeof(folder));
    while (lstat(folder, &status) != 0) {
        if (errno != EACCES || !path_up(folder))
            return false;
    }
    if (!path_is_locked(&status))
        return false;
    model.kind = ENTRY_HIDE;
    model.reason = model.reason == REASON_LINE ? REASON_LINE : REASON_LOCKED;
    model.type = S_IFDIR;
    model.locked = true;
    layout_add(plan, model, folder, NULL);
    return true;
}

bool layout_home_lacks(const struct plan *plan, const char *relative)
{
    const struct slice first = {relative, strcspn(relative, "/")};

    for (size_t i = 0; i < plan->in_home.count; i++) {
        if (slice_is_nocase(first, path_after(plan->in_home.at[i], plan->reach.home)))
            return false;
    }
    return plan->in_home.count > 0;
}

const struct entry *layout_find(const struct plan *plan, const char *real, bool idle_too)
{
    const struct entry *found = &plan->entries[0];

    for (size_t i = 1; i < plan->count; i++) {
        const struct entry *entry = &plan->entries[i];
        if ((idle_too || !entry->idle) && path_within(real, entry->path))
            found = entry;
    }
    return found;
}

const struct entry *layout_anchor(const struct entry *entry)
{
    const struct entry *anchor = NULL;

    for (const struct entry *above = entry->above; above != NULL; above = above->above) {
        if (!entry_shows_host(above))
            return anchor;
        anchor = above;
    }
    return NULL;
}

void layout_show_origin(const struct plan *plan, struct origin origin, struct buffer *text)
{
    path_show(text, origin.file != NULL ? origin.file : "default", plan->policy->places.home);
    if (origin.line > 0)
        buffer_printf(text, ":%" PRIu32, origin.line);
}

void layout_warn(struct plan *plan, struct origin origin, const char *text)
{
    AUTO_BUFFER struct buffer warning = {0};

    layout_show_origin(plan, origin, &warning);
    buffer_printf(&warning, ": %s", text);
    plan->failed |= warning.failed;
    if (!list_has(&plan->warnings, buffer_text(&warning)))
        list_add(&plan->warnings, buffer_slice(&warning));
}

bool layout_refuse(const struct plan *plan, struct origin origin, struct fault *fault,
                   const char *format, ...)
{
    AUTO_BUFFER struct buffer where = {0};
    char text[FAULT_MAX];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    layout_show_origin(plan, origin, &where);
    return fault_set(fault, "%s: %s", buffer_text(&where), text);
}
