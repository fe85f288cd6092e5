#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/supervisor/request_server.h"
#include "logs/message.h"
#include "policy/base/clock.h"

enum {
    CLIENTS_MAX = 64,
    SLACK_MS = 12, /* the event loop's clock is coarse */
    PATIENCE_MS = 2000,
};

struct rig {
    struct event_base *base;
    struct request_server *server;
    char path[sizeof("/tmp/postern-test-2147483647")];
    int clients[CLIENTS_MAX];
    size_t client_count, handled, last_length;
};

static void on_request(void *context, int connection, struct slice request)
{
    struct rig *rig = context;

    rig->handled++;
    rig->last_length = request.length;
    assert_int_equal(close(connection), 0);
}

static int set_up(void **state)
{
    struct rig *rig = calloc(1, sizeof(*rig));

    assert_non_null(rig);
    assert_int_equal(setenv("POSTERN_TEST_SERVER_SPEEDUP", "10", 1), 0);
    assert_int_equal(setenv("POSTERN_TEST_CALLER_SPEEDUP", "10", 1), 0);
    (void)snprintf(rig->path, sizeof(rig->path), "/tmp/postern-test-%d", (int)getpid());

    const int listener = message_listen(AT_FDCWD, rig->path);
    assert_true(listener >= 0);
    rig->base = event_base_new();
    rig->server = request_server_new(rig->base, listener, on_request, rig);
    assert_non_null(rig->server);
    *state = rig;
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;

    while (rig->client_count > 0)
        assert_int_equal(close(rig->clients[--rig->client_count]), 0);
    request_server_free(rig->server);
    event_base_free(rig->base);
    assert_int_equal(unlink(rig->path), 0);
    free(rig);
    return 0;
}

/* Each sends a request of `length` bytes, or with 0 nothing. */
static void call(struct rig *rig, size_t count, size_t length)
{
    static const char request[16385];

    for (size_t i = 0; i < count; i++) {
        const int fd = message_connect(AT_FDCWD, rig->path, PATIENCE_MS);
        rig->clients[rig->client_count++] = fd;
        assert_true(fd >= 0);
        if (length > 0)
            assert_true(message_send(fd, (struct slice){request, length}, NULL, 0));
    }
}

static void assert_served_after(struct rig *rig, size_t handled, int64_t ms)
{
    const int64_t start = clock_now_ms();

    while (rig->handled < handled)
        assert_int_equal(event_base_loop(rig->base, EVLOOP_ONCE), 0);
    ms = clock_limit("SERVER", ms);
    assert_in_range(clock_now_ms() - start, ms - SLACK_MS, ms + PATIENCE_MS);
}

/* With the real times, so that no wait ends meanwhile. */
static void serve_what_is_ready(struct rig *rig)
{
    assert_int_equal(unsetenv("POSTERN_TEST_SERVER_SPEEDUP"), 0);
    assert_int_equal(unsetenv("POSTERN_TEST_CALLER_SPEEDUP"), 0);
    assert_true(event_base_loop(rig->base, EVLOOP_NONBLOCK) >= 0);
}

static void a_request_has_at_most_16_kib(void **state)
{
    struct rig *rig = *state;

    call(rig, 1, 16384);
    call(rig, 1, 16385);
    serve_what_is_ready(rig);
    assert_int_equal(rig->handled, 1);
    assert_int_equal(rig->last_length, 16384);
}

static void fifty_requests_are_taken_at_once(void **state)
{
    struct rig *rig = *state;

    call(rig, 51, 1);
    serve_what_is_ready(rig);
    assert_int_equal(rig->handled, 50);
}

static void the_fifty_first_request_waits_a_second(void **state)
{
    call(*state, 51, 1);
    assert_served_after(*state, 51, 1000);
}

static void eight_callers_may_be_silent(void **state)
{
    struct rig *rig = *state;

    call(rig, 7, 0);
    call(rig, 1, 1);
    call(rig, 1, 0);
    call(rig, 1, 1);
    serve_what_is_ready(rig);
    assert_int_equal(rig->handled, 1);
}

static void a_silent_caller_has_two_seconds(void **state)
{
    struct rig *rig = *state;
    char byte;

    call(rig, 8, 0);
    call(rig, 1, 1);
    assert_served_after(rig, 1, 2000);
    assert_int_equal(recv(rig->clients[0], &byte, 1, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_request_has_at_most_16_kib, set_up, tear_down),
        cmocka_unit_test_setup_teardown(fifty_requests_are_taken_at_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_fifty_first_request_waits_a_second, set_up, tear_down),
        cmocka_unit_test_setup_teardown(eight_callers_may_be_silent, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_silent_caller_has_two_seconds, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
