#include "policy/config/trust.h"

#include <string.h>

#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/config/effect.h"
#include "policy/config/explain.h"
#include "policy/config/places.h"
#include "policy/config/sources.h"

/* Follows the path in one of git's one-line files, which starts at the folder that holds it. */
static bool follow_pointer(const char *folder, const char *name, const char *prefix,
                           struct route *route)
{
    AUTO_BUFFER struct buffer text = {0};
    char path[PATH_MAX];
    struct stat status;
    struct fault unused;

    if (!path_join(path, folder, name) || lstat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        !storage_read(path, PATH_MAX, &text, &unused) || !slice_starts(buffer_slice(&text), prefix))
        return false;
    buffer_truncate(&text, strcspn(buffer_text(&text), "\r\n"));
    return path_resolve(folder, buffer_text(&text) + strlen(prefix), route);
}

static bool leave_folder(char *path, const char *name)
{
    return strcmp(path_name(path), name) == 0 && path_up(path);
}

/* Anyone can write a .git file, so it counts only if REPOSITORY/.git/worktrees/NAME points back. */
bool trust_find_repository(struct policy *policy, const char **repository, const char **pin_file)
{
    AUTO_ROUTE struct route folder = {0};
    AUTO_ROUTE struct route back = {0};
    const char *workspace = policy->places.workspace;

    if (!follow_pointer(workspace, ".git", "gitdir: ", &folder) ||
        !follow_pointer(folder.real, "gitdir", "", &back) || back.links.count > 0 ||
        !leave_folder(back.real, ".git") || strcmp(back.real, workspace) != 0 ||
        !path_up(folder.real) || !leave_folder(folder.real, "worktrees") ||
        !leave_folder(folder.real, ".git"))
        return false;
    *repository = policy_keep(policy, slice_of(folder.real));
    *pin_file = places_pin_file(policy, *repository);
    return *pin_file != NULL;
}

static bool is_same(struct slice a, struct slice b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.at, b.at, a.length) == 0);
}

/* `workspace` is the one that the pin was made in. */
static enum effect compare(const struct loader *loader, const char *workspace, struct slice pinned,
                           struct slice content, struct list *changes)
{
    const struct policy *policy = loader->policy;

    if (workspace == policy->places.workspace && is_same(pinned, content))
        return EFFECT_NO_WIDER;

    AUTO_POLICY struct policy *trusted = effect_read(policy, workspace, pinned);
    AUTO_POLICY struct policy *current = effect_read(policy, policy->places.workspace, content);
    if (trusted == NULL || current == NULL)
        return EFFECT_WIDER;
    return effect_compare(loader, trusted, current, changes);
}

static bool try_pin(struct loader *loader, const char *workspace, const char *pin_file,
                    struct slice *content)
{
    struct trust *trust = &loader->policy->internal->trust;
    AUTO_LIST struct list changes = {0};
    struct source pin;
    struct slice pinned;

    if (!sources_read(loader->policy, loader->old, pin_file, LAYER_HERE, &pin, &pinned,
                      loader->fault))
        return false;
    if (!pin.exists)
        return true;

    const enum effect effect =
        compare(loader, workspace, pinned, *content, loader->explains ? &changes : NULL);
    trust->narrows_paths =
        effect == EFFECT_NARROWS_PATHS && (loader->options & LOAD_NARROWED_PATHS);
    trust->holds = effect == EFFECT_NO_WIDER || trust->narrows_paths;
    if (trust->holds || trust->pinned_in == NULL) {
        list_free(&trust->changes);
        trust->changes = changes;
        changes = (struct list){0};
        trust->pinned_in = workspace;
    }
    if (trust->holds && (loader->options & LOAD_PINNED))
        *content = pinned;
    return !trust->changes.failed || fault_memory(loader->fault);
}

bool trust_check(struct loader *loader, struct slice *content)
{
    struct policy *policy = loader->policy;
    struct policy_internal *internal = policy->internal;
    const char *repository = NULL;
    const char *pin_file = NULL;

    if (!try_pin(loader, policy->places.workspace, internal->pin_file, content) ||
        (!internal->trust.holds && trust_find_repository(policy, &repository, &pin_file) &&
         !try_pin(loader, repository, pin_file, content)))
        return false;
    /* A reload keeps the content of the launch, and so its trust: only revoking ends that. */
    internal->workspace_trusted |=
        internal->trust.holds || (internal->trust.pinned_in != NULL && loader->old != NULL &&
                                  loader->old->internal->workspace_trusted);
    return true;
}

static bool names_preset(const struct policy *version)
{
    for (size_t i = 0; i < version->internal->setting_count; i++)
        if (version->internal->settings[i].named_at.file != NULL)
            return true;
    return false;
}

/* Writing settings out makes odd bytes visible, and so changes them. */
static bool reads_back(const struct policy *version, struct slice text)
{
    AUTO_POLICY struct policy *again = effect_read(version, version->places.workspace, text);
    AUTO_LIST struct list changes = {0};

    return again != NULL &&
           effect_compare(&(struct loader){0}, again, version, &changes) == EFFECT_NO_WIDER &&
           changes.count == 0;
}

void trust_add_pin(const struct policy *policy, struct slice content, struct buffer *out)
{
    AUTO_POLICY struct policy *version = effect_read(policy, policy->places.workspace, content);
    AUTO_BUFFER struct buffer resolved = {0};

    if (version != NULL && names_preset(version))
        explain_policy(version, &resolved);
    out->failed |= resolved.failed;
    if (resolved.length > 0 && reads_back(version, buffer_slice(&resolved)))
        content = buffer_slice(&resolved);
    buffer_add(out, content);
}
