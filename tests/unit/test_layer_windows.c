/* The POSIX calls that policy/base/windows supplies. It is built only for Windows. */
#include "tests/unit/unit.h"

#include "logs/message.h"
#include "policy/base/fd.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/base/windows/process.h"
#include "policy/base/windows/wide.h"

static char folder[PATH_MAX];

static int enter_folder(void **state)
{
    char made[PATH_MAX];

    (void)state;
    return path_join(made, getenv("TEMP"), "postern-XXXXXX") && mkdtemp(made) != NULL &&
                   chdir(made) == 0 && getcwd(folder, sizeof(folder)) != NULL
               ? 0
               : -1;
}

static int remove_folder(void **state)
{
    uint64_t size = 0;

    (void)state;
    return chdir("/") == 0 && tree_remove(AT_FDCWD, folder, &size) ? 0 : -1;
}

static void make_file(const char *path, const char *content)
{
    struct fault fault;

    assert_true(storage_replace(path, slice_of(content), 0600, &fault));
}

TEST(every_name_comes_back_as_it_was)
{
    static const wchar_t name[] = {'a', 0xe9, 0x65e5, 0xd83d, 0xdddd, 0xdc00, 'b', 0xd800, 0};
    static const char *const broken[] = {"\x80", "\xc3", "\xc0\xaf", "\xf4\x90\x80\x80", "\xff"};
    wchar_t wide[COUNT_OF(name)];
    char text[32];

    assert_true(wide_to_text(name, wcslen(name), text, sizeof(text)));
    assert_true(slice_starts(slice_of(text), "a\u00e9\u65e5\U0001f5dd"));
    assert_true(wide_from_text(text, wide, COUNT_OF(wide)));
    assert_memory_equal(wide, name, sizeof(name));
    assert_false(wide_from_text(text, wide, COUNT_OF(wide) - 1));
    assert_false(wide_to_text(name, wcslen(name), text, strlen(text)));
    for (size_t i = 0; i < COUNT_OF(broken); i++)
        assert_false(wide_from_text(broken[i], wide, COUNT_OF(wide)));
}

TEST(a_path_becomes_the_file_that_windows_opens)
{
    static const char *const paths[][2] = {
        {"C:\\a. .\\b ", "C:/a/b"},    {"\\\\?\\C:\\a", "C:/a"},
        {".env::$DATA", ".env"},       {"C:/.git:$I30:$INDEX_ALLOCATION/hooks", "C:/.git/hooks"},
        {"..\\.\\a", ".././a"},        {"\\\\host\\share", NULL},
        {"\\\\?\\UNC\\host\\a", NULL}, {"C:a", NULL},
    };
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_true(slice_copy(slice_of(paths[i][0]), path, sizeof(path)));
        assert_int_equal(naming_simplify(path), paths[i][1] != NULL);
        if (paths[i][1] != NULL)
            assert_string_equal(path, paths[i][1]);
    }
}

TEST(the_drives_lie_in_the_root)
{
    AUTO_LIST struct list drives = {0};
    char path[PATH_MAX];

    path_list_children("/", &drives);
    assert_true(list_has(&drives, "C:"));
    assert_true(path_join(path, "/", "C:/a") && path_up(path));
    assert_string_equal(path, "C:");
    assert_true(path_up(path) && !path_up(path));
    assert_string_equal(path, "/");
    assert_true(path_beneath("C:", "/") && path_within("c:/A/b", "C:/a"));
    assert_false(path_within("C:/ab", "C:/a"));
    assert_string_equal(path_after("C:/a", "/"), "C:/a");
    assert_true(path_compare("/", "A:") < 0 && path_compare("C:/a/z", "C:/A b") < 0);
}

TEST(a_path_of_unix_and_a_stream_name_nothing)
{
    make_file("a", "");
    assert_int_equal(access(folder, F_OK), 0);
    assert_int_equal(access(folder + strlen("C:"), F_OK), -1);
    assert_int_equal(open("a:stream", O_WRONLY | O_CREAT, 0600), -1);
    assert_int_equal(errno, ENOENT);
}

TEST(patterns_match_in_any_case)
{
    static const struct {
        const char *pattern, *name;
        int flags;
        bool matches;
    } cases[] = {
        {"*.PEM", "a.b.pem", 0, true},
        {"a*b*c", "abxbc", 0, true},
        {"a*b", "abc", 0, false},
        {"?", "", 0, false},
        {"[a-c]x", "BX", 0, true},
        {"[!a-c]", "B", 0, false},
        {"[[]a]", "[a]", 0, true},
        {"[]]", "]", 0, true},
        {"[a", "[a", 0, true},
        {"\\*", "a", 0, false},
        {"*", ".a", FNM_PERIOD, false},
        {"*.a", ".a", FNM_PERIOD, false},
        {".*", ".a.b", FNM_PERIOD, true},
        {"*", "a/b", FNM_PATHNAME, false},
        {"*/?", "a/b", FNM_PATHNAME, true},
        {"a*", "ab/c", FNM_PATHNAME | FNM_LEADING_DIR, true},
    };
    AUTO_LIST struct list found = {0};
    char pattern[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if ((fnmatch(cases[i].pattern, cases[i].name, cases[i].flags) == 0) != cases[i].matches)
            fail_msg("%s and %s", cases[i].pattern, cases[i].name);
    make_file("Key.PEM", "");
    assert_true(path_join(pattern, folder, "*.pem"));
    path_list_matches(pattern, 0, &found);
    assert_int_equal(found.count, 1);
    assert_string_equal(path_name(found.at[0]), "Key.PEM");
}

TEST(a_lock_bars_other_locks_and_no_reader)
{
    static const char *const names[] = {"locked", "."};
    AUTO_BUFFER struct buffer content = {0};
    struct fault fault;

    make_file("locked", "text");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_CLOSE int one = open(names[i], O_RDONLY), other = open(names[i], O_RDONLY);
        assert_int_equal(flock(one, LOCK_EX | LOCK_NB), 0);
        assert_int_equal(flock(other, LOCK_SH | LOCK_NB), -1);
        assert_int_equal(errno, EWOULDBLOCK);
        assert_true(storage_read("locked", 4, &content, &fault));
        assert_int_equal(flock(one, LOCK_SH | LOCK_NB), 0);
        assert_int_equal(flock(other, LOCK_SH | LOCK_NB), 0);
        storage_close(&one);
        assert_int_equal(flock(other, LOCK_EX | LOCK_NB), 0);
    }
}

TEST(two_writers_append_and_a_tree_is_made)
{
    AUTO_CLOSE int base = tree_open_host(folder);
    AUTO_BUFFER struct buffer content = {0};

    assert_true(tree_write(base, "x/y/log", slice_of("0"), 0600));

    AUTO_CLOSE int one = open("x/y/log", O_RDWR | O_APPEND),
                   other = open("x/y/log", O_RDWR | O_APPEND);
    assert_true(write(one, "1", 1) == 1 && write(other, "2", 1) == 1 && write(one, "3", 1) == 1);

    AUTO_CLOSE int reader = tree_open_file(base, "X/Y/log");
    assert_true(storage_read_fd(reader, 9, &content));
    assert_string_equal(content.at, "0123");
}

TEST(messages_keep_their_bounds_and_carry_descriptors)
{
    static char large[MESSAGE_MAX], got[MESSAGE_MAX];
    AUTO_CLOSE int listener = message_listen(AT_FDCWD, "name");
    AUTO_CLOSE int caller = message_connect(AT_FDCWD, "name", 5000);
    AUTO_CLOSE int file = fd_scratch();
    struct message_fds fds;

    assert_int_equal(write(file, "f", 1), 1);
    assert_true(message_send(caller, slice_of("one"), &file, 1));
    memset(large, 'x', sizeof(large));
    assert_true(message_send(caller, (struct slice){large, sizeof(large)}, NULL, 0));

    AUTO_CLOSE int server = message_accept(listener);
    assert_false(message_send(server, slice_of("before the key"), NULL, 0));
    assert_int_equal(message_receive(server, got, sizeof(got), &fds), 3);
    assert_true(fds.count == 1 && pread(fds.at[0], got, 9, 0) == 1 && got[0] == 'f');
    message_fds_close(&fds);
    assert_int_equal(message_receive(server, got, sizeof(got), NULL), sizeof(large));
    assert_memory_equal(got, large, sizeof(large));
    assert_true(message_receive(server, got, sizeof(got), NULL) < 0 && errno == EAGAIN);
    assert_true(message_send(caller, slice_of("unwanted"), &file, 1));
    assert_true(message_receive(server, got, sizeof(got), NULL) < 0 && errno == EMSGSIZE);
    storage_close(&listener);
    assert_true(message_connect(AT_FDCWD, "name", 5000) < 0 && errno == ECONNREFUSED);
}

TEST(an_environment_is_sorted_and_has_each_name_once)
{
    static const wchar_t expected[] = L"a=2\0A_B=3\0HTTP_PROXY=new\0";
    char one[] = "http_proxy=old", two[] = "A_B=3", three[] = "a=2", four[] = "HTTP_PROXY=new";
    wchar_t *block = process_environment((char *[]){one, two, three, four, NULL});

    assert_memory_equal(block, expected, sizeof(expected));
    free(block);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_name_comes_back_as_it_was),
        cmocka_unit_test(a_path_becomes_the_file_that_windows_opens),
        cmocka_unit_test(the_drives_lie_in_the_root),
        cmocka_unit_test(a_path_of_unix_and_a_stream_name_nothing),
        cmocka_unit_test(patterns_match_in_any_case),
        cmocka_unit_test(a_lock_bars_other_locks_and_no_reader),
        cmocka_unit_test(two_writers_append_and_a_tree_is_made),
        cmocka_unit_test(messages_keep_their_bounds_and_carry_descriptors),
        cmocka_unit_test(an_environment_is_sorted_and_has_each_name_once),
    };

    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
