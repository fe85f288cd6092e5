#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "launcher/cli/consent.h"
#include "launcher/cli/options.h"
#include "policy/base/storage.h"
#include "policy/config/internal.h"
#include "policy/config/places.h"
#include "policy/config/sources.h"
#include "policy/files/known.h"
#include "policy/files/outside.h"
#include "policy/presets/mirrors.h"
#include "policy/presets/registries.h"

static const char *const agents[] = {"claude", "codex", "gemini"};

static const char config_start[] =
    "# Your postern policy. postern.ini(5) has every key; `postern config` shows what is in "
    "force.\n"
    "\n"
    "[network]\n"
    "# Every host that is not allowed is refused, and `postern log` shows it.\n";

static const char config_end[] =
    "# allow = @github .example.com git.example.com:22 localhost:5432\n"
    "# deny = gist.github.com\n"
    "# unlisted = ask\n"
    "\n"
    "[filesystem]\n"
    "# The workspace is writable, and credentials are hidden.\n"
    "# write = ~/scratch\n"
    "# read = ~/.config/nvim\n"
    "# git = writable\n"
    "\n"
    "[environment]\n"
    "# Only harmless variables go in, and those named here.\n"
    "# pass = DATABASE_URL MY_APP_*\n";

/* Shows a file that is to be written. `files` holds each one's path, then its content. */
static void propose(const struct policy *policy, const char *path, const char *content,
                    struct list *files)
{
    AUTO_BUFFER struct buffer shown = {0};

    places_add_shown(&policy->places, path, &shown);
    printf("==> %s\n%s\n", buffer_text(&shown), content);
    list_add(files, slice_of(path));
    list_add(files, slice_of(content));
}

static void propose_unless_own(const struct policy *policy, const char *path, const char *content,
                               struct list *files)
{
    AUTO_BUFFER struct buffer old = {0};
    struct fault fault;
    const bool is_missing = !storage_read(path, SOURCES_SIZE_MAX, &old, &fault) && errno == ENOENT;
    const char *mark = strstr(buffer_text(&old), MIRRORS_MARK);

    if (!is_missing && (mark == NULL || mark > strchrnul(old.at, '\n')))
        printf("Keeping your own %s.\n", path);
    else if (strcmp(buffer_text(&old), content) != 0)
        propose(policy, path, content, files);
}

/* Appends to `config` a line for each tool that has a preset. */
static void propose_presets(struct policy *policy, struct buffer *config, struct list *files)
{
    const char *folder = policy->places.config_folder;
    AUTO_REGISTRY struct registry found = {0};

    for (size_t cursor = 0; registries_next(policy, &cursor, &found);) {
        for (size_t i = 0; i < found.problems.count; i++)
            fault_say("@%s: %s", found.name, found.problems.at[i]);
        if (found.preset.length > 0)
            propose_unless_own(policy,
                               policy_printf(policy, "%s/presets/%s.ini", folder, found.name),
                               buffer_text(&found.preset), files);
        for (size_t i = 0; i + 1 < found.files.count; i += 2)
            propose_unless_own(
                policy,
                policy_printf(policy, "%s/" KNOWN_MIRROR_FOLDER "/%s", folder, found.files.at[i]),
                found.files.at[i + 1], files);
        if (found.installed && (found.built_in || found.preset.length > 0))
            buffer_printf(config, "allow = @%s\n", found.name);
        files->failed |= found.preset.failed || found.files.failed;
    }
}

/* An agent's preset passes its key, which should not go into every sandbox. */
static void mention_agents(const struct policy *policy, struct buffer *config)
{
    for (size_t i = 0; i < COUNT_OF(agents); i++) {
        AUTO_BUFFER struct buffer program = {0};
        struct fault ignored;
        if (outside_find(policy, agents[i], &program, &ignored))
            buffer_printf(config, "# To run %s: postern run --allow @%s -- %s\n", agents[i],
                          agents[i], agents[i]);
    }
}

static bool write_files(const struct list *files, struct fault *fault)
{
    for (size_t i = 0; i + 1 < files->count; i += 2) {
        AUTO_BUFFER struct buffer folder = {0};
        places_add_folder_of(files->at[i], &folder);
        if (!storage_make_folder(buffer_text(&folder), fault) ||
            !storage_replace(files->at[i], slice_of(files->at[i + 1]), 0600, fault))
            return false;
        printf("Wrote %s\n", files->at[i]);
    }
    return true;
}

static bool initialise(const struct arguments *arguments, struct policy *policy,
                       struct fault *fault)
{
    AUTO_BUFFER struct buffer config = {0};
    AUTO_LIST struct list files = {0};

    buffer_add_text(&config, config_start);
    propose_presets(policy, &config, &files);
    mention_agents(policy, &config);
    buffer_add_text(&config, config_end);
    if (access(policy->places.user_file, F_OK) == 0)
        printf("Keeping %s. To use a preset: postern allow @NAME\n",
               policy->places.user_file_shown);
    else
        propose(policy, policy->places.user_file, buffer_text(&config), &files);
    if (files.failed || config.failed || policy_out_of_memory(policy))
        return fault_memory(fault);
    return files.count == 0 ||
           (consent_ask(arguments, "Write these files?", fault) && write_files(&files, fault));
}

static int init_main(const struct arguments *arguments)
{
    struct fault fault;
    AUTO_POLICY struct policy *policy =
        options_load_policy(arguments, LOAD_MAY_CREATE | LOAD_BEFORE_INIT, &fault);

    if (policy != NULL && places_check_outside(&fault) && initialise(arguments, policy, &fault))
        return STATUS_OK;
    fault_say("%s", fault.text);
    return policy == NULL ? STATUS_USAGE : STATUS_FAILED;
}

static const struct flag flags[] = {
    {"yes", NULL, "write the files without asking"},
    {0},
};

const struct command cmd_init = {
    .name = "init",
    .summary = "write a first config from the tools that are installed",
    .details = "Asks npm, pip, apt, conda and others which registry they use, and saves each as a\n"
               "preset of your own, with no credentials. It shows every file first, and never\n"
               "replaces a postern.ini. Run it again when a registry changes.\n\n"
               "Examples:\n"
               "  postern init\n"
               "  postern init --yes && postern run -- npm install\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES,
    .main = init_main,
};
