#include "launcher/workspace/home.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/workspace/git/home.h"
#include "launcher/workspace/home_settings.h"
#include "launcher/workspace/shell.h"
#include "launcher/workspace/store.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    DOTFILE_MAX = 4 << 20,
    LEDGER_MAX = 4 << 20,
    LEDGER_COPY = 'c',
    LEDGER_PLACE = 'p',
};

static const char *name_in_home(const struct entry *entry)
{
    if (entry->redundant || entry->above == NULL || entry->above->access != ACCESS_HOME)
        return NULL;
    return path_after(entry->path, entry->above->path);
}

static bool is_newer(struct timespec left, struct timespec right)
{
    return left.tv_sec != right.tv_sec ? left.tv_sec > right.tv_sec : left.tv_nsec > right.tv_nsec;
}

/* A copy, unlike a mount, can be replaced by a rename. Edits last until the original changes. */
static bool copy_dotfile(struct workspace *workspace, int home, const struct entry *entry)
{
    const char *name = name_in_home(entry);
    const struct settings_file *settings = settings_find(name);

    if (settings != NULL)
        return home_settings_update(workspace, home, entry, settings);

    AUTO_BUFFER struct buffer content = {0};
    struct stat old;
    struct stat real;

    /* The original may lie in a workspace, where a running sandbox can swap it for a link. */
    AUTO_CLOSE int original = tree_open_file(AT_FDCWD, entry->source);
    if (original < 0 || fstat(original, &real) != 0 || !S_ISREG(real.st_mode) ||
        (tree_stat(home, name, &old) && is_newer(old.st_mtim, real.st_ctim)))
        return true;
    if (!storage_read_fd(original, DOTFILE_MAX, &content)) {
        list_printf(&workspace->notices,
                    "%s %s, so it is not copied to the private home: show it with a read line",
                    entry->source, errno == EFBIG ? "is too large" : "cannot be read");
        return true;
    }
    return tree_write(home, name, buffer_slice(&content), 0600);
}

static const char *ledger_of(const char *home_name)
{
    return strcmp(home_name, STORE_STRICT_HOME) == 0 ? "strict-ledger" : "ledger";
}

void home_read_ledger(int folder, const char *home_name, struct list *copies, struct list *places)
{
    AUTO_CLOSE int fd = openat(folder, ledger_of(home_name), O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer ledger = {0};
    struct slice item;

    if (fd < 0 || !storage_read_fd(fd, LEDGER_MAX, &ledger))
        return;
    for (struct slice rest = buffer_slice(&ledger); slice_cut(&rest, '\0', &item);)
        if (item.length > 1)
            list_add(item.at[0] == LEDGER_COPY ? copies : places, slice_skip(item, 1));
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

static void take_back(const struct workspace *workspace, int home, struct slice item)
{
    char path[PATH_MAX] = "/";

    if (!slice_copy(slice_skip(item, 1), path + 1, sizeof(path) - 1))
        return;

    const struct settings_file *settings = settings_find(path + 1);
    /* What the sandbox added to a tool's settings, such as a login, stays. */
    const bool is_whole = item.at[0] == LEDGER_COPY &&
                          (settings == NULL || !home_settings_withdraw(workspace, home, settings));
    const char *name = path_name(path);
    char parent_path[PATH_MAX];
    (void)slice_copy((struct slice){path, (size_t)(name - path)}, parent_path, sizeof(parent_path));
    AUTO_CLOSE int parent = tree_open(home, parent_path);
    if (parent >= 0 && is_whole)
        (void)unlinkat(parent, name, 0);
    else if (parent >= 0)
        (void)tree_remove_empty(parent, name);
}

/*
 * The ledger lists the copies, and the places of mounts and links, that postern put in a
 * private home, so that they go when the policy no longer asks for them. Removing a mount point
 * would take its mount from a running sandbox, so those wait until there is none.
 */
static bool settle_ledger(const struct workspace *workspace, int home, const char *file)
{
    const struct view *view = workspace->view;
    AUTO_BUFFER struct buffer old = {0};
    AUTO_BUFFER struct buffer wanted = {0};
    AUTO_CLOSE int fd = openat(workspace->lock, file, O_RDONLY | O_CLOEXEC);

    VIEW_EACH (entry, view) {
        if (name_in_home(entry) == NULL)
            continue;
        buffer_printf(&wanted, "%c%s", entry->access == ACCESS_COPY ? LEDGER_COPY : LEDGER_PLACE,
                      name_in_home(entry));
        buffer_add_byte(&wanted, '\0');
    }
    if (fd >= 0 && storage_read_fd(fd, LEDGER_MAX, &old) && old.length == wanted.length &&
        memcmp(buffer_text(&old), buffer_text(&wanted), old.length) == 0)
        return true;

    const bool alone = flock(workspace->lock, LOCK_EX | LOCK_NB) == 0;
    for (struct slice rest = buffer_slice(&old); rest.length > 0;) {
        struct slice item;
        (void)slice_cut(&rest, '\0', &item);
        if (item.length < 2 || ledger_has(buffer_slice(&wanted), item))
            continue;
        if (alone || item.at[0] == LEDGER_COPY)
            take_back(workspace, home, item);
        else
            buffer_add(&wanted, (struct slice){item.at, item.length + 1});
    }
    return !wanted.failed && tree_write(workspace->lock, file, buffer_slice(&wanted), 0600);
}

static bool fill_home(struct workspace *workspace, int home, struct fault *fault)
{
    const struct view *view = workspace->view;

    VIEW_EACH (entry, view) {
        const char *name = name_in_home(entry);
        if (name != NULL && entry->access == ACCESS_COPY && entry->reason != REASON_GIT_CONFIG &&
            !copy_dotfile(workspace, home, entry))
            return fault_errno(
                fault,
                "cannot put %s in the private home %s (\"postern clean --force\" starts it afresh)",
                name, entry->above->source);
    }
    if (!shell_prepare(view, home))
        return fault_errno(fault, "cannot write the shells' start-up files in %s",
                           workspace->survey.folder);
    return git_home_prepare(workspace, home, fault);
}

bool home_prepare(struct workspace *workspace, struct fault *fault)
{
    const struct view *view = workspace->view;
    const char *name = store_home_name(view->policy);

    if (view->policy->sandbox.mode == MODE_NETWORK)
        return true;

    AUTO_CLOSE int home = tree_make(workspace->lock, name, true);
    if (home < 0 || !settle_ledger(workspace, home, ledger_of(name)))
        return fault_errno(fault, "cannot make the private home in %s", workspace->survey.folder);
    /* Trying for the lock alone has either taken it so or lost it. */
    return store_share(workspace, fault) && fill_home(workspace, home, fault);
}
