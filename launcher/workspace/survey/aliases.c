/*
 * Surveys the second paths that mounts give to home and to what is guarded, as where /home is
 * bound from /data/home. A guard goes by path, so each such path needs one of its own.
 */
#include <errno.h>
#include <string.h>

#include "launcher/workspace/survey/steps.h"
#include "policy/base/mounts.h"

static bool needs_aliases(const struct survey *survey, const struct fact *fact)
{
    const enum access access = access_for(survey->policy, fact->reason);

    return fact->role != FACT_LINK &&
           (access == ACCESS_HOME || access == ACCESS_HIDE ||
            (access == ACCESS_PROTECT && access_rank(fact->reason) != RANK_DEFAULT)) &&
           fact->reason != REASON_UNNEEDED;
}

void survey_aliases(struct survey *survey)
{
    AUTO_MOUNTS struct mounts mounts = {0};
    struct manifest *manifest = &survey->manifest;
    const char *workspace = survey->policy->places.workspace;
    const size_t count = manifest->count;

    if (!mounts_read(&mounts)) {
        list_printf(&manifest->warnings,
                    "cannot list the mounts (%s), so a hidden file may show at a second one",
                    strerror(errno));
        return;
    }
    for (size_t i = 0; mounts.has_aliases && i < count && !manifest->failed; i++) {
        AUTO_LIST struct list aliases = {0};
        struct fact model = manifest->facts[i];

        if (needs_aliases(survey, &model))
            mounts_list_aliases(&mounts, model.path, &aliases);
        if (model.reason == REASON_HOME)
            model.reason = REASON_HOME_ALIAS;
        /* A container may have one folder as both home and workspace. */
        for (size_t each = 0; each < aliases.count; each++)
            if (model.reason != REASON_HOME_ALIAS || workspace == NULL ||
                strcmp(aliases.at[each], workspace) != 0)
                manifest_add(manifest, model, aliases.at[each], NULL);
        manifest->failed |= aliases.failed;
    }
}
