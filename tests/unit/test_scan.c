/* The workspace scan, and the patterns and paths that it works with. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/files/tree.h"
#include "policy/files/gitconfig.h"
#include "policy/files/layout.h"
#include "policy/files/path.h"
#include "policy/files/pattern.h"
#include "policy/files/scan.h"

static bool wants(void *context, const char *name)
{
    (void)context;
    return strcmp(name, ".env") == 0;
}

static void found(void *context, const char *relative, enum scan_type type)
{
    (void)type;
    list_add(context, slice_of(relative));
}

static size_t count_found(struct scan *scan)
{
    AUTO_LIST struct list names = {0};

    scan->context = &names;
    assert_true(scan_run(scan));
    scan->context = NULL;
    return names.count;
}

TEST(a_scan_remembers_but_misses_no_change)
{
    /* Always a tmpfs, whose change times the scan believes. */
    char root[] = "/dev/shm/postern-scan-XXXXXX";
    struct scan scan = {.root = mkdtemp(root), .wants = wants, .found = found, .most_folders = 3};
    const int fd = tree_open_host(root);
    struct stat before;
    uint64_t size = 0;

    assert_true(tree_write(fd, "a/b/.env", slice_of("x"), 0600));
    for (int tries = 0; tries == 0 || scan.names_read > 0; tries++) {
        assert_in_range(tries, 0, 500);
        assert_int_equal(count_found(&scan), 1);
        assert_int_equal(usleep(10000), 0);
    }
    assert_true(scan.complete);

    assert_int_equal(fstatat(fd, "a", &before, 0), 0);
    assert_true(tree_write(fd, "a/.env", slice_of("x"), 0600));
    assert_int_equal(utimensat(fd, "a", (struct timespec[]){before.st_atim, before.st_mtim}, 0), 0);
    assert_int_equal(count_found(&scan), 2);

    buffer_truncate(&scan.memory, scan.memory.length - 1);
    assert_int_equal(count_found(&scan), 2);

    scan.most_folders = 2;
    assert_int_equal(count_found(&scan), 1);
    assert_false(scan.complete);

    buffer_free(&scan.memory);
    assert_int_equal(close(fd), 0);
    assert_true(tree_remove(AT_FDCWD, root, &size));
}

struct locking {
    int root;
    const char *folder;
    bool reported;
};

static void lock_at_first_find(void *context, const char *relative, enum scan_type type)
{
    struct locking *locking = context;

    locking->reported |= type == SCAN_LOCKED && strcmp(relative, "a/b") == 0;
    assert_int_equal(fchmodat(locking->root, locking->folder, 0, 0), 0);
}

TEST(a_folder_that_is_locked_during_the_scan_is_reported)
{
    static const char *const folders[] = {"a", "a/b"};
    const uid_t user = geteuid();

    /* No folder is locked to root. */
    assert_int_equal(seteuid(user == 0 ? 65534 : user), 0);
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        char root[] = "/dev/shm/postern-scan-XXXXXX";
        assert_non_null(mkdtemp(root));
        struct locking locking = {.root = tree_open_host(root), .folder = folders[i]};
        struct scan scan = {.root = root,
                            .context = &locking,
                            .wants = wants,
                            .found = lock_at_first_find,
                            .most_folders = 3};
        uint64_t size = 0;

        assert_true(tree_write(locking.root, "a/.env", slice_of(""), 0600));
        assert_true(tree_write(locking.root, "a/b/.env", slice_of(""), 0600));
        assert_true(scan_run(&scan));
        buffer_free(&scan.memory);
        assert_int_equal(close(locking.root), 0);
        assert_true(tree_remove(AT_FDCWD, root, &size));
        assert_true(locking.reported);
    }
    assert_int_equal(seteuid(user), 0);
}

TEST(a_plan_takes_8192_entries)
{
    AUTO_PLAN struct plan *plan = calloc(1, sizeof(*plan));

    assert_non_null(plan);
    for (size_t i = 0; i < 8192; i++)
        layout_add(plan, (struct entry){.kind = ENTRY_HIDE}, "/a", NULL);
    assert_false(plan->failed || plan->overfull);
    layout_add(plan, (struct entry){.kind = ENTRY_HIDE}, "/a", NULL);
    assert_true(plan->failed && plan->overfull);
}

TEST(patterns_match_as_in_gitignore)
{
    static const struct {
        const char *pattern, *path;
        bool is_folder, matches;
    } rows[] = {
        {"*.tfstate", "a/b.tfstate", false, true},
        {"secrets/", "a/secrets", true, true},
        {"secrets/", "a/secrets", false, false},
        {"a/b", "x/a/b", false, false},
        {"./a", "a", false, true},
        {"./a", "b/a", false, false},
        {"a/*", "a/b/c", false, false},
        {"a/**/c", "a/c", false, true},
        {"**/b/c", "b/x/b/c", false, true},
        {"a/**", "a", true, false},
        {"a/**", "a/b/c", false, true},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (pattern_matches(rows[i].pattern, rows[i].path, rows[i].is_folder) != rows[i].matches)
            fail_msg("%s against %s", rows[i].pattern, rows[i].path);
    }
}

TEST(a_folder_sorts_right_before_what_it_holds)
{
    assert_true(path_compare("/a/b", "/a-b") < 0 && path_compare("/a", "/a/b") < 0);
    assert_true(path_within("/a/b", "/a") && path_within("/a", "/") && !path_within("/ab", "/a"));
}

TEST(git_config_loses_its_credentials)
{
    AUTO_BUFFER struct buffer out = {0};

    gitconfig_without_credentials(slice_of("[user]\nname = a\n[github] token = x\nuser = b\n"
                                           "[url \"https://x@h/\"]\ninsteadOf = h:\n"
                                           "[http]\nextraHeader = \\\n x\n"),
                                  &out);
    assert_string_equal(buffer_text(&out), "[user]\nname = a\n[github]\nuser = b\n[http]\n");
}

TEST(git_config_is_parted_into_lines_as_git_parts_it)
{
    AUTO_BUFFER struct buffer out = {0};

    gitconfig_without_credentials(slice_of("\xef\xbb\xbf[credential]\nhelper = x\n"
                                           "[a]\nb = c:\\\\\ntoken = x\nd = e # \\\ntoken = x\n"),
                                  &out);
    assert_string_equal(buffer_text(&out), "[credential]\n[a]\nb = c:\\\\\nd = e # \\\n");
}

TEST(a_git_value_is_read_as_git_reads_it)
{
    static const char *const cases[][2] = {
        {"[core]\nhooksPath = a b ; c\n", "a b"},
        {"[core]\r\nhooksPath = \"a #\"/b\r\n", "a #/b"},
        {"[core]\nhooksPath = a\\\"b\\\\c\\td\n", "a\"b\\c\td"},
        {"[core]\nhooksPath = a/\\\nb\\\r\nc\n", "a/bc"},
        {"[core]\n# \\\nhooksPath = \" a \" \n", " a "},
        {"\xef\xbb\xbf[core] hookspath=a", "a"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_LIST struct list values = {0};
        gitconfig_values(slice_of(cases[i][0]), "core", "hooksPath", &values);
        assert_int_equal(values.count, 1);
        assert_string_equal(values.at[0], cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scan_remembers_but_misses_no_change),
        cmocka_unit_test(a_folder_that_is_locked_during_the_scan_is_reported),
        cmocka_unit_test(a_plan_takes_8192_entries),
        cmocka_unit_test(patterns_match_as_in_gitignore),
        cmocka_unit_test(a_folder_sorts_right_before_what_it_holds),
        cmocka_unit_test(git_config_loses_its_credentials),
        cmocka_unit_test(git_config_is_parted_into_lines_as_git_parts_it),
        cmocka_unit_test(a_git_value_is_read_as_git_reads_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
