/* Partial drafts: the private copies of some paths. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/workspace/changes/cursor.h"
#include "launcher/workspace/changes/draft.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "tests/unit/unit.h"

static void assert_copy(const struct changeset *set, const char *path, const char *expected)
{
    AUTO_CURSOR struct cursor cursor = CURSOR(set->tree);
    AUTO_BUFFER struct buffer content = {0};

    assert_int_equal(place_read(cursor_find(&cursor, path), 99, &content), expected != NULL);
    assert_string_equal(buffer_text(&content), expected != NULL ? expected : "");
}

static void put(int folder, const char *path, const char *content)
{
    assert_true(tree_write(folder, path, slice_of(content), 0644));
}

static void use_partial_drafts(struct work_tree *tree)
{
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    AUTO_CHANGES struct changes changes = {0};
    AUTO_LIST struct list paths = {0};
    struct fault fault;

    put(tree->folder, "app/.vscode/tasks", "old");
    put(tree->folder, "app/main.c", "main");
    put(tree->folder, "app/.envrc", "envrc");
    list_add(&paths, slice_of("app/.vscode"));
    list_add(&paths, slice_of("missing"));
    assert_true(draft_start_partial(&set, tree, &paths, &fault));
    assert_copy(&set, "app/.vscode/tasks", "old");
    assert_copy(&set, "app/main.c", NULL);

    /* With no changes, and no run, it follows the workspace. */
    put(tree->folder, "app/.vscode/tasks", "the user's");
    assert_true(draft_start_partial(&set, tree, &paths, &fault));
    assert_copy(&set, "app/.vscode/tasks", "the user's");

    /* With changes it is kept, and grows. */
    put(set.tree, "app/.vscode/tasks", "the command's");
    list_add(&paths, slice_of("app/.envrc"));
    assert_true(draft_start_partial(&set, tree, &paths, &fault));
    assert_copy(&set, "app/.vscode/tasks", "the command's");
    assert_copy(&set, "app/.envrc", "envrc");
    assert_true(draft_compare(&set, tree->folder, &changes, &fault));
    assert_int_equal(changes.count, 1);
    assert_string_equal(changes.at[0].path, "app/.vscode/tasks");
}

TEST(a_partial_draft_has_only_its_paths_and_keeps_their_changes)
{
    char home[] = "/tmp/postern-draft-XXXXXX", project[PATH_MAX];
    struct fault fault;
    uint64_t size = 0;

    assert_true(mkdtemp(home) != NULL && path_join(project, home, "project"));
    assert_true(mkdir(project, 0700) == 0 && setenv("HOME", home, 1) == 0);
    assert_true(unsetenv("XDG_STATE_HOME") == 0 && unsetenv("XDG_CONFIG_HOME") == 0);

    AUTO_POLICY struct policy *policy =
        policy_load(&(struct policy_request){.workspace = project}, &fault);
    assert_non_null(policy);
    AUTO_WORKSPACE struct workspace *workspace = workspace_open(policy, &fault);
    assert_non_null(workspace);
    AUTO_WORK_TREE struct work_tree tree = WORK_TREE_CLOSED;
    assert_true(work_tree_open(&tree, workspace, &fault));
    use_partial_drafts(&tree);
    assert_true(tree_remove(AT_FDCWD, home, &size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_partial_draft_has_only_its_paths_and_keeps_their_changes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
