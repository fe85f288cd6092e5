/* Messages as frames in a stream: what a peer that writes its own frames can and cannot do. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "logs/message_posix.h"
#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/storage.h"

enum {
    AT_ONCE_MS = 2000,
    SMALL = 16384,
};

static char room[MESSAGE_MAX];

static void send_header(int socket, uint32_t length, size_t bytes_of_it)
{
    const uint32_t header[] = {length, 0};

    assert_int_equal(write(socket, header, bytes_of_it), bytes_of_it);
}

/* How long it takes to refuse a frame that stops after this much of its header. */
static int64_t time_refusal(uint32_t length, size_t header_bytes, size_t size, int error)
{
    const int64_t start = clock_now_ms();
    int ends[2];

    assert_true(message_pair(ends, 0));
    send_header(ends[0], length, header_bytes);
    assert_int_equal(message_receive(ends[1], room, size, NULL), -1);
    assert_int_equal(errno, error);
    assert_true(message_has_hung_up(ends[0]));
    assert_true(close(ends[0]) == 0 && close(ends[1]) == 0);
    return clock_now_ms() - start;
}

TEST(a_part_of_a_small_frame_ends_the_stream_without_a_wait)
{
    assert_int_equal(unsetenv("POSTERN_TEST_MESSAGE_SPEEDUP"), 0);
    assert_in_range(time_refusal(1, 3, SMALL, EBADMSG), 0, AT_ONCE_MS);
    assert_in_range(time_refusal(SMALL, 8, SMALL, EBADMSG), 0, AT_ONCE_MS);
    assert_in_range(time_refusal(SMALL + 1, 8, SMALL, EMSGSIZE), 0, AT_ONCE_MS);
    assert_in_range(time_refusal(MESSAGE_MAX + 1, 8, MESSAGE_MAX, EBADMSG), 0, AT_ONCE_MS);
}

TEST(the_rest_of_a_large_frame_is_awaited_for_five_seconds)
{
    assert_int_equal(setenv("POSTERN_TEST_MESSAGE_SPEEDUP", "25", 1), 0);
    assert_in_range(time_refusal(SMALL + 1, 8, MESSAGE_MAX, EBADMSG), 195, AT_ONCE_MS);
}

TEST(too_many_descriptors_are_all_closed)
{
    const uint32_t frame[] = {4, 0, 0};
    int ends[2] = {-1, -1}, pipe[2] = {-1, -1}, fds[MESSAGE_FDS_MAX + 1];
    struct message_fds arrived;

    assert_true(message_pair(ends, 0) && fd_pipe(pipe, O_NONBLOCK));
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fds[i] = pipe[1];
    assert_true(message_write(ends[0], (struct slice){(const char *)frame, sizeof(frame)}, fds,
                              COUNT_OF(fds)) > 0);
    assert_int_equal(close(pipe[1]), 0);
    assert_true(message_receive(ends[1], room, SMALL, &arrived) == -1 && errno == EMSGSIZE);
    assert_true(arrived.count == 0 && read(pipe[0], room, 1) == 0);
    assert_true(close(pipe[0]) == 0 && close(ends[0]) == 0 && close(ends[1]) == 0);
}

/* How long it takes to send a socket to a peer that reads after a while, or with -1 never. */
static int64_t time_sending(int delay_ms)
{
    const int64_t start = clock_now_ms();
    AUTO_CLOSE int sent = fd_socket(AF_UNIX, SOCK_STREAM);
    struct message_fds fds;
    int ends[2], status = 0;

    assert_true(message_pair(ends, 0));

    const pid_t peer = delay_ms < 0 ? -1 : fork();
    if (peer == 0)
        _exit(poll(NULL, 0, delay_ms) != 0 || message_receive(ends[1], room, SMALL, &fds) != 1 ||
              fds.count != 1 || read(ends[1], room, 1) != 1);
    assert_true(message_send(ends[0], slice_of("x"), &sent, 1));

    const int64_t taken = clock_now_ms() - start;
    assert_int_equal(write(ends[0], "x", 1), 1);
    assert_true(delay_ms < 0 || (waitpid(peer, &status, 0) == peer && status == 0));
    assert_true(close(ends[0]) == 0 && close(ends[1]) == 0);
    return taken;
}

TEST(sending_a_socket_waits_for_its_arrival_but_at_most_two_seconds)
{
    assert_int_equal(unsetenv("POSTERN_TEST_MESSAGE_SPEEDUP"), 0);
    assert_in_range(time_sending(100), 100, 1900);
    assert_int_equal(setenv("POSTERN_TEST_MESSAGE_SPEEDUP", "10", 1), 0);
    assert_in_range(time_sending(-1), 195, 1900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_part_of_a_small_frame_ends_the_stream_without_a_wait),
        cmocka_unit_test(the_rest_of_a_large_frame_is_awaited_for_five_seconds),
        cmocka_unit_test(too_many_descriptors_are_all_closed),
        cmocka_unit_test(sending_a_socket_waits_for_its_arrival_but_at_most_two_seconds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
