/* Whatever a peer sends, the receiver gets a whole message or none, and no stray descriptor. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "logs/message.h"
#include "policy/base/fd.h"
#include "policy/base/storage.h"

/* Sends `text` with the writing end of a pipe. `*kept` is whether the receiver then holds that. */
static ssize_t pass(const char *text, struct message_fds *fds, bool *kept)
{
    int sockets[2];
    int ends[2];
    char bytes[4];

    assert_true(message_pair(sockets, 0));
    assert_true(fd_pipe(ends, O_NONBLOCK));
    assert_true(message_send(sockets[0], slice_of(text), &ends[1], 1) && close(ends[1]) == 0);

    const ssize_t length = message_receive(sockets[1], bytes, sizeof(bytes), fds);
    assert_true(length >= 0 || errno == EMSGSIZE);
    *kept = read(ends[0], bytes, 1) != 0;
    assert_true(close(ends[0]) == 0 && close(sockets[0]) == 0 && close(sockets[1]) == 0);
    return length;
}

TEST(a_descriptor_arrives_closed_on_exec)
{
    struct message_fds fds;
    bool kept = false;

    assert_int_equal(pass("fits", &fds, &kept), 4);
    assert_true(kept && fds.count == 1 && fcntl(fds.at[0], F_GETFD) == FD_CLOEXEC);
    message_fds_close(&fds);
}

TEST(a_message_that_is_not_taken_leaves_no_descriptor)
{
    struct message_fds fds;
    bool kept = true;

    assert_int_equal(pass("large", &fds, &kept), -1);
    assert_true(!kept && fds.count == 0);
    assert_int_equal(pass("", &fds, &kept), 0);
    assert_true(!kept && fds.count == 0);
    assert_int_equal(pass("fits", NULL, &kept), -1);
    assert_false(kept);
}

TEST(messages_keep_their_bounds_and_a_full_socket_takes_none_in_part)
{
    static char sent[60000], got[sizeof(sent)];
    size_t count = 0;
    int ends[2];

    assert_true(message_pair(ends, O_NONBLOCK));
    for (; count < 1000; count++) {
        memset(sent, (int)count, sizeof(sent));
        if (!message_send(ends[0], (struct slice){sent, sizeof(sent) - count}, NULL, 0))
            break;
    }
    assert_true(errno == EAGAIN && count > 0 && count < 1000);
    assert_false(message_has_hung_up(ends[1]));
    assert_int_equal(close(ends[0]), 0);
    assert_true(message_has_hung_up(ends[1]));
    for (size_t i = 0; i < count; i++) {
        memset(sent, (int)i, sizeof(sent));
        assert_int_equal(message_receive(ends[1], got, sizeof(got), NULL), sizeof(sent) - i);
        assert_memory_equal(got, sent, sizeof(sent) - i);
    }
    assert_int_equal(message_receive(ends[1], got, sizeof(got), NULL), 0);
    assert_int_equal(close(ends[1]), 0);
}

TEST(the_longest_message_passes_and_one_that_does_not_fit_is_skipped)
{
    static char bytes[MESSAGE_MAX];
    int ends[2];

    assert_true(message_pair(ends, O_NONBLOCK));
    assert_true(message_send(ends[0], (struct slice){bytes, sizeof(bytes)}, NULL, 0));
    assert_int_equal(message_receive(ends[1], bytes, sizeof(bytes), NULL), MESSAGE_MAX);
    assert_true(message_send(ends[0], (struct slice){bytes, 20000}, NULL, 0));
    assert_true(message_send(ends[0], slice_of("next"), NULL, 0));
    assert_true(message_receive(ends[1], bytes, 19999, NULL) == -1 && errno == EMSGSIZE);
    assert_int_equal(message_receive(ends[1], bytes, sizeof(bytes), NULL), 4);
    assert_true(close(ends[0]) == 0 && close(ends[1]) == 0);
}

TEST(a_socket_is_reached_in_a_folder_whose_path_is_too_long_for_an_address)
{
    char path[200] = "/tmp/", before[PATH_MAX], after[PATH_MAX];

    memset(path + 5, 'X', 150);
    assert_true(mkdtemp(path) != NULL && getcwd(before, sizeof(before)) != NULL);

    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY);
    AUTO_CLOSE int listener = message_listen(folder, "socket");
    AUTO_CLOSE int caller = message_connect(folder, "socket", 50);
    AUTO_CLOSE int callee = message_accept(listener);
    assert_true(callee >= 0 && message_peer(caller) == getpid());
    assert_string_equal(getcwd(after, sizeof(after)), before);
    assert_true(message_receive(caller, after, sizeof(after), NULL) == -1 && errno == EAGAIN);
    assert_true(message_connect(AT_FDCWD, path, 50) == -1 && errno == ENAMETOOLONG);
    assert_true(unlinkat(folder, "socket", 0) == 0 && rmdir(path) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_descriptor_arrives_closed_on_exec),
        cmocka_unit_test(a_message_that_is_not_taken_leaves_no_descriptor),
        cmocka_unit_test(messages_keep_their_bounds_and_a_full_socket_takes_none_in_part),
        cmocka_unit_test(the_longest_message_passes_and_one_that_does_not_fit_is_skipped),
        cmocka_unit_test(a_socket_is_reached_in_a_folder_whose_path_is_too_long_for_an_address),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
