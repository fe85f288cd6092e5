/* Surveys the files that postern itself depends on: its policy, log, secrets and programs. */
#include <inttypes.h>

#include "launcher/workspace/survey/steps.h"

static void add(struct survey *survey, enum file_reason reason, const char *path)
{
    if (path != NULL && path_is_absolute(path))
        facts_add_guard(survey, (struct fact){.reason = reason}, "/", path);
}

static void add_folder(struct survey *survey, const char *path)
{
    AUTO_ROUTE struct route route = {0};

    survey->manifest.failed |= !path_resolve("/", path, &route);
    route.type = S_IFDIR; /* made at launch */
    facts_add_route(survey, (struct fact){.reason = REASON_OWN_FOLDER}, &route);
}

static void add_log(struct survey *survey, const char *file)
{
    const uint32_t keep = survey->policy->log.keep;
    AUTO_ROUTE struct route route = {0};
    AUTO_BUFFER struct buffer name = {0};

    if (file == NULL || !path_is_absolute(file) || !path_resolve("/", file, &route) ||
        (route.type != 0 && route.type != S_IFREG))
        return;
    add(survey, REASON_LOG, file);
    if (path_within(route.real, survey->reach.state) && route.links.count == 0)
        return;
    if (keep > 0 && reach_holds(&survey->reach, route.real))
        list_printf(&survey->manifest.warnings,
                    "the log %s is hidden, but lies in a writable folder, where the command could "
                    "add a false rotated file: keep it elsewhere",
                    file);
    for (uint32_t i = 1; i <= keep && !survey->manifest.failed; i++) {
        buffer_truncate(&name, 0);
        buffer_printf(&name, "%s.%" PRIu32, file, i);
        survey->manifest.failed |= name.failed;
        add(survey, REASON_LOG, buffer_text(&name));
    }
}

/* An argument that names a file may well be the script that the program runs. */
static void add_secret(struct survey *survey, const struct secret *secret)
{
    struct stat status;

    for (size_t i = 0; i < secret->words.count; i++) {
        const char *word = secret->words.at[i];
        if (secret->source == SECRET_FROM_FILE)
            add(survey, REASON_SECRET, word);
        else if (stat(word, &status) == 0 && S_ISREG(status.st_mode))
            add(survey, REASON_PROGRAM, word);
    }
}

void survey_own_files(struct survey *survey)
{
    const struct policy *policy = survey->policy;

    add_folder(survey, policy->places.config_folder);
    add_folder(survey, policy->places.state_folder);
    add(survey, REASON_POLICY, policy->places.system_folder);
    for (size_t i = 0; i < policy->source_count; i++) {
        /* The workspace's file is pinned by its hash instead, and the scan finds it. */
        if (policy->sources[i].layer != LAYER_WORKSPACE)
            add(survey, REASON_POLICY, policy->sources[i].path);
    }
    for (size_t i = 0; i < policy->tls.ca.count; i++)
        add(survey, REASON_POLICY, policy->tls.ca.at[i].text);
    add_log(survey, policy->log.file);
    add(survey, REASON_PROGRAM, survey->manifest.program);
    add(survey, REASON_PROGRAM, policy->approval.hook);
    for (size_t i = 0; i < policy->secret_count + policy->withheld_secret_count; i++)
        add_secret(survey, &policy->secrets[i]);
    add(survey, REASON_SECRET, policy->proxy.key);
    for (size_t i = 0; i < policy->client_count; i++)
        add(survey, REASON_SECRET, policy->clients[i].password_file);
}
