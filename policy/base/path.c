#include "policy/base/path.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <mbedtls/md.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LINKS_MAX = 40
};

bool path_is_absolute(const char *path)
{
    return path[0] == '/' || naming_drive_length(path) > 0;
}

static bool append_name(char path[PATH_MAX], struct slice name)
{
    size_t length = strlen(path);

    if (length + 1 + name.length >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    if (length > 0 && path[length - 1] != '/')
        path[length++] = '/';
    (void)slice_copy(name, path + length, PATH_MAX - length);
    /* A drive lies in "/", but is written with no slash before it. */
    if (length == 1 && naming_drive_length(path + 1) > 0)
        memmove(path, path + 1, name.length + 1);
    return true;
}

/* Steps back from the link at `route->real`, and puts its target before what is left to follow. */
static bool expand_link(struct route *route, char pending[PATH_MAX], struct slice *rest)
{
    char target[PATH_MAX];
    const ssize_t length = readlink(route->real, target, sizeof(target) - 1);

    if (length <= 0)
        return false;
    target[length] = '\0';
    list_add(&route->links, slice_of(route->real));
    if (route->links.failed || route->links.count > LINKS_MAX) {
        errno = route->links.failed ? ENOMEM : ELOOP;
        return false;
    }
    if (path_is_absolute(target))
        (void)slice_copy(slice_of("/"), route->real, PATH_MAX);
    else
        (void)path_up(route->real);
    route->type = S_IFDIR;
    if (!append_name(target, *rest))
        return false;
    (void)slice_copy(slice_of(target), pending, PATH_MAX);
    *rest = slice_of(pending);
    return true;
}

bool path_resolve(const char *base, const char *path, struct route *route)
{
    char pending[PATH_MAX];
    struct stat status;

    route->type = S_IFDIR;
    errno = ENAMETOOLONG;
    if (!slice_copy(slice_of(path), pending, PATH_MAX) || !naming_simplify(pending) ||
        !slice_copy(slice_of(path_is_absolute(pending) ? "/" : base), route->real, PATH_MAX))
        return false;
    for (struct slice rest = slice_of(pending), name; rest.length > 0;) {
        (void)slice_cut(&rest, '/', &name);
        if (name.length == 0 || slice_is(name, ".") ||
            (slice_is(name, "..") && strchr(route->real, '/') == NULL))
            continue;
        if (slice_is(name, ".."))
            (void)path_up(route->real);
        else if (!append_name(route->real, name))
            return false;
        else if (route->type == 0)
            continue;
        route->type = lstat(route->real, &status) == 0 ? status.st_mode & S_IFMT : 0;
        route->refused |= route->type == 0 && errno == EACCES;
        if (route->type != 0 && !naming_match_disk(route->real))
            return false;
        if (route->type != S_IFLNK)
            continue;
        if (route->may_follow != NULL && !route->may_follow(route->context, route->real))
            return true;
        if (!expand_link(route, pending, &rest))
            return false;
    }
    return true;
}

void path_route_free(struct route *route)
{
    const int saved = errno;

    list_free(&route->links);
    errno = saved;
}

bool path_within(const char *path, const char *folder)
{
    const size_t length = strlen(folder);

    if (strcmp(folder, "/") == 0)
        return path_is_absolute(path);
    return (naming_ignores_case ? strncasecmp : strncmp)(path, folder, length) == 0 &&
           (path[length] == '\0' || path[length] == '/');
}

bool path_beneath(const char *path, const char *folder)
{
    return path_within(path, folder) && path[strlen(folder)] != '\0';
}

bool path_within_any(const char *path, const struct list *folders)
{
    for (size_t i = 0; i < folders->count; i++) {
        if (path_within(path, folders->at[i]))
            return true;
    }
    return false;
}

const char *path_after(const char *path, const char *folder)
{
    const char *rest = path + (strcmp(folder, "/") == 0 ? 0 : strlen(folder));

    return *rest == '/' ? rest + 1 : rest;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash == NULL ? path : slash + 1;
}

bool path_join(char out[PATH_MAX], const char *folder, const char *name)
{
    errno = ENAMETOOLONG;
    return slice_copy(slice_of(folder), out, PATH_MAX) && append_name(out, slice_of(name));
}

bool path_up(char *path)
{
    char *slash = strrchr(path, '/');

    if (slash == NULL && naming_drive_length(path) > 0)
        return slice_copy(slice_of("/"), path, sizeof("/"));
    if (slash == NULL || path[1] == '\0')
        return false;
    slash[slash == path ? 1 : 0] = '\0';
    return true;
}

static bool is_link(DIR *folder, const struct dirent *item)
{
    struct stat status;

    if (item->d_type != DT_UNKNOWN)
        return item->d_type == DT_LNK;
    return fstatat(dirfd(folder), item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISLNK(status.st_mode);
}

static void list_names(const char *path, bool links_only, struct list *paths)
{
    DIR *folder = opendir(path);
    const struct dirent *item;

    if (folder == NULL)
        return;
    while ((item = readdir(folder)) != NULL) {
        if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0 &&
            (!links_only || is_link(folder, item)))
            list_printf(paths, "%s%s%s", path[1] == '\0' ? "" : path,
                        naming_drive_length(item->d_name) > 0 ? "" : "/", item->d_name);
    }
    (void)closedir(folder);
}

void path_list_children(const char *path, struct list *children)
{
    list_names(path, false, children);
}

void path_list_links(const char *path, struct list *links)
{
    list_names(path, true, links);
}

bool path_has_wildcards(const char *path)
{
    return strpbrk(path, "*?[") != NULL;
}

void path_list_matches(const char *pattern, int flags, struct list *matches)
{
    glob_t found = {0};
    const int result = glob(pattern, flags, NULL, &found);

    matches->failed |= result != 0 && result != GLOB_NOMATCH;
    for (size_t i = 0; result == 0 && i < found.gl_pathc; i++)
        list_add(matches, slice_of(found.gl_pathv[i]));
    globfree(&found);
}

bool path_is_locked(const struct stat *status)
{
    const mode_t open_to_owner = S_IRUSR | S_IXUSR;

    return S_ISDIR(status->st_mode) && (status->st_mode & open_to_owner) != open_to_owner &&
           status->st_uid == geteuid();
}

static int rank(char byte)
{
    if (byte == '\0')
        return 0;
    if (byte == '/')
        return 1;
    return 1 + (naming_ignores_case ? tolower((unsigned char)byte) : (unsigned char)byte);
}

int path_compare(const char *left, const char *right)
{
    while (*left != '\0' && (*left == *right || rank(*left) == rank(*right))) {
        left++;
        right++;
    }
    return rank(*left) - rank(*right);
}

void path_show(struct buffer *text, const char *path, const char *home)
{
    if (strcmp(home, "/") != 0 && path_within(path, home)) {
        buffer_add_byte(text, '~');
        path += strlen(home);
    }
    buffer_add_visible(text, slice_of(path));
}

bool path_digest(struct slice text, uint64_t digest[PATH_DIGEST_WORDS])
{
    if (mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), (const unsigned char *)text.at,
                   text.length, (unsigned char *)digest) != 0) {
        errno = ENOSYS;
        return false;
    }
    for (size_t i = 0; i < PATH_DIGEST_WORDS; i++) {
        const unsigned char *bytes = (const unsigned char *)&digest[i];
        uint64_t word = 0;

        for (size_t at = 0; at < sizeof(word); at++)
            word = word << CHAR_BIT | bytes[at];
        digest[i] = word;
    }
    return true;
}
