/* The workspace scan, and the patterns and paths that it works with. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/workspace/survey/scan.h"
#include "policy/base/path.h"
#include "policy/base/tree.h"
#include "policy/files/manifest.h"
#include "policy/files/pattern.h"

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

TEST(a_manifest_takes_8192_facts)
{
    static struct manifest manifest;

    for (size_t i = 0; i < 8192; i++)
        manifest_add(&manifest, (struct fact){.reason = REASON_HIDE_LINE}, "/a", NULL);
    assert_false(manifest.failed || manifest.overfull);
    manifest_add(&manifest, (struct fact){.reason = REASON_HIDE_LINE}, "/a", NULL);
    assert_true(manifest.failed && manifest.overfull);
    manifest_free(&manifest);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scan_remembers_but_misses_no_change),
        cmocka_unit_test(a_folder_that_is_locked_during_the_scan_is_reported),
        cmocka_unit_test(a_manifest_takes_8192_facts),
        cmocka_unit_test(patterns_match_as_in_gitignore),
        cmocka_unit_test(a_folder_sorts_right_before_what_it_holds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
