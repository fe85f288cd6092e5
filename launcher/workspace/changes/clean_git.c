#include "launcher/workspace/changes/clean_git.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/base/storage.h"
#include "policy/base/tree.h"

static bool write_files(int folder, const char *lender, bool is_sha256)
{
    AUTO_BUFFER struct buffer config = {0}, objects = {0}, shallow = {0}, path = {0};
    struct fault ignored;

    buffer_printf(&config,
                  "[core]\nrepositoryFormatVersion = %d\nattributesFile = /dev/null\n"
                  "commitGraph = false\nfsync = none\n%s",
                  is_sha256, is_sha256 ? "[extensions]\nobjectFormat = sha256\n" : "");
    if (lender != NULL) {
        buffer_printf(&objects, "%s/objects\n", lender);
        buffer_printf(&path, "%s/shallow", lender);
        (void)storage_read(buffer_text(&path), GIT_OUTPUT_MAX, &shallow, &ignored);
    }
    return !config.failed && !objects.failed && mkdirat(folder, "refs", S_IRWXU) == 0 &&
           tree_write(folder, "HEAD", slice_of("ref: refs/heads/none\n"), 0600) &&
           tree_write(folder, "config", buffer_slice(&config), 0600) &&
           tree_write(folder, "objects/info/alternates", buffer_slice(&objects), 0600) &&
           mkdirat(folder, "objects/pack", S_IRWXU) == 0 &&
           (shallow.length == 0 || tree_write(folder, "shallow", buffer_slice(&shallow), 0600));
}

bool clean_git_make(struct clean_git *clean, const struct git *git, const struct scratch *scratch,
                    const char *lender, bool is_sha256, struct fault *fault)
{
    static const char *const settings[] = {"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null",
                                           "GIT_ATTR_NOSYSTEM=1"};

    clean->git = git;
    buffer_printf(&clean->work_tree, "%s/XXXXXX", scratch->path);
    if (clean->work_tree.failed || mkdtemp(clean->work_tree.at) == NULL)
        return fault_errno(fault, "cannot write in %s", scratch->path);
    buffer_printf(&clean->folder, "%s.git", buffer_text(&clean->work_tree));
    list_printf(&clean->variables, "GIT_DIR=%s", buffer_text(&clean->folder));
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        list_add(&clean->variables, slice_of(settings[i]));
    if (clean->folder.failed || clean->variables.failed)
        return fault_memory(fault);

    AUTO_CLOSE int folder = mkdir(clean->folder.at, S_IRWXU) != 0
                                ? -1
                                : open(clean->folder.at, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (folder >= 0 && write_files(folder, lender, is_sha256)) ||
           fault_errno(fault, "cannot write in %s", scratch->path);
}

int clean_git_run(const struct clean_git *clean, struct git_command command, struct fault *fault)
{
    command.folder = buffer_text(&clean->work_tree);
    command.variables = &clean->variables;
    return git_run(clean->git, &command, fault);
}

void clean_git_free(struct clean_git *clean)
{
    buffer_free(&clean->work_tree);
    buffer_free(&clean->folder);
    list_free(&clean->variables);
}
