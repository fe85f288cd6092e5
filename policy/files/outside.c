#include "policy/files/outside.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/base/path.h"
#include "policy/files/environment.h"
#include "policy/files/reach.h"

static void list_safe_folders(const struct reach *reach, struct list *safe)
{
    AUTO_LIST struct list folders = {0};

    environment_list_path(&folders);
    for (size_t i = 0; i < folders.count; i++) {
        if (!reach_could_write(reach, folders.at[i]))
            list_add(safe, slice_of(folders.at[i]));
    }
}

static void join_safe_folders(const struct reach *reach, struct buffer *path)
{
    AUTO_LIST struct list safe = {0};

    list_safe_folders(reach, &safe);
    for (size_t i = 0; i < safe.count; i++)
        buffer_printf(path, "%.*s%s", i > 0, &naming_list_separator, safe.at[i]);
    /* An empty PATH would mean the current folder. */
    if (safe.count == 0)
        buffer_add_text(path, "/dev/null");
}

static bool loads_code(struct slice variable)
{
    static const char *const patterns[] = {
        "*PATH",    "LD_*", "PYTHON*",  "NODE_OPTIONS", "PERL*",          "RUBY*",
        "GEM_HOME", "ENV",  "BASH_ENV", "ZDOTDIR",      "BUNDLE_GEMFILE", "*JAVA*_OPTIONS",
    };
    struct slice head;
    char name[NAME_MAX];

    (void)slice_cut(&variable, '=', &head);
    (void)slice_copy(head, name, sizeof(name));
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    }
    return false;
}

static bool is_writable_place(const struct reach *reach, struct slice text)
{
    AUTO_ROUTE struct route route = {0};
    char path[PATH_MAX];

    return slice_copy(text, path, sizeof(path)) && path_resolve("/", path, &route) &&
           (reach_holds(reach, route.real) || reach_doubtful_link(reach, &route) != NULL);
}

/* A path may be one item of a list or follow an option, and may itself hold blanks. */
static bool names_writable_place(const struct reach *reach, const char *variable)
{
    for (const char *at = variable; *at != '\0';) {
        if (!path_is_absolute(at)) {
            at++;
            continue;
        }
        const size_t drive = naming_drive_length(at);
        const struct slice word = {at, drive + strcspn(at + drive, ":;,\"' ")};
        if (is_writable_place(reach, word) ||
            is_writable_place(reach, (struct slice){at, drive + strcspn(at + drive, ":;,\"'")}))
            return true;
        at += word.length;
    }
    return false;
}

static bool has_relative_item(struct slice list)
{
    struct slice item;

    for (bool more = list.length > 0; more;) {
        more = slice_cut(&list, naming_list_separator, &item);
        if (item.length == 0 || !path_is_absolute(item.at))
            return true;
    }
    return false;
}

/* The loader looks for a bare name in the system's folders. */
static bool has_relative_library(const char *list)
{
    while (*(list += strspn(list, ": ")) != '\0') {
        const struct slice item = {list, strcspn(list, ": ")};
        if (item.at[0] != '/' && slice_has(item, '/'))
            return true;
        list += item.length;
    }
    return false;
}

/* Node looks for a bare name in the current folder's node_modules. */
static bool has_relative_module(const char *options)
{
    static const char *const loaders[] = {"-r",
                                          "--require",
                                          "--import",
                                          "--loader",
                                          "--experimental-loader",
                                          "--experimental_loader"};
    bool is_module = false;

    while (*(options += strspn(options, " =\"")) != '\0') {
        const struct slice word = {options, strcspn(options, " =\"")};
        if (is_module && !path_is_absolute(word.at) && !slice_starts(word, "file:///"))
            return true;
        is_module = false;
        for (size_t i = 0; i < COUNT_OF(loaders); i++)
            is_module |= slice_is(word, loaders[i]);
        options += word.length;
    }
    return false;
}

/* An escalated program starts in the workspace, so a relative path leads there. */
static bool loads_relative_code(const char *variable)
{
    static const char *const paths[] = {
        "PYTHONPATH",      "PYTHONHOME", "PYTHONUSERBASE", "NODE_PATH", "CLASSPATH",
        "LD_LIBRARY_PATH", "PERL5LIB",   "PERLLIB",        "RUBYLIB",   "GEM_HOME",
        "BUNDLE_GEMFILE",  "BASH_ENV",   "ZDOTDIR",        NULL};
    struct slice value = slice_of(variable);
    struct slice head;
    char name[NAME_MAX];

    if (!slice_cut(&value, '=', &head) || !slice_copy(head, name, sizeof(name)))
        return false;
    if (strcmp(name, "LD_PRELOAD") == 0 || strcmp(name, "LD_AUDIT") == 0)
        return has_relative_library(value.at);
    if (strcmp(name, "NODE_OPTIONS") == 0)
        return has_relative_module(value.at);
    /* A plain word there is a stage, such as "production", and only interactive shells read it. */
    if (strcmp(name, "ENV") == 0)
        return slice_starts(value, ".") || (slice_has(value, '/') && has_relative_item(value));
    return known_has(paths, name) && has_relative_item(value);
}

void outside_environment(const struct policy *policy, bool strict, struct list *variables)
{
    AUTO_REACH struct reach reach = {0};
    AUTO_BUFFER struct buffer path = {0};

    if (!reach_init(&reach, policy)) {
        variables->failed = true;
        return;
    }
    for (char **each = environ; *each != NULL && !variables->failed; each++) {
        const struct slice variable = slice_of(*each);
        if (!slice_starts(variable, "PATH=") && !loads_relative_code(*each) &&
            !((strict || loads_code(variable)) && names_writable_place(&reach, *each)))
            list_add(variables, variable);
    }
    join_safe_folders(&reach, &path);
    list_set_variable(variables, "PATH", buffer_text(&path));
    variables->failed |= path.failed;
}

static bool is_program(char path[PATH_MAX])
{
    return naming_simplify(path) && naming_find_program(path);
}

static bool look_up(const struct reach *reach, const char *name, char found[PATH_MAX])
{
    AUTO_LIST struct list safe = {0};
    const char *workspace = reach->policy->places.workspace;

    if (path_is_absolute(name))
        return slice_copy(slice_of(name), found, PATH_MAX) && is_program(found);
    if (naming_has_folder(name))
        return workspace != NULL && path_join(found, workspace, name) && is_program(found);
    list_safe_folders(reach, &safe);
    for (size_t i = 0; i < safe.count; i++) {
        if (path_join(found, safe.at[i], name) && is_program(found))
            return true;
    }
    return false;
}

bool outside_find(const struct policy *policy, const char *name, struct buffer *program,
                  struct fault *fault)
{
    AUTO_REACH struct reach reach = {0};
    char found[PATH_MAX];

    if (!reach_init(&reach, policy))
        return fault_errno(fault, "cannot look for %s", name);
    if (!look_up(&reach, name, found)) {
        errno = ENOENT;
        return fault_set(fault, "found no program %s in the folders that a sandbox cannot write",
                         name);
    }
    if (reach_could_write(&reach, found)) {
        errno = EACCES;
        return fault_set(fault,
                         "will not run %s outside, since a sandbox can write or replace it: move "
                         "it out of the workspace and the writable folders",
                         found);
    }
    buffer_add_text(program, found);
    return !program->failed || fault_memory(fault);
}
