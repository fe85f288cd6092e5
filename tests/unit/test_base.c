/* The calls that differ by system must mean the same in every build. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/base/clock.h"
#include "policy/base/clone.h"
#include "policy/base/fd.h"
#include "policy/base/storage.h"
#include "policy/base/wakeup.h"

static void assert_flags_and_close(int fd, int flags)
{
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_int_equal(fcntl(fd, F_GETFL) & O_NONBLOCK, flags);
    assert_int_equal(close(fd), 0);
}

TEST(new_descriptors_are_closed_on_exec)
{
    int ends[2];

    assert_flags_and_close(fd_socket(AF_UNIX, SOCK_STREAM), O_NONBLOCK);
    assert_flags_and_close(fd_scratch(), 0);
    for (int flags = 0; flags <= O_NONBLOCK; flags += O_NONBLOCK) {
        assert_true(fd_pipe(ends, flags));
        assert_flags_and_close(ends[0], flags);
        assert_flags_and_close(ends[1], flags);
    }
}

TEST(a_write_to_a_full_pipe_returns_and_leaves_it_blocking)
{
    int ends[2];

    assert_true(fd_pipe(ends, O_NONBLOCK));
    assert_int_equal(fd_write_now(ends[1], slice_of("room")), 4);
    while (write(ends[1], "x", 1) == 1)
        continue;
    assert_int_equal(fcntl(ends[1], F_SETFL, 0), 0);
    assert_true(fd_write_now(ends[1], slice_of("full")) == -1 &&
                (errno == EAGAIN || errno == EINTR));
    assert_flags_and_close(ends[1], 0);
    assert_int_equal(close(ends[0]), 0);
}

TEST(a_copy_keeps_its_bytes_and_its_holes)
{
    const off_t far = 64 << 20;
    AUTO_CLOSE int from = fd_scratch();
    AUTO_CLOSE int to = fd_scratch();
    struct stat status;
    char end[4] = "";

    assert_true(write(from, "start", 5) == 5 && pwrite(from, "end", 3, far) == 3);
    assert_true(fstat(from, &status) == 0 && clone_content(from, &status, to));
    assert_true(fstat(to, &status) == 0 && pread(to, end, 3, far) == 3);
    assert_string_equal(end, "end");
    assert_true(status.st_size == far + 3 && status.st_blocks * 512 < far);
}

TEST(a_stopped_process_wakes_after_its_deadline)
{
    const int64_t deadline = clock_now_ms() + 100;
    const pid_t child = fork();
    int status = 0;

    if (child == 0) {
        struct wakeup *wakeup = wakeup_new(deadline);
        const bool has_woken = wakeup != NULL && raise(SIGSTOP) == 0;

        wakeup_free(wakeup);
        _exit(has_woken && clock_now_ms() >= deadline ? 0 : 1);
    }
    assert_true(waitpid(child, &status, 0) == child && status == 0);
}

static int by_text(const void *one, const void *other)
{
    return strcmp(one, other);
}

static int by_rank(const void *one, const void *other, void *ranks)
{
    return (int)(strchr(ranks, *(const char *)one) - strchr(ranks, *(const char *)other));
}

static void blank(void *key)
{
    *(char *)key = '\0';
}

/* ASan would end the program at the overflowing reallocarray below. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1";
}

TEST(the_functions_of_gnu_c_are_there)
{
    static const char *const rising[] = {"",    "9",    "10",    "19",     "100",
                                         "443", "443a", "443a2", "443a10", "443b"};
    const char *text = "a/b/c";
    char ranks[] = "cab", letters[] = "abc", keys[][2] = {"m", "a", "z", "n"};
    volatile size_t huge = SIZE_MAX / 2 + 1;
    void *tree = NULL;

    assert_ptr_equal(memrchr(text, '/', 5), text + 3);
    assert_null(memrchr(text, '/', 1));
    assert_ptr_equal(strchrnul(text, 'x'), text + 5);
    assert_true(reallocarray(NULL, huge, 2) == NULL && errno == ENOMEM);
    for (size_t i = 1; i < COUNT_OF(rising); i++)
        assert_true(strverscmp(rising[i - 1], rising[i]) < 0 &&
                    strverscmp(rising[i], rising[i - 1]) > 0);
    qsort_r(letters, 3, 1, by_rank, ranks);
    assert_string_equal(letters, "cab");
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        assert_non_null(tsearch(keys[i], &tree, by_text));
    tdestroy(tree, blank);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        assert_string_equal(keys[i], "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_descriptors_are_closed_on_exec),
        cmocka_unit_test(a_write_to_a_full_pipe_returns_and_leaves_it_blocking),
        cmocka_unit_test(a_copy_keeps_its_bytes_and_its_holes),
        cmocka_unit_test(a_stopped_process_wakes_after_its_deadline),
        cmocka_unit_test(the_functions_of_gnu_c_are_there),
    };

    (void)alarm(60); /* a call that blocks must fail the test, not hang it */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
