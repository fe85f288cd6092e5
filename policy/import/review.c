/* Finds the imported grants that must not take effect until the user has thought about them. */
#include <fnmatch.h>
#include <string.h>

#include "policy/base/path.h"
#include "policy/files/known.h"
#include "policy/import/import.h"

/* Programs, settings and sockets that the rest of the machine acts on. */
static const char *const system_folders[] = {
    "/bin", "/boot", "/dev",  "/etc", "/lib", "/lib64", "/nix",  "/opt",     "/proc",
    "/run", "/sbin", "/snap", "/sys", "/usr", "/var",   "~/bin", "~/go/bin", NULL};

static bool is_home(struct slice path)
{
    return slice_is(path, "/root") || slice_starts(path, "/home/") || slice_starts(path, "/Users/");
}

/* One spelling for comparisons: ~ for anyone's home, and no "." or empty name. */
static void normalize(const char *path, struct buffer *out)
{
    struct slice rest = slice_of(path);
    struct slice name;

    while (rest.length > 0) {
        (void)slice_cut(&rest, '/', &name);
        if (name.length == 0 || slice_is(name, "."))
            continue;
        buffer_printf(out, "%s%.*s", out->length > 0 || path[0] == '/' ? "/" : "",
                      SLICE_ARGS(name));
        if (is_home(buffer_slice(out))) {
            buffer_truncate(out, 0);
            buffer_add_byte(out, '~');
        }
    }
}

static bool is_within_any(const char *path, const char *const *folders)
{
    for (; *folders != NULL; folders++)
        if (path_within(path, *folders))
            return true;
    return false;
}

static bool is_cache(const char *in_home)
{
    for (const struct known_cache *cache = known_caches; cache->path != NULL; cache++)
        if (path_within(in_home, cache->path))
            return true;
    return path_within(in_home, ".cache");
}

static bool has_guarded_name(const char *path)
{
    char text[NAME_MAX + 1];
    struct slice name;

    for (struct slice rest = slice_of(path); rest.length > 0;) {
        (void)slice_cut(&rest, '/', &name);
        if (slice_copy(name, text, sizeof(text)) &&
            (strcmp(text, ".git") == 0 || known_has(known_triggers, text)))
            return true;
    }
    return false;
}

static const char *find_danger(const struct import_rule *rule, const char *path)
{
    const char *in_home = slice_starts(slice_of(path), "~/") ? path + 2 : NULL;
    const bool is_root = path[0] == '\0' && rule->text[0] == '/';

    if (rule->key == IMPORT_SOCKETS)
        return "the source opens no socket on Linux, and what listens there runs unconfined";
    if (is_root || strcmp(path, "~") == 0 || strcmp(path, "/home") == 0 ||
        strcmp(path_name(path), "..") == 0 || strstr(path, "/../") != NULL)
        return "it may open all of your files: name folders, or set mode = network";
    if ((in_home != NULL && is_within_any(in_home, known_credentials)) ||
        known_is_credential_name(path_name(path)))
        return "it shows a credential";
    if (rule->key != IMPORT_WRITE)
        return NULL;
    if ((is_within_any(path, system_folders) && !path_within(path, "/var/tmp")) ||
        (in_home != NULL && in_home[0] == '.' && !is_cache(in_home)) || has_guarded_name(path))
        return "what is written there can run outside the sandbox";
    return NULL;
}

/* Whether the pattern matches the path or a folder above it. */
static bool covers(const char *pattern, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    const bool at_any_depth = strchr(pattern, '/') == NULL && pattern[0] != '~';

    normalize(pattern, &text);
    if (text.failed || text.length == 0)
        return text.failed || pattern[0] == '/' || (path[0] != '/' && path[0] != '~');
    while (fnmatch(text.at, path, FNM_LEADING_DIR) != 0) {
        const char *slash = at_any_depth ? strchr(path, '/') : NULL;
        if (slash == NULL)
            return false;
        path = slash + 1;
    }
    return true;
}

/* In postern the rule for the longer path wins. In the source the denial does. */
static bool is_denied(const struct import *import, const struct import_rule *grant,
                      const char *path)
{
    for (size_t i = 0; i < import->count; i++) {
        const struct import_rule *rule = &import->rules[i];
        const bool opposes = (rule->key == IMPORT_HIDE && !grant->reopens) ||
                             (rule->key == IMPORT_PROTECT && grant->key == IMPORT_WRITE);
        if (opposes && covers(rule->text, path))
            return true;
    }
    return false;
}

static const char *review_path(struct import *import, const struct import_rule *rule)
{
    AUTO_BUFFER struct buffer path = {0};

    normalize(rule->text, &path);
    import->notes.failed |= path.failed;

    const char *danger = find_danger(rule, buffer_text(&path));
    if (danger != NULL)
        return danger;
    if (is_denied(import, rule, buffer_text(&path)))
        return "the source also denies it, and there the denial wins";
    if (import->lost[IMPORT_HIDE] || (rule->key == IMPORT_WRITE && import->lost[IMPORT_PROTECT]))
        return "a denial that may narrow it was not carried over";
    return NULL;
}

static const char *review_host(const struct import *import, const struct import_rule *rule)
{
    if (strcmp(rule->text, "*") == 0 || slice_starts(slice_of(rule->text), "*:"))
        return "it allows every host";
    return import->lost[IMPORT_DENY] ? "a denial that may narrow it was not carried over" : NULL;
}

bool import_review(struct import *import, struct fault *fault)
{
    size_t paths = 0;

    for (size_t i = 0; i < import->count; i++)
        paths += import->rules[i].key > IMPORT_DENY;
    if (paths > IMPORT_PATHS_MAX)
        return fault_set(fault, "1: the file names more than %d paths: name whole folders",
                         IMPORT_PATHS_MAX);
    for (size_t i = 0; i < import->count; i++) {
        struct import_rule *rule = &import->rules[i];
        if (rule->why != NULL)
            continue;
        if (rule->key == IMPORT_ALLOW)
            rule->why = review_host(import, rule);
        else if (rule->key == IMPORT_READ || rule->key == IMPORT_WRITE ||
                 rule->key == IMPORT_SOCKETS)
            rule->why = review_path(import, rule);
    }
    return true;
}
