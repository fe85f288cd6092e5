/* Finds the programs whose job is to act outside, so that trying one gives a plain answer. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/files/environment.h"
#include "policy/files/propose.h"

static const struct item *last_naming(const struct items *items, const char *name)
{
    const struct item *last = NULL;

    for (size_t i = 0; i < items->count; i++) {
        const struct item *item = &items->at[i];
        if (strcmp(item->text, name) == 0 && (last == NULL || last->origin.layer != LAYER_SYSTEM))
            last = item;
    }
    return last;
}

/* A denial holds against the same and earlier layers, and the system's against all. */
static void consider(struct plan *plan, const char *name)
{
    const struct item *allow = last_naming(&plan->policy->sandbox.allow_commands, name);
    const struct item *deny = last_naming(&plan->policy->sandbox.deny_commands, name);
    const bool denied = deny != NULL && (allow == NULL || deny->origin.layer == LAYER_SYSTEM ||
                                         deny->origin.layer >= allow->origin.layer);

    if ((denied || allow == NULL) && name[0] != '\0' && !list_has(&plan->blocked, name))
        list_add(&plan->blocked, slice_of(name));
}

/* A link to a file of another name may lead to a program of many uses, such as busybox. */
static void block_in(struct plan *plan, const char *folder, const char *name)
{
    struct entry model = {.kind = ENTRY_BLOCK, .reason = REASON_BLOCKED};
    AUTO_ROUTE struct route route = {0};
    char path[PATH_MAX];

    if (!path_resolve(folder, name, &route) || route.type != S_IFREG ||
        !path_join(path, folder, name))
        return;

    const bool whole = strcmp(path_name(route.real), name) == 0;
    model.type = whole ? S_IFREG : S_IFLNK;
    layout_add(plan, model, whole ? route.real : path, name);
}

void propose_blocked(struct plan *plan)
{
    static const char *const usual[] = {"/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"};
    const struct items *denied = &plan->policy->sandbox.deny_commands;
    const bool on_wsl = getenv("WSL_DISTRO_NAME") != NULL;
    AUTO_LIST struct list folders = {0};
    AUTO_LIST struct list seen = {0};
    char real[PATH_MAX];

    for (const char *const *name = known_blocked; *name != NULL; name++)
        consider(plan, *name);
    for (const char *const *name = known_blocked_on_wsl; on_wsl && *name != NULL; name++)
        consider(plan, *name);
    for (size_t i = 0; i < denied->count; i++)
        consider(plan, denied->at[i].text);
    environment_list_path(&folders);
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        list_add(&folders, slice_of(usual[i]));
    for (size_t i = 0; i < folders.count; i++) {
        if (realpath(folders.at[i], real) == NULL || list_has(&seen, real))
            continue;
        list_add(&seen, slice_of(real));
        for (size_t name = 0; name < plan->blocked.count; name++)
            block_in(plan, real, plan->blocked.at[name]);
    }
    plan->failed |= folders.failed;
}

bool plan_blocks(const struct plan *plan, const char *program, struct fault *why)
{
    const char *name = path_name(program);
    const struct item *deny = last_naming(&plan->policy->sandbox.deny_commands, name);

    if (!list_has(&plan->blocked, name))
        return false;
    if (deny != NULL)
        (void)layout_refuse(plan, deny->origin, why,
                            "%s is blocked by deny_commands, which %s: remove it there", name,
                            deny->origin.layer == LAYER_SYSTEM
                                ? "no later layer lifts"
                                : "allow_commands lifts only from a later layer");
    else
        fault_format(why, 0,
                     "%s is blocked, since its job is to act outside the sandbox. To run it "
                     "confined, add \"allow_commands = %s\" under [sandbox] in %s",
                     name, name, plan->policy->places.user_file_shown);
    return true;
}
