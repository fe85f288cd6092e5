/* Writing to a standard error or a terminal that takes nothing. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/terminal/console.h"
#include "launcher/terminal/device.h"
#include "policy/base/clock.h"

enum {
    PATIENCE_SECONDS = 20, /* then SIGALRM ends a test whose write has blocked */
    LINE_BYTES = 128,      /* with its prefix and its newline */
    NOBODY = 65534,
};

/* Standard error, as a pipe or a socket with no room. */
struct rig {
    struct event_base *base;
    struct terminal *terminal;
    struct console *console;
    int saved, reader;
};

static bool poll_claims_room;

/* In place of the library's, to act as a command that fills the stream just after each poll. */
int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
    const struct timespec wait = {timeout / 1000, timeout % 1000 * 1000000L};

    return poll_claims_room ? 1 : ppoll(fds, nfds, timeout < 0 ? NULL : &wait, NULL);
}

static struct rig block_up(bool is_socket)
{
    static const char filling[4096];
    struct rig rig = {.base = event_base_new(), .saved = dup(STDERR_FILENO)};
    int ends[2];

    assert_int_equal(is_socket ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends)
                               : pipe2(ends, O_NONBLOCK),
                     0);
    while (write(ends[1], filling, sizeof(filling)) > 0)
        continue;
    assert_int_equal(fcntl(ends[1], F_SETFL, 0), 0);
    assert_int_equal(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
    assert_int_equal(close(ends[1]), 0);
    rig.reader = ends[0];
    rig.terminal = terminal_new(rig.base);
    rig.console = console_new(rig.base, rig.terminal);
    (void)alarm(PATIENCE_SECONDS);
    return rig;
}

static void drain(const struct rig *rig, struct buffer *out)
{
    char bytes[4096];

    for (ssize_t count; (count = read(rig->reader, bytes, sizeof(bytes))) > 0;)
        buffer_add(out, (struct slice){bytes, (size_t)count});
}

/* With `said`, makes room first, and collects what the console still had. */
static void finish(struct rig *rig, struct buffer *said)
{
    AUTO_BUFFER struct buffer filling = {0};

    poll_claims_room = false;
    if (said != NULL)
        drain(rig, &filling);
    console_free(rig->console);
    if (said != NULL)
        drain(rig, said);
    terminal_free(rig->terminal);
    event_base_free(rig->base);
    assert_int_equal(dup2(rig->saved, STDERR_FILENO), STDERR_FILENO);
    assert_int_equal(close(rig->saved) | close(rig->reader), 0);
}

TEST(a_stream_that_fills_after_the_poll_blocks_nothing)
{
    for (int is_socket = 0; is_socket <= 1; is_socket++) {
        AUTO_BUFFER struct buffer said = {0};
        struct rig rig = block_up(is_socket);

        poll_claims_room = true;
        console_say(rig.console, "a line");
        finish(&rig, &said);
        assert_string_equal(buffer_text(&said), "postern: a line\n");
    }
}

TEST(nor_does_a_pipe_that_cannot_be_opened_afresh)
{
    AUTO_BUFFER struct buffer said = {0};
    struct rig rig = block_up(false);

    assert_int_equal(fchmod(STDERR_FILENO, 0), 0);
    (void)setfsuid(NOBODY); /* root would open it all the same */
    poll_claims_room = true;
    console_say(rig.console, "a line");
    finish(&rig, &said);
    (void)setfsuid(geteuid());
    assert_string_equal(buffer_text(&said), "postern: a line\n");
}

TEST(lines_are_held_back_up_to_16_kib)
{
    for (size_t extra = 0; extra <= 1; extra++) {
        AUTO_BUFFER struct buffer said = {0};
        struct rig rig = block_up(false);

        for (size_t i = 0; i < 16384 / LINE_BYTES + extra; i++)
            console_say(rig.console, "%*zu", LINE_BYTES - (int)strlen("postern: \n"), i);
        finish(&rig, &said);
        assert_true(said.length >= 16384);
        assert_string_equal(said.at + 16384,
                            extra ? "postern: 1 more lines were left out; see: postern log\n" : "");
    }
}

/* These two would take eleven seconds in a build that cannot shorten a wait. */
#ifdef POSTERN_TEST_HOOKS
TEST(the_last_lines_wait_a_second_for_room)
{
    struct rig rig = block_up(false);
    const int64_t start = clock_now_ms();

    assert_int_equal(setenv("POSTERN_TEST_TERMINAL_SPEEDUP", "10", 1), 0);
    console_say(rig.console, "a line");
    finish(&rig, NULL);
    assert_in_range((clock_now_ms() - start) * 10, 1000, 20000);
}

TEST(a_terminal_may_take_nothing_for_ten_seconds)
{
    const int master = posix_openpt(O_RDWR | O_NOCTTY);

    assert_int_equal(unlockpt(master), 0);

    struct device device = {.fd = open(ptsname(master), O_RDWR | O_NOCTTY | O_NONBLOCK)};
    const int64_t start = clock_now_ms();

    (void)alarm(PATIENCE_SECONDS);
    assert_int_equal(setenv("POSTERN_TEST_TERMINAL_SPEEDUP", "50", 1), 0);
    assert_true(device_write(&device, slice_of("taken")));
    assert_int_equal(tcflow(device.fd, TCOOFF), 0);
    assert_false(device_write(&device, slice_of("not taken")));
    assert_in_range((clock_now_ms() - start) * 50, 10000, 100000);
    device_close(&device);
    assert_int_equal(close(master), 0);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_that_fills_after_the_poll_blocks_nothing),
        cmocka_unit_test(nor_does_a_pipe_that_cannot_be_opened_afresh),
        cmocka_unit_test(lines_are_held_back_up_to_16_kib),
#ifdef POSTERN_TEST_HOOKS
        cmocka_unit_test(the_last_lines_wait_a_second_for_room),
        cmocka_unit_test(a_terminal_may_take_nothing_for_ten_seconds),
#endif
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
