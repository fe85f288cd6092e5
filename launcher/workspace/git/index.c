#include "launcher/workspace/git/index.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    WAIT_MS = 20000,
    SEARCHED_MAX = 64 << 20,
    PATHSPECS_MAX = 256,
    VERSION_BYTE = 7,
    COMPRESSING_VERSION = 4,
};

static bool uses_sha256(struct git_index index, size_t tree)
{
    struct git_settings reader = {.policy = index.survey->policy};
    AUTO_BUFFER struct buffer config = {0};
    AUTO_LIST struct list settings = {0};
    char path[PATH_MAX];
    struct fault ignored;

    if (path_join(path, index.survey->repositories.at[tree], "config") &&
        git_settings_read(path, &config) && git_settings_mention(buffer_slice(&config), "sha256"))
        (void)git_settings_ask(&reader, buffer_slice(&config), &settings, &ignored);
    git_settings_free(&reader);
    return list_has(&settings, "extensions.objectformat\nsha256");
}

/* git takes its config from the "common" folder, so that is one of postern's with nothing in it. */
static bool make_common_folder(struct git_index index, size_t tree, char path[PATH_MAX],
                               struct fault *fault)
{
    const bool sha256 = uses_sha256(index, tree);
    const char *config = sha256 ? "[core]\nrepositoryFormatVersion = 1\n"
                                  "[extensions]\nobjectFormat = sha256\n"
                                : "";

    if (!path_join(path, index.survey->reach.state, sha256 ? "git/sha256" : "git/sha1") ||
        !storage_make_folder(path, fault))
        return false;

    AUTO_CLOSE int folder = tree_open_host(path);
    AUTO_CLOSE int refs = folder < 0 ? -1 : tree_make(folder, "refs", true);
    return (refs >= 0 && (faccessat(folder, "config", F_OK, 0) == 0 ||
                          tree_write(folder, "config", slice_of(config), 0600))) ||
           fault_errno(fault, "cannot write in %s", path);
}

static bool run(struct git_index index, size_t tree, struct git_command command,
                struct fault *fault)
{
    static const char *const fixed[] = {"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null",
                                        "GIT_LITERAL_PATHSPECS=1"};
    const struct survey *survey = index.survey;
    AUTO_LIST struct list variables = {0};
    char common[PATH_MAX];

    if ((index.git->program.length == 0 && !git_find(survey->policy, index.git, fault)) ||
        !make_common_folder(index, tree, common, fault))
        return false;
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        list_add(&variables, slice_of(fixed[i]));
    list_printf(&variables, "GIT_COMMON_DIR=%s", common);
    list_printf(&variables, "GIT_DIR=%s", survey->git_folders.at[tree]);
    list_printf(&variables, "GIT_OBJECT_DIRECTORY=%s/objects", survey->repositories.at[tree]);
    list_printf(&variables, "GIT_WORK_TREE=%s", survey->work_trees.at[tree]);
    if (command.input_fd != 0)
        list_add(&variables, slice_of("GIT_INDEX_FILE=/dev/stdin"));
    command.folder = survey->work_trees.at[tree];
    command.variables = &variables;
    command.wait_ms = WAIT_MS;
    return git_run(index.git, &command, fault) == 0;
}

/* Through a link, the index would be another project's, and name the content of that. */
static int open_index(const struct survey *survey, size_t tree)
{
    char path[PATH_MAX];
    struct stat status;
    AUTO_CLOSE int fd = path_join(path, survey->git_folders.at[tree], "index")
                            ? tree_open_file(AT_FDCWD, path)
                            : -1;

    if (fd < 0 || fstat(fd, &status) != 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(status.st_mode) ? storage_take(&fd) : -1;
}

/* Whether every path stands whole in the index file, so that one that is not found is untracked. */
static bool read_plain_index(int fd, const char *git_folder, struct buffer *bytes)
{
    AUTO_LIST struct list children = {0};

    path_list_children(git_folder, &children);
    for (size_t i = 0; i < children.count; i++) {
        if (slice_starts(slice_of(path_name(children.at[i])), "sharedindex."))
            return false;
    }
    return storage_read_fd(fd, SEARCHED_MAX, bytes) && bytes->length > VERSION_BYTE &&
           bytes->at[VERSION_BYTE] < COMPRESSING_VERSION;
}

static bool mentions(const struct buffer *bytes, const char *name)
{
    const size_t length = strlen(name);
    const char *end = bytes->at + bytes->length;

    for (const char *at = bytes->at; (at = memmem(at, (size_t)(end - at), name, length)) != NULL;
         at++) {
        if (at[length] == '\0' || at[length] == '/')
            return true;
    }
    return false;
}

/* The work tree's own path from the top of the workspace; "" for the top. */
static const char *prefix_of(const struct survey *survey, size_t tree)
{
    return path_after(survey->work_trees.at[tree], survey->policy->places.workspace);
}

/*
 * `line` is "TAG MODE ID STAGE\tPATH". A modified or unmerged file has more than one. The tag is in
 * lower case if git assumes that the file is unchanged.
 */
static bool add_line(struct tracked_files *files, const char *prefix, size_t tree,
                     struct slice line)
{
    struct tracked_file file = {.tree = tree};
    struct slice tag, mode, id, stage;
    char path[PATH_MAX];

    if (!slice_cut(&line, ' ', &tag) || !slice_cut(&line, ' ', &mode) ||
        !slice_cut(&line, ' ', &id) || !slice_cut(&line, '\t', &stage) ||
        !slice_copy(id, file.id, sizeof(file.id)) || !path_join(path, prefix, line.at) ||
        strstr(path, "/../") != NULL || slice_is(mode, "160000"))
        return true;
    file.mode = (mode_t)strtoul(mode.at, NULL, 8);
    file.is_modified = slice_is_nocase(tag, "C") || !slice_is(stage, "0");
    file.is_skipped = slice_is_nocase(tag, "S");
    file.is_assumed = slice_is(tag, "h");
    if (files->count > 0 && strcmp(files->at[files->count - 1].path, path) == 0) {
        files->at[files->count - 1].is_modified |= file.is_modified;
        return true;
    }

    struct tracked_file *grown = list_grow(files->at, files->count, &files->capacity, sizeof(file));
    if (grown == NULL)
        return false;
    files->at = grown;
    file.path = strdup(path);
    files->at[files->count] = file;
    files->count += file.path != NULL;
    return file.path != NULL;
}

static bool list_tree(struct git_index index, size_t tree, const struct list *paths,
                      struct tracked_files *files, struct fault *fault)
{
    static const char *const first[] = {"ls-files", "-zv", "--stage", "--modified", "--"};
    const char *prefix = prefix_of(index.survey, tree);
    AUTO_CLOSE int fd = open_index(index.survey, tree);
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_LIST struct list names = {0};
    const char *words[COUNT_OF(first) + PATHSPECS_MAX + 1] = {0};

    if (fd < 0)
        return errno == ENOENT || fault_errno(fault, "cannot read %s/index as a plain file",
                                              index.survey->git_folders.at[tree]);

    /* Most guarded files are not tracked, and then no launch should wait for git. */
    const bool plain = read_plain_index(fd, index.survey->git_folders.at[tree], &bytes);
    for (size_t i = 0; i < paths->count; i++) {
        if ((prefix[0] == '\0' || path_beneath(paths->at[i], prefix)) &&
            (!plain || mentions(&bytes, path_after(paths->at[i], prefix))))
            list_add(&names, slice_of(path_after(paths->at[i], prefix)));
    }
    if (names.count == 0)
        return !names.failed || fault_memory(fault);
    memcpy(words, first, sizeof(first));
    for (size_t i = 0; names.count <= PATHSPECS_MAX && i < names.count; i++)
        words[COUNT_OF(first) + i] = names.at[i];
    buffer_truncate(&bytes, 0);
    if (lseek(fd, 0, SEEK_SET) != 0 ||
        !run(index, tree, (struct git_command){.words = words, .input_fd = fd, .output = &bytes},
             fault))
        return false;
    for (struct slice rest = buffer_slice(&bytes), line; slice_cut(&rest, '\0', &line);) {
        const char *tab = strchr(line.at, '\t');
        if (tab != NULL && path_within_any(tab + 1, &names) && !add_line(files, prefix, tree, line))
            return fault_memory(fault);
        if (files->count > GIT_INDEX_FILES_MAX)
            return fault_set(fault, "git tracks more than %d guarded files", GIT_INDEX_FILES_MAX);
    }
    return true;
}

bool git_index_list(struct git_index index, const struct list *paths, struct tracked_files *files,
                    struct fault *fault)
{
    for (size_t tree = 0; paths->count > 0 && tree < index.survey->work_trees.count; tree++) {
        if (!list_tree(index, tree, paths, files, fault))
            return false;
    }
    return true;
}

bool git_index_read(struct git_index index, const struct tracked_file *file, struct buffer *content,
                    struct fault *fault)
{
    return run(
        index, file->tree,
        (struct git_command){.words = GIT_WORDS("cat-file", "blob", file->id), .output = content},
        fault);
}

bool git_index_skip(struct git_index index, const struct tracked_files *files,
                    const struct list *paths, bool skip, struct fault *fault)
{
    const char *option = skip ? "--skip-worktree" : "--no-skip-worktree";

    for (size_t tree = 0; tree < index.survey->work_trees.count; tree++) {
        AUTO_BUFFER struct buffer names = {0};
        for (const struct tracked_file *file = files->at; file != files->at + files->count;
             file++) {
            const char *name = path_after(file->path, prefix_of(index.survey, file->tree));
            if (file->tree == tree && file->is_skipped != skip && list_has(paths, file->path))
                buffer_add(&names, (struct slice){name, strlen(name) + 1});
        }
        const struct git_command command = {.words =
                                                GIT_WORDS("update-index", option, "-z", "--stdin"),
                                            .input = buffer_slice(&names)};
        if (names.failed)
            return fault_memory(fault);
        if (names.length > 0 && !run(index, tree, command, fault))
            return false;
    }
    return true;
}

const struct tracked_file *git_index_find(const struct tracked_files *files, const char *path)
{
    for (size_t i = 0; i < files->count; i++) {
        if (strcmp(files->at[i].path, path) == 0)
            return &files->at[i];
    }
    return NULL;
}

void git_index_free(struct tracked_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->at[i].path);
    free(files->at);
    *files = (struct tracked_files){0};
}
