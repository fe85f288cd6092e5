/* Surveys the well-known places of credentials, wherever links and variables have moved them. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/workspace/survey/steps.h"

static const struct fact credential = {.reason = REASON_CREDENTIAL};

static void add_link_targets(struct survey *survey, const char *home, const char *name)
{
    AUTO_LIST struct list links = {0};
    char path[PATH_MAX];
    struct stat status;

    if (path_join(path, home, name))
        path_list_links(path, &links);
    for (size_t i = 0; i < links.count; i++) {
        if (strcmp(path_name(links.at[i]), "known_hosts") != 0 && stat(links.at[i], &status) == 0 &&
            S_ISREG(status.st_mode))
            facts_add_guard(survey, credential, "/", links.at[i]);
    }
    survey->manifest.failed |= links.failed;
}

static void add_in_home(struct survey *survey, const char *home)
{
    for (const char *const *name = known_credentials; *name != NULL; name++)
        facts_add_guard(survey, credential, home, *name);
    for (const char *const *name = known_linked_credentials; *name != NULL; name++)
        add_link_targets(survey, home, *name);
}

/* The table's places under `usual`, where a variable has moved that folder. */
static void add_moved(struct survey *survey, const char *variable, const char *usual)
{
    const char *value = getenv(variable);
    char moved[PATH_MAX];

    if (value == NULL || !path_is_absolute(value) || realpath(value, moved) == NULL)
        return;
    for (const char *const *name = known_credentials; *name != NULL; name++) {
        if (path_beneath(*name, usual))
            facts_add_guard(survey, credential, moved, path_after(*name, usual));
    }
}

static void add_named(struct survey *survey, const char *variable)
{
    const char *value = getenv(variable);
    char path[PATH_MAX];

    for (struct slice rest = slice_of(value != NULL ? value : ""), word; rest.length > 0;) {
        (void)slice_cut(&rest, naming_list_separator, &word);
        if (slice_copy(word, path, sizeof(path)) && path_is_absolute(path) &&
            !path_within(path, "/dev") && !path_within(survey->reach.home, path))
            facts_add_guard(survey, credential, "/", path);
    }
}

static void add_matches(struct survey *survey, const char *pattern)
{
    AUTO_LIST struct list matches = {0};

    survey->manifest.failed |= !facts_list_matches(survey, credential, pattern, &matches);
    for (size_t i = 0; i < matches.count; i++)
        facts_add_guard(survey, credential, "/", matches.at[i]);
}

void survey_credentials(struct survey *survey)
{
    if (!facts_wanted(survey, REASON_CREDENTIAL))
        return;
    add_in_home(survey, survey->reach.home);
    if (survey->second_home[0] != '\0')
        add_in_home(survey, survey->second_home);
    add_moved(survey, "XDG_CONFIG_HOME", ".config");
    add_moved(survey, "XDG_DATA_HOME", ".local/share");
    add_moved(survey, "CARGO_HOME", ".cargo");
    for (const char *const *name = known_credential_variables; *name != NULL; name++)
        add_named(survey, *name);
    for (const char *const *path = known_root_credentials; geteuid() == 0 && *path != NULL; path++)
        add_matches(survey, *path);
    /* Under WSL, the Windows homes hold keys and browser profiles too. */
    add_matches(survey, "/mnt/c/Users");
}
