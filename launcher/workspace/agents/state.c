#include "launcher/workspace/agents/state.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "policy/agents/document.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    NOTICES_MAX = 20
};

static bool join(char out[PATH_MAX], const char *first, struct slice second, struct slice third)
{
    const int length = snprintf(out, PATH_MAX, "%s%s%.*s%s%.*s", first,
                                first[0] != '\0' && second.length > 0 ? "/" : "",
                                SLICE_ARGS(second), third.length > 0 ? "/" : "", SLICE_ARGS(third));

    errno = ENAMETOOLONG;
    return length >= 0 && length < PATH_MAX;
}

bool state_inner_path(const struct agent_state *state, struct slice file, char out[PATH_MAX])
{
    const bool from_home = slice_starts(file, "~/");

    return join(out, from_home ? "" : state->subfolder, slice_skip(file, from_home ? 2 : 0),
                slice_of(""));
}

static bool is_in_further_folder(const struct agent *agent, struct slice file)
{
    for (size_t i = 1; i < agent->folders.count; i++)
        if (slice_starts(file, agent->folders.at[i].text))
            return true;
    return false;
}

bool state_real_path(const struct agent_state *state, struct slice file, char out[PATH_MAX])
{
    static const char config[] = "~/.config/";
    const struct agent *agent = state->agent;
    const struct slice first = slice_of(agent->folders.at[0].text);
    const char *home = state->policy->places.home;
    const char *config_home = getenv("XDG_CONFIG_HOME");
    struct slice variable, folder;

    agent_split_variable(agent, &variable, &folder);
    const char *moved = agent_moved_folder(agent);
    if (slice_starts(file, "~/"))
        return join(out, moved != NULL && !is_in_further_folder(agent, file) ? moved : home,
                    slice_skip(file, 2), slice_of(""));
    if (moved != NULL)
        return join(out, moved, folder, file);
    if (config_home != NULL && path_is_absolute(config_home) && slice_starts(first, config))
        return join(out, config_home, slice_skip(first, strlen(config)), file);
    return join(out, home, slice_skip(first, 2), file);
}

bool state_read(int folder, const char *path, struct buffer *out)
{
    AUTO_CLOSE int fd = tree_open_file(folder, path);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        return false;
    errno = EINVAL;
    return S_ISREG(status.st_mode) && storage_read_fd(fd, STATE_DOCUMENT_MAX, out);
}

json_t *state_read_document(int folder, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    struct fault ignored;
    AUTO_JSON json_t *document =
        state_read(folder, path, &text) ? document_read(path, buffer_slice(&text), &ignored) : NULL;

    return json_is_object(document) ? json_incref(document) : NULL;
}

bool state_write_document(int folder, const char *path, json_t *document)
{
    AUTO_BUFFER struct buffer text = {0};

    document_write(path, document, &text);
    errno = ENOMEM;
    return !text.failed && tree_write(folder, path, buffer_slice(&text), 0600);
}

int state_open_parent(int folder, const char *path)
{
    char parent[PATH_MAX];

    (void)slice_copy((struct slice){path, (size_t)(path_name(path) - path)}, parent,
                     sizeof(parent));
    return tree_open(folder, parent);
}

json_t *state_part(const struct agent_state *state, const char *name)
{
    if (json_object_get(state->record, name) == NULL)
        (void)json_object_set_new(state->record, name, json_object());
    return json_object_get(state->record, name);
}

json_t *state_old_part(const struct agent_state *state, const char *name)
{
    return json_object_get(state->old_record, name);
}

void state_tell(struct agent_state *state, const char *format, ...)
{
    struct list *notices = &state->workspace->notices;
    char text[FAULT_MAX];
    va_list values;

    va_start(values, format);
    (void)vsnprintf(text, sizeof(text), format, values);
    va_end(values);
    if (json_object_get(state_part(state, "told"), text) != NULL)
        return;
    /* Text that is not UTF-8 cannot be recorded, and is then said at each launch. */
    (void)json_object_set_new(state_part(state, "told"), text, json_true());
    if (json_object_get(state_old_part(state, "told"), text) != NULL)
        return;
    if (++state->notice_count <= NOTICES_MAX)
        list_printf(notices, "%s: %s", state->agent->name, text);
    else if (state->notice_count == NOTICES_MAX + 1)
        list_printf(notices, "%s: more of the kind are listed in %s.json", state->agent->name,
                    state->root_path);
}

void state_move_aside(struct agent_state *state, const char *path, const char *why)
{
    AUTO_CLOSE int parent = state_open_parent(state->root, path);
    char aside[NAME_MAX + 1];

    if (parent >= 0 && tree_move_aside(parent, path_name(path), aside))
        state_tell(state, "%s/%s %s, and is kept as %s", state->root_path, path, why, aside);
}
