#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "launcher/cli/options.h"
#include "launcher/workspace/changes/prune.h"
#include "launcher/workspace/store.h"
#include "launcher/workspace/strays.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    NAMED_MAX = 100
};

struct cleaning {
    const struct reach *reach;
    bool dry_run;
    bool forget;
    bool force;
    bool failed;
    size_t removed, forgotten, kept;
};

static void remove_folder(struct cleaning *cleaning, const char *path, const char *what,
                          const char *owner)
{
    AUTO_BUFFER struct buffer shown = {0};
    uint64_t size = 0;

    if (access(path, F_OK) != 0)
        return;
    path_show(&shown, owner, cleaning->reach->home);
    cleaning->removed++;
    if (cleaning->dry_run) {
        printf("would remove %s %s\n", what, buffer_text(&shown));
    } else if (tree_remove(AT_FDCWD, path, &size)) {
        printf("removed %s %s (%.1f MB)\n", what, buffer_text(&shown), (double)size / 1e6);
    } else {
        fault_say("cannot remove all of %s: %s", path, strerror(errno));
        cleaning->failed = true;
    }
}

static void remove_caches(struct cleaning *cleaning, const char *home, const struct list *paths,
                          uint64_t *size)
{
    char folder[PATH_MAX];

    for (size_t i = 0; i < paths->count; i++) {
        AUTO_CLOSE int parent =
            path_join(folder, home, paths->at[i]) && path_up(folder) ? tree_open_host(folder) : -1;
        if (parent < 0 || !tree_remove(parent, path_name(paths->at[i]), size)) {
            fault_say("cannot remove all of %s/%s: %s", home, paths->at[i], strerror(errno));
            cleaning->failed = true;
        }
    }
}

static void name_kept(const struct cleaning *cleaning, const char *home, const struct list *paths)
{
    AUTO_BUFFER struct buffer text = {0};

    path_show(&text, home, cleaning->reach->home);
    printf("%s what is not a cache in %s:\n", cleaning->dry_run ? "would keep" : "kept",
           buffer_text(&text));
    for (size_t i = 0; i < paths->count && i < NAMED_MAX; i++) {
        buffer_truncate(&text, 0);
        buffer_add_visible(&text, slice_of(paths->at[i]));
        printf("  %s\n", text.length > 0 ? buffer_text(&text) : "(more than can be listed)");
    }
    if (paths->count > NAMED_MAX)
        printf("  and %zu more\n", paths->count - NAMED_MAX);
}

/* True if some of it stays, since a command may have left work there. */
static bool clean_home(struct cleaning *cleaning, int lock, const char *home, const char *what,
                       const char *owner)
{
    AUTO_STRAYS struct strays strays = {0};
    AUTO_BUFFER struct buffer shown = {0};
    uint64_t size = 0;

    if (!cleaning->force && !strays_sort(lock, path_name(home), &strays)) {
        fault_say("kept %s, which cannot be read: %s", home, strerror(errno));
        cleaning->failed = true;
        return true;
    }
    if (strays.kept.count == 0) {
        remove_folder(cleaning, home, what, owner);
        return false;
    }
    path_show(&shown, owner, cleaning->reach->home);
    if (cleaning->dry_run) {
        printf("would remove the caches in %s %s\n", what, buffer_text(&shown));
    } else {
        remove_caches(cleaning, home, &strays.disposable, &size);
        printf("removed the caches in %s %s (%.1f MB)\n", what, buffer_text(&shown),
               (double)size / 1e6);
    }
    name_kept(cleaning, home, &strays.kept);
    cleaning->kept++;
    return true;
}

static void forget(struct cleaning *cleaning, const char *folder)
{
    uint64_t size = 0;

    if (cleaning->dry_run || tree_remove(AT_FDCWD, folder, &size)) {
        cleaning->forgotten++;
    } else {
        fault_say("cannot remove all of %s: %s", folder, strerror(errno));
        cleaning->failed = true;
    }
}

/* The folder itself records that a sandbox could have left links and programs at its path. */
static void clean_workspace(struct cleaning *cleaning, const char *folder)
{
    static const char *const homes[][2] = {{STORE_HOME, "the private home for"},
                                           {STORE_STRICT_HOME, "the strict home for"}};
    AUTO_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_BUFFER struct buffer owner = {0};
    char path[PATH_MAX];
    struct fault ignored;
    bool keeps = false;

    if (lock < 0)
        return;
    if (!path_join(path, folder, ROOT_PATH_FILE) || !storage_read(path, PATH_MAX, &owner, &ignored))
        buffer_add_text(&owner, "runs with no workspace");
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        fault_say("kept the private home for %s: a sandbox is using it", buffer_text(&owner));
        cleaning->failed = true;
        return;
    }
    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        if (path_join(path, folder, homes[i][0]))
            keeps |= clean_home(cleaning, lock, path, homes[i][1], buffer_text(&owner));
    }
    if (keeps && cleaning->forget) {
        fault_say("cannot forget %s while its private home is kept", buffer_text(&owner));
        cleaning->failed = true;
    }
    if (keeps)
        return;
    if (!cleaning->dry_run) {
        (void)unlinkat(lock, STORE_SCAN, 0);
        (void)unlinkat(lock, STORE_PARTIAL, 0);
    }
    if (cleaning->forget)
        forget(cleaning, folder);
}

static void clean(struct cleaning *cleaning, const struct arguments *arguments)
{
    const struct reach *reach = cleaning->reach;
    AUTO_LIST struct list workspaces = {0};
    AUTO_LIST struct list states = {0};
    char path[PATH_MAX];

    if (!arguments_has(arguments, "here") && path_join(path, reach->state, ROOT_FOLDERS))
        path_list_children(path, &workspaces);
    else if (reach_workspace_folder(reach, reach->policy->places.workspace, path))
        list_add(&workspaces, slice_of(path));
    for (size_t i = 0; i < workspaces.count; i++)
        clean_workspace(cleaning, workspaces.at[i]);
    if (arguments_has(arguments, "states") && path_join(path, reach->state, REACH_STATES))
        path_list_children(path, &states);
    if (states.count > 0 && cleaning->failed)
        fault_say("kept the state folders: run this again when no sandbox is running");
    for (size_t i = 0; i < states.count && !cleaning->failed; i++)
        remove_folder(cleaning, states.at[i], "the state folder", path_name(states.at[i]));
}

static void clean_changes(struct cleaning *cleaning, const struct arguments *arguments)
{
    const struct reach *reach = cleaning->reach;
    const char *id = reach->policy->places.workspace_id;
    const bool is_here = arguments_has(arguments, "here");
    struct pruning pruning = {arguments_has(arguments, "force"), cleaning->dry_run, 0, false};

    if (!is_here || id != NULL)
        prune_changesets(&pruning, reach->state, is_here ? id : NULL, reach->home);
    cleaning->removed += pruning.named;
    cleaning->failed |= pruning.failed;
}

static int clean_main(const struct arguments *arguments)
{
    struct fault fault;
    AUTO_POLICY struct policy *policy = options_load_policy(arguments, 0, &fault);
    AUTO_REACH struct reach reach = {0};
    struct cleaning cleaning = {.reach = &reach,
                                .dry_run = arguments_has(arguments, "dry-run"),
                                .forget = arguments_has(arguments, "forget"),
                                .force = arguments_has(arguments, "force")};

    if (policy == NULL) {
        fault_say("%s", fault.text);
        return STATUS_USAGE;
    }
    if (arguments_has(arguments, "here") && arguments_has(arguments, "states"))
        return command_misused(
            arguments->command,
            "state folders belong to no one workspace: leave out --here or --states");
    if (!reach_init(&reach, policy)) {
        fault_say("cannot find postern's state folder: %s", strerror(errno));
        return STATUS_FAILED;
    }
    clean(&cleaning, arguments);
    clean_changes(&cleaning, arguments);
    if (cleaning.kept > 0)
        puts("Move out what you need; postern clean --force removes the rest.");
    if (cleaning.forgotten > 0)
        printf("%s which paths sandboxes could write (%zu)\n",
               cleaning.dry_run ? "would forget" : "forgot", cleaning.forgotten);
    else if (cleaning.removed == 0 && cleaning.kept == 0 && !cleaning.failed)
        puts("nothing to remove");
    return cleaning.failed ? STATUS_FAILED : STATUS_OK;
}

static const struct flag flags[] = {
    {"here", NULL, "only this workspace's"},
    {"states", NULL, "also the state folders, which hold agents' logins"},
    {"force", NULL, "also files that are no cache, drafts with changes, and what undo needs"},
    {"forget", NULL, "also believe links and programs in folders that were once writable"},
    {"dry-run", NULL, "list what would go, and remove nothing"},
    {NULL, NULL, NULL},
};

const struct command cmd_clean = {
    .name = "clean",
    .summary = "remove private homes and the caches in them",
    .details = "What is not a cache is kept and named, and so is a home that a sandbox is\n"
               "using. The real home is never touched.\n"
               "\n"
               "Examples:\n"
               "  postern clean --dry-run\n"
               "  postern clean --here\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES,
    .main = clean_main,
};
