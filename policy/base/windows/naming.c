#include "policy/base/naming.h"

#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/windows/file.h"
#include "policy/base/windows/wide.h"

const char naming_list_separator = ';';
const bool naming_ignores_case = true;
const bool naming_may_ignore_case = true;

size_t naming_drive_length(const char *path)
{
    return isalpha((uint8_t)path[0]) && path[1] == ':' && strchr("/\\", path[2]) != NULL ? 2 : 0;
}

bool naming_has_folder(const char *name)
{
    return strpbrk(name, "/\\:") != NULL;
}

void naming_use_slashes(char *path)
{
    while ((path = strchr(path, '\\')) != NULL)
        *path = '/';
}

/* The length of a start such as "//?/" that only says how the rest, on a drive, is to be read. */
static size_t prefix_length(const char *path)
{
    static const char *const prefixes[] = {"//?/", "//./", "/?\?/"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (slice_starts(slice_of(path), prefixes[i]) &&
            naming_drive_length(path + strlen(prefixes[i])) > 0)
            return strlen(prefixes[i]);
    return 0;
}

/* Looking at a share would send its name, and the user's password hash, past the proxy. */
static bool is_share(const char *path)
{
    return path[0] == '/' && path[1] == '/' && path[2] != '/' && path[2] != '\0';
}

/* What Windows keeps of a name. */
static struct slice opened_name(struct slice name)
{
    struct slice kept;

    if (slice_is(name, ".") || slice_is(name, ".."))
        return name;
    (void)slice_cut(&name, ':', &kept);
    while (slice_ends(kept, ".") || slice_ends(kept, " "))
        kept.length--;
    return kept;
}

bool naming_simplify(char *path)
{
    naming_use_slashes(path);

    const char *start = path + prefix_length(path);
    size_t length = naming_drive_length(start);
    struct slice rest = slice_of(start + length), name;
    if (is_share(start) || (length == 0 && isalpha((uint8_t)start[0]) && start[1] == ':')) {
        errno = EREMOTE;
        return false;
    }
    memmove(path, start, length);
    for (bool has_more = true; has_more;) {
        has_more = slice_cut(&rest, '/', &name);
        name = opened_name(name);
        memmove(path + length, name.at, name.length);
        length += name.length;
        path[length] = has_more ? '/' : '\0';
        length += has_more;
    }
    return true;
}

/* In any folder, and with any ending. */
static bool is_device(struct slice name)
{
    static const char *const devices[] = {"CON",    "PRN",     "AUX",      "NUL",
                                          "CONIN$", "CONOUT$", "COM[1-9]", "LPT[1-9]"};
    char stem[sizeof("CONOUT$")];
    struct slice before_dot;

    (void)slice_cut(&name, '.', &before_dot);
    if (!slice_copy(slice_trim(before_dot), stem, sizeof(stem)))
        return false;
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (fnmatch(devices[i], stem, 0) == 0)
            return true;
    return false;
}

/* NULL if there is none. */
static const char *flaw_of(const char *path)
{
    const size_t drive = naming_drive_length(path);
    struct slice rest = slice_of(path + drive), name;

    if (is_share(path))
        return "it is on no drive: give a network share a drive letter";
    if (drive == 0 && isalpha((uint8_t)path[0]) && path[1] == ':')
        return "it would start at that drive's current folder: write a slash after the colon";
    while (rest.length > 0) {
        (void)slice_cut(&rest, '/', &name);
        if (slice_has(name, ':'))
            return "a colon names a stream of a file: name the file itself";
        if (opened_name(name).length != name.length)
            return "Windows drops a dot or a blank at the end of a name: leave it out";
        if (is_device(name))
            return "Windows keeps that name for a device";
    }
    return NULL;
}

/* As everywhere on Windows, a slash at the start stands for the current drive. */
static bool add_drive(struct buffer *path, struct fault *fault)
{
    struct buffer whole = {0};
    char current[PATH_MAX];

    if (getcwd(current, sizeof(current)) == NULL)
        return fault_errno(fault, "cannot find the current folder");
    buffer_printf(&whole, "%.2s%s", current, path->at);
    buffer_free(path);
    *path = whole;
    return !path->failed || fault_memory(fault);
}

bool naming_accept(struct buffer *path, struct fault *fault)
{
    if (path->length == 0 || path->failed)
        return true;
    if (strcasecmp(path->at, "NUL") == 0) {
        buffer_truncate(path, 0);
        buffer_add_text(path, "/dev/null");
    }
    if (strcmp(path->at, "/dev/null") == 0 || strcmp(path->at, "/") == 0)
        return true;
    naming_use_slashes(path->at);
    buffer_consume(path, prefix_length(path->at));

    const char *flaw = flaw_of(path->at);
    errno = EINVAL;
    if (flaw != NULL)
        return fault_set(fault, "%s: %s", path->at, flaw);
    if (path->at[0] == '/')
        return add_drive(path, fault);
    if (naming_drive_length(path->at) > 0)
        path->at[0] = (char)toupper((uint8_t)path->at[0]);
    return true;
}

/* A letter made by subst stands for a folder elsewhere. That of a share stays as it is. */
static void match_drive(char real[PATH_MAX])
{
    AUTO_CLOSE int fd = open(real, O_PATH);
    char target[PATH_MAX];

    real[0] = (char)toupper((uint8_t)real[0]);
    if (fd >= 0 && file_path(fd, target))
        (void)slice_copy(slice_of(target), real, PATH_MAX);
}

bool naming_match_disk(char real[PATH_MAX])
{
    const size_t start = (size_t)(path_name(real) - real);
    wchar_t wide[PATH_MAX];
    WIN32_FIND_DATAW found;

    if (start == 0)
        match_drive(real);
    if (start == 0 || !wide_from_path(real, wide))
        return true;

    const HANDLE search =
        FindFirstFileExW(wide, FindExInfoBasic, &found, FindExSearchNameMatch, NULL, 0);
    /* In a folder that may be passed but not listed, the name stays as it was given. */
    if (search == INVALID_HANDLE_VALUE)
        return true;
    (void)FindClose(search);
    return wide_to_text(found.cFileName, wcslen(found.cFileName), real + start, PATH_MAX - start);
}

/* npm and others put a script for Git Bash, with no ending, beside their batch file. */
bool naming_find_program(char path[PATH_MAX])
{
    static const char *const endings[] = {".com", ".exe", ".bat", ".cmd"};
    const size_t length = strlen(path);
    const char *own = strrchr(path_name(path), '.');
    struct stat status;

    for (size_t i = 0; own != NULL && i < COUNT_OF(endings); i++)
        if (strcasecmp(own, endings[i]) == 0)
            return stat(path, &status) == 0 && S_ISREG(status.st_mode);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (slice_copy(slice_of(endings[i]), path + length, PATH_MAX - length) &&
            stat(path, &status) == 0 && S_ISREG(status.st_mode))
            return true;
    path[length] = '\0';
    return false;
}
