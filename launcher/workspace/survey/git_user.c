/*
 * Surveys the user's git config: the files that it is kept in, and those that it names. Each config
 * file is written anew for the private home, without credentials. Its includes stay includes, so
 * that git inside weighs their conditions for whichever repository and branch it is in.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/workspace/survey/steps.h"

enum {
    FILES_MAX = 64
};

/* The keys whose value is a file or a folder. Those of includes and of excludes are not here. */
static const char *const path_keys[] = {"core.attributesfile",    "core.hookspath",
                                        "commit.template",        "init.templatedir",
                                        "blame.ignorerevsfile",   "mailmap.file",
                                        "diff.orderfile",         "format.signaturefile",
                                        "*fsck.skiplist",         "gpg.ssh.allowedsignersfile",
                                        "gpg.ssh.revocationfile", "http.*sslcainfo",
                                        "http.*sslcapath",        NULL};

/* Those whose value is a command line. */
static const char *const program_keys[] = {"core.pager",        "core.editor",
                                           "sequence.editor",   "pager.*",
                                           "alias.*",           "interactive.difffilter",
                                           "diff.external",     "diff.*.command",
                                           "diff.*.textconv",   "merge.*.driver",
                                           "*tool.*.cmd",       "*tool.*.path",
                                           "filter.*",          "trailer.*.cmd",
                                           "trailer.*.command", NULL};

struct walk {
    struct survey *survey;
    struct list files;  /* as git opens them, which is where their relative includes start */
    struct list copies; /* for each, its path in the private home; or "" if it is read in place */
    const char *file;   /* the one that is being read */
    bool is_copied;     /* so its includes can be made to lead elsewhere */
    bool believed;      /* no sandbox could have written it */
};

static const char *value_of_any(const char *setting, const char *const *keys)
{
    const char *value = NULL;

    for (; *keys != NULL && value == NULL; keys++)
        value = git_settings_value(setting, *keys);
    return value;
}

/* Whether a sandbox finds nothing of the host's at a real path unless it is brought in. */
static bool is_in_home(const struct survey *survey, const char *real)
{
    const char *workspace = survey->policy->places.workspace;

    return path_beneath(real, survey->reach.home) &&
           (workspace == NULL || !path_within(real, workspace));
}

/* Follows a setting's path. False for one that git takes from wherever it runs. */
static bool locate(const struct walk *walk, const char *value, bool is_include, char path[PATH_MAX],
                   struct route *route)
{
    char folder[PATH_MAX];

    (void)slice_copy(slice_of(path_is_absolute(value) ? "" : walk->file), folder, sizeof(folder));
    (void)path_up(folder);
    if (slice_starts(slice_of(value), "~/"))
        return path_join(path, walk->survey->reach.home, value + 2) &&
               path_resolve("/", path, route);
    return (path_is_absolute(value) || (is_include && value[0] != '~')) &&
           path_join(path, folder, value) && path_resolve("/", path, route);
}

static bool may_follow(const struct walk *walk, const struct route *route)
{
    return walk->believed && route->type != 0 &&
           !path_within(walk->survey->reach.home, route->real) &&
           reach_doubtful_link(&walk->survey->reach, route) == NULL;
}

static void add_file(struct walk *walk, const char *file, const char *copy)
{
    if (list_has(&walk->files, file))
        return;
    list_add(&walk->files, slice_of(file));
    list_add(&walk->copies, slice_of(copy));
}

/*
 * Has a file that lies outside home, as under /run/secrets, written anew in the private home too.
 * Showing it where it lies would show its credentials.
 */
static bool include_copy(struct walk *walk, const char *file, const struct route *route,
                         struct buffer *inside)
{
    const struct survey *survey = walk->survey;
    const char *workspace = survey->policy->places.workspace;
    char name[sizeof(".config/git/included/") + 16], copy[PATH_MAX];
    uint64_t digest[PATH_DIGEST_WORDS];

    if (!walk->is_copied || route->type != S_IFREG || !may_follow(walk, route) ||
        path_beneath(route->real, survey->reach.home) ||
        (workspace != NULL && path_within(route->real, workspace)) ||
        !path_digest(slice_of(file), digest))
        return false;
    (void)snprintf(name, sizeof(name), ".config/git/included/%016" PRIx64, digest[0]);
    if (!path_join(copy, survey->reach.home, name))
        return false;
    add_file(walk, file, copy);
    buffer_printf(inside, "~/%s", name);
    return true;
}

/* Brings in what a setting names. Appends the value that leads there inside, if it names a path. */
static void follow_path(struct walk *walk, const char *setting, struct buffer *inside)
{
    struct survey *survey = walk->survey;
    const char *include = git_settings_value(setting, "include*.path");
    const char *excludes = git_settings_value(setting, "core.excludesfile");
    const char *other = excludes != NULL ? excludes : value_of_any(setting, path_keys);
    const char *value = include != NULL ? include : other;
    AUTO_ROUTE struct route route = {0};
    char path[PATH_MAX];

    if (value == NULL || !locate(walk, value, include != NULL, path, &route) ||
        (include != NULL && include_copy(walk, path, &route, inside)))
        return;

    const bool in_home = is_in_home(survey, route.real);
    buffer_printf(inside, "%s%s", in_home ? "~/" : "",
                  in_home ? path_after(route.real, survey->reach.home) : route.real);
    if (excludes != NULL && in_home)
        list_add(&survey->git_user.excludes, slice_of(route.real));
    if (route.type != 0)
        list_add(&survey->git_user.named, slice_of(route.real));
    if (!may_follow(walk, &route))
        return;
    if (include != NULL)
        add_file(walk, path, in_home ? route.real : "");
    if (excludes != NULL && in_home && route.type == S_IFREG)
        manifest_add(&survey->manifest, (struct fact){.reason = REASON_GIT_COPY, .type = S_IFREG},
                     route.real, route.real);
    else if (include == NULL || !in_home)
        facts_add_route(survey, (struct fact){.reason = REASON_GIT_NAMED}, &route);
}

/* Only the program is shown, since an argument may well be a key. */
static void follow_program(struct walk *walk, const char *setting)
{
    const char *value = value_of_any(setting, program_keys);
    AUTO_ROUTE struct route route = {0};
    char word[PATH_MAX];
    char path[PATH_MAX];

    if (value == NULL)
        return;
    value += strspn(value, "! \"'");
    const bool by_variable = slice_starts(slice_of(value), "$HOME/");
    value += by_variable ? strlen("$HOME") - 1 : 0;
    (void)slice_copy((struct slice){value, strcspn(value, " \t\"';")}, word, sizeof(word));
    if (by_variable)
        word[0] = '~';
    if (locate(walk, word, false, path, &route) && may_follow(walk, &route) &&
        route.type == S_IFREG && access(route.real, X_OK) == 0)
        facts_add_route(walk->survey, (struct fact){.reason = REASON_GIT_NAMED}, &route);
}

/* In a condition, ~ and . stand for folders that are elsewhere inside. */
static void add_key(const struct walk *walk, struct slice key, struct buffer *inside)
{
    static const char *const starts[] = {"includeif.gitdir:", "includeif.gitdir/i:"};
    char folder[PATH_MAX] = "/";

    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        const struct slice pattern = slice_skip(key, strlen(starts[i]));
        const bool from_file = slice_starts(pattern, "./") && realpath(walk->file, folder) != NULL;
        if (!slice_starts(key, starts[i]) || !(from_file || slice_starts(pattern, "~/")))
            continue;
        (void)path_up(folder);
        buffer_printf(inside, "%s%s", starts[i], from_file ? folder : walk->survey->reach.home);
        key = slice_skip(pattern, 1);
    }
    buffer_add(inside, key);
}

static void follow_settings(struct walk *walk, const struct list *settings, struct buffer *copy)
{
    for (size_t i = 0; i < settings->count; i++) {
        const char *setting = settings->at[i];
        const char *end = strchrnul(setting, '\n');
        const char *signs = git_settings_value(setting, "commit.gpgsign");
        AUTO_BUFFER struct buffer key = {0};
        AUTO_BUFFER struct buffer path = {0};

        if (signs != NULL)
            walk->survey->git_user.signs = strchr("tTyY1", signs[0]) != NULL;
        follow_path(walk, setting, &path);
        follow_program(walk, setting);
        add_key(walk, (struct slice){setting, (size_t)(end - setting)}, &key);
        const char *value = *end == '\n' ? end + 1 : NULL;
        git_settings_write(buffer_slice(&key), path.length > 0 ? path.at : value, copy);
        copy->failed |= key.failed || path.failed;
    }
}

static void follow_file(struct walk *walk, const char *file, const char *copy_path)
{
    struct survey *survey = walk->survey;
    AUTO_ROUTE struct route route = {0};
    AUTO_BUFFER struct buffer config = {0};
    AUTO_BUFFER struct buffer copy = {0};
    AUTO_LIST struct list settings = {0};
    struct fault fault;

    if (!path_resolve("/", file, &route) || route.type != S_IFREG ||
        reach_doubtful_link(&survey->reach, &route) != NULL)
        return;
    if (!(git_settings_read(route.real, &config) || fault_errno(&fault, "it cannot be read")) ||
        !git_settings_recall(&survey->git_settings, buffer_slice(&config), &settings, &fault)) {
        /* With no git outside there is none inside either. */
        if (copy_path[0] != '\0' && errno != ENOENT)
            list_printf(&survey->manifest.warnings, "git inside goes without %s: %s", file,
                        fault.text);
        return;
    }
    walk->file = file;
    walk->is_copied = copy_path[0] != '\0';
    walk->believed = !reach_could_write(&survey->reach, file);
    follow_settings(walk, &settings, &copy);
    if (copy_path[0] == '\0')
        return;
    manifest_add(&survey->manifest, (struct fact){.reason = REASON_GIT_CONFIG, .type = S_IFREG},
                 copy_path, route.real);
    list_add(&survey->git_user.copies, slice_of(copy_path));
    list_add(&survey->git_user.texts, buffer_slice(&copy));
    survey->manifest.failed |= copy.failed;
}

/* The variables that move git's files do not go inside, so their copies have the usual names. */
static void add_first_files(struct walk *walk)
{
    static const char *const beside[] = {"ignore", "attributes"};
    struct survey *survey = walk->survey;
    const char *global = getenv("GIT_CONFIG_GLOBAL");
    const char *system = getenv("GIT_CONFIG_SYSTEM");
    const char *moved = getenv("XDG_CONFIG_HOME");
    char usual[PATH_MAX], folder[PATH_MAX], path[PATH_MAX], copy[PATH_MAX];

    if (!path_join(usual, survey->reach.home, ".config/git") ||
        !(moved != NULL && path_is_absolute(moved) ? path_join(folder, moved, "git")
                                                   : path_join(folder, usual, "")))
        return;
    add_file(walk, system != NULL ? system : "/etc/gitconfig", "");
    if (global == NULL && path_join(path, folder, "config") && path_join(copy, usual, "config"))
        add_file(walk, path, copy);
    if (path_join(copy, survey->reach.home, ".gitconfig"))
        add_file(walk, global != NULL ? global : copy, copy);
    for (size_t i = 0; i < COUNT_OF(beside); i++) {
        AUTO_ROUTE struct route route = {0};
        if (path_join(path, folder, beside[i]) && path_resolve("/", path, &route) &&
            route.type == S_IFREG && may_follow(walk, &route) && path_join(copy, usual, beside[i]))
            manifest_add(&survey->manifest,
                         (struct fact){.reason = REASON_GIT_COPY, .type = S_IFREG}, copy,
                         route.real);
    }
    list_printf(&survey->git_user.excludes, "%s/ignore", usual);
}

void survey_git_user(struct survey *survey)
{
    struct walk walk = {.survey = survey, .believed = true};
    const struct git_user *user = &survey->git_user;
    AUTO_BUFFER struct buffer config = {0};
    AUTO_LIST struct list settings = {0};
    char path[PATH_MAX];

    if (!facts_wanted(survey, REASON_GIT_NAMED))
        return;
    add_first_files(&walk);
    /* Mostly a sandbox could have written this one, and the user is only told what it names. */
    if (survey->repository[0] != '\0' && path_join(path, survey->repository, "config") &&
        survey_git_config(survey, path, &config, &settings) && settings.count > 0)
        add_file(&walk, path, "");
    for (size_t i = 0; i < walk.files.count && i < walk.copies.count && i < FILES_MAX; i++)
        follow_file(&walk, walk.files.at[i], walk.copies.at[i]);
    survey->manifest.failed |= walk.files.failed || walk.copies.failed || user->copies.failed ||
                               user->texts.failed || user->excludes.failed || user->named.failed;
    list_free(&walk.files);
    list_free(&walk.copies);
}
