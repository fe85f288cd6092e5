#include "launcher/workspace/survey/survey.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/workspace/store.h"
#include "launcher/workspace/survey/steps.h"
#include "policy/base/self.h"
#include "policy/base/storage.h"

/* Service accounts are listed with such homes as / and /usr/sbin, which are not theirs. */
static void find_second_home(struct survey *survey)
{
    const struct passwd *user = getpwuid(geteuid());
    char *home = survey->second_home;
    struct stat status;

    if (user == NULL || !path_is_absolute(user->pw_dir) || realpath(user->pw_dir, home) == NULL ||
        strcmp(home, "/") == 0 || strcmp(home, survey->reach.home) == 0 ||
        stat(home, &status) != 0 || status.st_uid != geteuid())
        home[0] = '\0';
}

static bool find_places(struct survey *survey, struct fault *fault)
{
    struct reach *reach = &survey->reach;
    struct manifest *manifest = &survey->manifest;

    if (!reach_init(reach, survey->policy) ||
        !reach_workspace_folder(reach, survey->policy->places.workspace, survey->folder))
        return fault_errno(fault, "cannot follow the paths of home and of postern's own folders");
    if (path_within(reach->home, reach->config) || path_within(reach->home, reach->state))
        return fault_set(fault, "postern's config and state folders must not hold the home folder: "
                                "check XDG_CONFIG_HOME and XDG_STATE_HOME");
    (void)slice_copy(slice_of(reach->home), manifest->home, sizeof(manifest->home));
    (void)slice_copy(slice_of(reach->state), manifest->state, sizeof(manifest->state));
    if (!self_program(manifest->program))
        manifest->program[0] = '\0';
    find_second_home(survey);
    return true;
}

/* A sandbox in a folder above could have swapped the workspace for a link, say to home. */
static bool check_workspace_links(const struct survey *survey, struct fault *fault)
{
    const struct places *places = &survey->policy->places;
    AUTO_ROUTE struct route route = {0};

    if (places->workspace_given == NULL)
        return true;
    if (!path_resolve("/", places->workspace_given, &route) ||
        strcmp(route.real, places->workspace) != 0)
        return fault_set(fault, "--workspace %s changed while it was being read",
                         places->workspace_given);

    const char *link = reach_doubtful_link(&survey->reach, &route);
    return link == NULL ||
           fault_set(fault,
                     "--workspace: %s is a link that a sandbox could have made, and it leads to "
                     "%s: if you mean that path, name it instead",
                     link, route.real);
}

bool survey_run(struct survey *survey, const struct policy *policy, struct fault *fault)
{
    const struct manifest *manifest = &survey->manifest;
    char path[PATH_MAX];

    survey->policy = policy;
    if (!find_places(survey, fault) || !check_workspace_links(survey, fault))
        return false;
    survey->git_settings.policy = policy;
    if (path_join(path, survey->folder, STORE_GIT_SETTINGS))
        (void)storage_read(path, GIT_SETTINGS_MEMORY_MAX, &survey->git_settings.earlier, fault);
    survey_system(survey);
    survey_programs(survey);
    survey_toolchains(survey);
    survey_agents(survey);
    survey_own_files(survey);
    survey_credentials(survey);
    if (!survey_lines(survey, fault) || !survey_names(survey, fault))
        return false;
    survey_git_user(survey);
    if (survey->work_trees.count > 0 && path_join(path, survey->folder, STORE_GIT_COPIES))
        manifest_add(&survey->manifest, (struct fact){.reason = REASON_GIT_COPIES, .type = S_IFDIR},
                     path, NULL);
    survey_aliases(survey);
    if (manifest->overfull)
        return fault_set(fault,
                         "more than %d paths would be shown, hidden or protected one by one: name "
                         "a smaller workspace with --workspace, or whole folders in place of "
                         "patterns",
                         MANIFEST_FACTS_MAX);
    return !(manifest->failed || manifest->blocked.failed || manifest->warnings.failed ||
             survey->known_names.failed || survey->work_trees.failed ||
             survey->git_folders.failed || survey->repositories.failed) ||
           fault_memory(fault);
}

void survey_free(struct survey *survey)
{
    manifest_free(&survey->manifest);
    reach_free(&survey->reach);
    buffer_free(&survey->scan.memory);
    list_free(&survey->known_names);
    list_free(&survey->hook_folders);
    list_free(&survey->work_trees);
    list_free(&survey->git_folders);
    list_free(&survey->repositories);
    git_settings_free(&survey->git_settings);
    list_free(&survey->git_user.copies);
    list_free(&survey->git_user.texts);
    list_free(&survey->git_user.excludes);
    list_free(&survey->git_user.named);
}
