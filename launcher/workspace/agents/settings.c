/* Merges the user's settings files, less their credentials, into the agent's own. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "launcher/workspace/agents/state.h"
#include "policy/agents/credentials.h"
#include "policy/agents/document.h"
#include "policy/base/tree.h"
#include "policy/config/ini.h"

bool settings_adapt(struct agent_state *state, const char *real, json_t *document, bool is_cached)
{
    static const struct list none = {0};
    /* A copy that later launches reuse must hold nothing that depends on this launch's flags. */
    struct credentials_filter filter = {.passed = is_cached ? &none : state->passed,
                                        .stand_ins = is_cached ? &none : state->stand_ins};
    AUTO_BUFFER struct buffer shown = {0};
    char from[PATH_MAX], to[PATH_MAX];
    const bool is_clean = credentials_remove_from_document(&filter, document);

    path_show(&shown, real, state->policy->places.home);
    for (size_t i = 0; i < filter.left_out.count; i++)
        state_tell(state,
                   "left out the credential at %s in %s; to use it inside, refer to a variable "
                   "there and give that with --secret",
                   filter.left_out.at[i], buffer_text(&shown));
    list_free(&filter.left_out);
    return is_clean && state_real_path(state, slice_of(""), from) &&
           path_join(to, state->root_path, state->subfolder) &&
           document_move_paths(document, from, state->subfolder[0] != '\0' ? to : state->root_path);
}

/* Whether `url` starts with https:// and this HOST or HOST:PORT. */
static bool is_at_host(const char *url, const char *host)
{
    AUTO_BUFFER struct buffer start = {0};

    buffer_printf(&start, "https://%.*s", (int)strcspn(host, ":"), host);
    return !start.failed && strncasecmp(url, start.at, start.length) == 0 &&
           strchr(":/", url[start.length]) != NULL;
}

/*
 * A secret with no hosts has its vendor's, unless a variable named another. Settings may name one
 * too, but a sandbox may once have written those, so they must not decide where a secret goes.
 */
static bool check_endpoints(const struct agent_state *state, const char *real, json_t *document,
                            struct fault *fault)
{
    for (size_t s = 0; s < state->policy->secret_count; s++) {
        const struct secret *secret = &state->policy->secrets[s];
        for (size_t e = 0; e < secret->endpoints.count; e++) {
            const char *name = secret->endpoints.at[e].text;
            json_t *in_variables = json_object_get(json_object_get(document, "env"), name);
            const char *url = json_string_value(
                in_variables != NULL ? in_variables : json_object_get(document, name));
            if (url != NULL && url[0] != '\0' && !is_at_host(url, secret->hosts.at[0].text))
                return fault_set(fault,
                                 "%s sets %s, so the secret %s may not be meant for %s: name its "
                                 "host, as in --secret %s=HOST",
                                 real, name, secret->name, secret->hosts.at[0].text, secret->name);
        }
    }
    return true;
}

static json_t *document_for(json_t *documents, const char *inner)
{
    if (json_object_get(documents, inner) == NULL)
        (void)json_object_set_new(documents, inner, json_object());
    return json_object_get(documents, inner);
}

/* Going on without the file would lose its deny rules, and perhaps send a key to the vendor. */
bool settings_take(struct agent_state *state, json_t *documents, const char *inner,
                   const char *real, struct slice member, struct fault *fault)
{
    AUTO_WIPE struct buffer text = {0};

    if (!state_read(AT_FDCWD, real, &text))
        return fault_errno(fault, "cannot read %s", real);

    AUTO_JSON json_t *whole = document_read(inner, buffer_slice(&text), fault);
    if (whole == NULL)
        return fault_set(fault, "%s:%s; correct it, or go without it by a hide line", real,
                         fault->text);
    if (!check_endpoints(state, real, whole, fault))
        return false;
    if (member.length == 0)
        return (settings_adapt(state, real, whole, false) &&
                json_object_set(documents, inner, whole) == 0) ||
               fault_memory(fault);

    AUTO_JSON json_t *part = json_object();
    json_t *value = document_get(whole, member, state->project);
    return value == NULL ||
           (document_set(part, member, state->project, value) &&
            settings_adapt(state, real, part, false) &&
            document_merge(document_for(documents, inner), NULL, part)) ||
           fault_memory(fault);
}

static bool is_excepted(const struct agent_state *state, json_t *document, struct slice members)
{
    struct slice member;

    while (ini_next_item(&members, true, &member))
        if (document_get(document, member, state->project) != NULL)
            return true;
    return false;
}

static bool put_setting(const struct agent_state *state, json_t *document,
                        const struct agent_setting *setting)
{
    json_t *own = document_get(document, setting->name.member, state->project);

    if (is_excepted(state, document, setting->unless))
        return true;
    if (json_is_array(own) && json_is_array(setting->value))
        return document_add_items(own, setting->value);
    return document_set(document, setting->name.member, state->project, setting->value);
}

static bool add_preset_settings(const struct agent_state *state, json_t *documents)
{
    const struct items *lines = &state->agent->settings;
    char inner[PATH_MAX];
    bool is_done = true;

    for (size_t i = 0; is_done && i < lines->count; i++) {
        struct agent_setting setting;
        is_done = agent_split_setting(slice_of(lines->at[i].text), &setting) &&
                  state_inner_path(state, setting.name.file, inner) &&
                  put_setting(state, document_for(documents, inner), &setting);
        json_decref(setting.value);
    }
    return is_done;
}

/* The record keeps what was wanted last time, from which the next merge tells what has changed. */
static bool merge_file(struct agent_state *state, const char *inner, json_t *wanted)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer before = {0};
    AUTO_BUFFER struct buffer after = {0};
    const char *last = json_string_value(json_object_get(state_old_part(state, "settings"), inner));
    struct fault ignored;

    document_write(inner, wanted, &text);
    errno = ENOMEM;
    if (text.failed || json_object_set_new(state_part(state, "settings"), inner,
                                           json_string(buffer_text(&text))) != 0)
        return false;

    const bool is_same = last != NULL && strcmp(last, buffer_text(&text)) == 0;
    if (!json_is_object(wanted))
        return is_same || tree_write(state->root, inner, buffer_slice(&text), 0600);

    AUTO_JSON json_t *copy = state_read_document(state->root, inner);
    if (copy == NULL) {
        state_move_aside(state, inner, "cannot be read");
        return json_object_size(wanted) == 0 ||
               tree_write(state->root, inner, buffer_slice(&text), 0600);
    }

    AUTO_JSON json_t *old =
        is_same ? json_incref(wanted)
                : document_read(inner, slice_of(last != NULL ? last : ""), &ignored);
    document_write(inner, copy, &before);
    if (!document_merge(copy, old, wanted))
        return false;
    document_write(inner, copy, &after);
    errno = ENOMEM;
    return !after.failed && (strcmp(buffer_text(&before), buffer_text(&after)) == 0 ||
                             tree_write(state->root, inner, buffer_slice(&after), 0600));
}

bool settings_apply(struct agent_state *state, json_t *documents, struct fault *fault)
{
    const char *inner = NULL;
    json_t *value = NULL;

    if (!add_preset_settings(state, documents))
        return fault_memory(fault);
    /* A file that is gone outside is merged as an empty one. */
    json_object_foreach(state_old_part(state, "settings"), inner, value)
    {
        if (document_for(documents, inner) == NULL)
            return fault_memory(fault);
    }
    json_object_foreach(documents, inner, value)
    {
        if (!merge_file(state, inner, value))
            return fault_errno(fault, "cannot write %s/%s", state->root_path, inner);
    }
    return true;
}
