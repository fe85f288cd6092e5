#include "policy/files/blocked.h"

#include <string.h>

#include "policy/files/known.h"
#include "policy/files/origin.h"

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
static void consider(const struct policy *policy, const char *name, struct list *names)
{
    const struct item *allow = last_naming(&policy->sandbox.allow_commands, name);
    const struct item *deny = last_naming(&policy->sandbox.deny_commands, name);
    const bool denied = deny != NULL && (allow == NULL || deny->origin.layer == LAYER_SYSTEM ||
                                         deny->origin.layer >= allow->origin.layer);

    if ((denied || allow == NULL) && name[0] != '\0' && !list_has(names, name))
        list_add(names, slice_of(name));
}

void blocked_list(const struct policy *policy, const char *const *of_host, struct list *names)
{
    for (const char *const *name = known_blocked; *name != NULL; name++)
        consider(policy, *name, names);
    for (const char *const *name = of_host; name != NULL && *name != NULL; name++)
        consider(policy, *name, names);
    for (size_t i = 0; i < policy->sandbox.deny_commands.count; i++)
        consider(policy, policy->sandbox.deny_commands.at[i].text, names);
}

bool blocked_explain(const struct view *view, const char *program, struct fault *why)
{
    const char *name = path_name(program);
    const struct item *deny = last_naming(&view->policy->sandbox.deny_commands, name);

    if (!list_has(&view->manifest->blocked, name))
        return false;
    if (deny != NULL)
        (void)origin_refuse(view->policy, deny->origin, why,
                            "%s is blocked by deny_commands, which %s: remove it there", name,
                            deny->origin.layer == LAYER_SYSTEM
                                ? "no later layer lifts"
                                : "allow_commands lifts only from a later layer");
    else
        fault_format(why, 0,
                     "%s is blocked, since its job is to act outside the sandbox. To run it "
                     "confined, add \"allow_commands = %s\" under [sandbox] in %s",
                     name, name, view->policy->places.user_file_shown);
    return true;
}
