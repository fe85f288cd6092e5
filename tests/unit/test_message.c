/* Whatever a peer sends, the receiver gets a whole message or none, and no stray descriptor. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "logs/message.h"

/* Sends `text` with the writing end of a pipe. `*kept` is whether the receiver then holds that. */
static ssize_t pass(const char *text, struct message_fds *fds, bool *kept)
{
    int sockets[2];
    int ends[2];
    char bytes[4];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets), 0);
    assert_int_equal(pipe2(ends, O_NONBLOCK | O_CLOEXEC), 0);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_descriptor_arrives_closed_on_exec),
        cmocka_unit_test(a_message_that_is_not_taken_leaves_no_descriptor),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
