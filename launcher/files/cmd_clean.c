#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "launcher/files/parts.h"
#include "launcher/files/tree.h"

struct cleaning {
    const struct reach *reach;
    bool dry_run;
    bool forget;
    bool failed;
    size_t removed, forgotten;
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
    static const char *const homes[][2] = {{PARTS_HOME, "the private home for"},
                                           {PARTS_STRICT_HOME, "the strict home for"}};
    AUTO_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_BUFFER struct buffer owner = {0};
    char path[PATH_MAX];
    struct fault ignored;

    if (lock < 0)
        return;
    if (!path_join(path, folder, REACH_PATH_FILE) ||
        !storage_read(path, PATH_MAX, &owner, &ignored))
        buffer_add_text(&owner, "runs with no workspace");
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        fault_say("kept the private home for %s: a sandbox is using it", buffer_text(&owner));
        cleaning->failed = true;
        return;
    }
    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        if (path_join(path, folder, homes[i][0]))
            remove_folder(cleaning, path, homes[i][1], buffer_text(&owner));
    }
    if (!cleaning->dry_run) {
        (void)unlinkat(lock, LAYOUT_SCAN_FILE, 0);
        (void)unlinkat(lock, PARTS_PARTIAL_FILE, 0);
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

    if (!arguments_has(arguments, "here") && path_join(path, reach->state, REACH_WORKSPACES))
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

static int clean_main(const struct arguments *arguments)
{
    struct fault fault;
    AUTO_POLICY struct policy *policy = policy_load(arguments, &fault);
    AUTO_REACH struct reach reach = {0};
    struct cleaning cleaning = {.reach = &reach,
                                .dry_run = arguments_has(arguments, "dry-run"),
                                .forget = arguments_has(arguments, "forget")};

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
    if (cleaning.forgotten > 0)
        printf("%s which paths sandboxes could write (%zu)\n",
               cleaning.dry_run ? "would forget" : "forgot", cleaning.forgotten);
    else if (cleaning.removed == 0 && !cleaning.failed)
        puts("nothing to remove");
    return cleaning.failed ? STATUS_FAILED : STATUS_OK;
}

static const struct flag flags[] = {
    {"here", NULL, "only this workspace's"},
    {"states", NULL, "also the state folders, which hold agents' logins"},
    {"forget", NULL, "also believe links and programs in folders that were once writable"},
    {"dry-run", NULL, "list what would go, and remove nothing"},
    {NULL, NULL, NULL},
};

const struct command cmd_clean = {
    .name = "clean",
    .summary = "remove private homes and the caches in them",
    .details = "A home that a sandbox is using is kept. The real home is never touched.\n"
               "\n"
               "Examples:\n"
               "  postern clean --dry-run\n"
               "  postern clean --here\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES,
    .main = clean_main,
};
