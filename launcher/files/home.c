/* Prepares a workspace's private home: its dotfiles, and what earlier policies left in it. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/files/parts.h"
#include "launcher/files/tree.h"
#include "policy/files/gitconfig.h"

enum {
    DOTFILE_MAX = 4 << 20,
    LEDGER_MAX = 4 << 20,
    LEDGER_COPY = 'c',
    LEDGER_PLACE = 'p',
};

static const char *name_in_home(const struct entry *entry)
{
    if (entry->idle || entry->above == NULL || entry->above->kind != ENTRY_HOME)
        return NULL;
    return path_after(entry->path, entry->above->path);
}

static bool is_newer(struct timespec left, struct timespec right)
{
    return left.tv_sec != right.tv_sec ? left.tv_sec > right.tv_sec : left.tv_nsec > right.tv_nsec;
}

/* A copy, unlike a mount, can be replaced by a rename. Edits last until the original changes. */
static bool copy_dotfile(const struct site *site, int home, const struct entry *entry)
{
    const char *name = name_in_home(entry);
    AUTO_CLOSE int copy = tree_open(home, name);
    AUTO_BUFFER struct buffer content = {0};
    AUTO_BUFFER struct buffer filtered = {0};
    struct stat old;
    struct stat real;

    /* The original may lie in a workspace, where a running sandbox can swap it for a link. */
    AUTO_CLOSE int original = tree_open_file(AT_FDCWD, entry->text);
    if (original < 0 || fstat(original, &real) != 0 || !S_ISREG(real.st_mode) ||
        (copy >= 0 && fstat(copy, &old) == 0 && is_newer(old.st_mtim, real.st_ctim)))
        return true;
    if (!storage_read_fd(original, DOTFILE_MAX, &content)) {
        site_notice(site,
                    "%s %s, so it is not copied to the private home: show it with a read line",
                    entry->text, errno == EFBIG ? "is too large" : "cannot be read");
        return true;
    }
    if (strcmp(name, ".gitconfig") != 0 && strcmp(name, ".config/git/config") != 0)
        return tree_write(home, name, buffer_slice(&content), 0600);
    gitconfig_without_credentials(buffer_slice(&content), &filtered);
    return !filtered.failed && tree_write(home, name, buffer_slice(&filtered), 0600);
}

static bool ledger_has(struct slice ledger, struct slice item)
{
    while (ledger.length > 0) {
        struct slice other;
        (void)slice_cut(&ledger, '\0', &other);
        if (other.length == item.length && memcmp(other.at, item.at, item.length) == 0)
            return true;
    }
    return false;
}

static void take_back(int home, struct slice item)
{
    char path[PATH_MAX] = "/";

    if (!slice_copy(slice_skip(item, 1), path + 1, sizeof(path) - 1))
        return;

    const char *name = path_name(path);
    char parent_path[PATH_MAX];
    (void)slice_copy((struct slice){path, (size_t)(name - path)}, parent_path, sizeof(parent_path));
    AUTO_CLOSE int parent = tree_open(home, parent_path);
    if (parent >= 0 && item.at[0] == LEDGER_COPY)
        (void)unlinkat(parent, name, 0);
    else if (parent >= 0)
        (void)tree_remove_empty(parent, name);
}

/*
 * The ledger lists the copies, and the places of mounts and links, that postern put in a
 * private home, so that they go when the policy no longer asks for them. Removing a mount point
 * would take its mount from a running sandbox, so those wait until there is none.
 */
static bool settle_ledger(const struct site *site, int home, const char *file)
{
    const struct plan *plan = site->plan;
    AUTO_BUFFER struct buffer old = {0};
    AUTO_BUFFER struct buffer wanted = {0};
    AUTO_CLOSE int fd = openat(site->lock, file, O_RDONLY | O_CLOEXEC);

    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        if (name_in_home(entry) == NULL)
            continue;
        buffer_printf(&wanted, "%c%s", entry->kind == ENTRY_COPY ? LEDGER_COPY : LEDGER_PLACE,
                      name_in_home(entry));
        buffer_add_byte(&wanted, '\0');
    }
    if (fd >= 0 && storage_read_fd(fd, LEDGER_MAX, &old) && old.length == wanted.length &&
        memcmp(buffer_text(&old), buffer_text(&wanted), old.length) == 0)
        return true;

    const bool alone = flock(site->lock, LOCK_EX | LOCK_NB) == 0;
    for (struct slice rest = buffer_slice(&old); rest.length > 0;) {
        struct slice item;
        (void)slice_cut(&rest, '\0', &item);
        if (item.length < 2 || ledger_has(buffer_slice(&wanted), item))
            continue;
        if (alone || item.at[0] == LEDGER_COPY)
            take_back(home, item);
        else
            buffer_add(&wanted, (struct slice){item.at, item.length + 1});
    }
    return !wanted.failed && tree_write(site->lock, file, buffer_slice(&wanted), 0600);
}

/* With no mounts to be had, links let ~/.cargo/bin and the like be found from the private home. */
static bool is_linked(const struct site *site, const struct entry *entry)
{
    return site->request.fallback && !entry_is_guard(entry) &&
           (entry->reason == REASON_TOOLCHAIN || entry->reason == REASON_CACHE ||
            entry->reason == REASON_LINE);
}

/*
 * `git add -A` would stop at the first hidden file, so git's ignore file names them. The
 * user's own lines stay above the mark.
 */
static bool ignore_hidden(const struct plan *plan, int home, const char *name)
{
    static const char mark[] = "\n# Hidden by postern:\n";
    const char *workspace = plan->policy->places.workspace;
    AUTO_CLOSE int fd = tree_open_file(home, name);
    AUTO_BUFFER struct buffer text = {0};

    if (fd >= 0)
        (void)storage_read_fd(fd, DOTFILE_MAX, &text);

    const char *old = strstr(buffer_text(&text), mark);
    if (old != NULL)
        buffer_truncate(&text, (size_t)(old - text.at));
    buffer_add_text(&text, mark);
    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        if (entry->kind == ENTRY_HIDE && path_beneath(entry->path, workspace) &&
            strpbrk(entry->path, "\n*?[\\") == NULL)
            buffer_printf(&text, "/%s\n", path_after(entry->path, workspace));
    }
    return !text.failed && tree_write(home, name, buffer_slice(&text), 0600);
}

static bool fill_home(const struct site *site, int home, struct fault *fault)
{
    const struct plan *plan = site->plan;

    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        const char *name = name_in_home(entry);
        if (name == NULL)
            continue;
        if (entry->kind == ENTRY_COPY
                ? !copy_dotfile(site, home, entry)
                : is_linked(site, entry) && !tree_link(home, name, entry->path))
            return fault_errno(
                fault, "cannot put %s in the private home %s (\"postern clean\" starts it afresh)",
                name, site->home);
    }
    if (!plan->git_writable || site->request.fallback)
        return true;
    /* core.excludesFile, which usually names the second, switches the first off. */
    if (!ignore_hidden(plan, home, ".config/git/ignore") ||
        !ignore_hidden(plan, home, ".gitignore_global"))
        return fault_errno(fault, "cannot write git's ignore file in %s", site->home);
    return true;
}

bool home_prepare(struct site *site, struct fault *fault)
{
    const struct plan *plan = site->plan;
    const bool strict = plan->policy->sandbox.mode == MODE_STRICT;
    /* Strict mode has its own, since the other holds copies from the real home. */
    const char *name = strict ? PARTS_STRICT_HOME : PARTS_HOME;

    if (plan->policy->sandbox.mode == MODE_NETWORK)
        return true;

    AUTO_CLOSE int home =
        path_join(site->home, plan->folder, name) ? tree_make(site->lock, name, true) : -1;
    if (home < 0 || !settle_ledger(site, home, strict ? "strict-ledger" : "ledger"))
        return fault_errno(fault, "cannot make the private home in %s", plan->folder);
    /* Trying for the lock alone has either taken it so or lost it. */
    return store_share(site, fault) && fill_home(site, home, fault);
}
