#include "tests/unit/unit.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "policy/base/arrivals.h"
#include "policy/base/clock.h"

struct trial {
    struct event_base *base;
    struct arrivals arrivals;
    int error;
    size_t calls;
};

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct trial *trial = context;

    (void)fd;
    (void)what;
    arrivals_note_failure(&trial->arrivals, trial->error);
    if (++trial->calls == 3)
        assert_int_equal(event_base_loopbreak(trial->base), 0);
}

/* Whether the listener is at rest after failing three times; and how long that took. */
static bool rests_after(int error, int64_t *ms)
{
    struct trial trial = {.base = event_base_new(), .error = error};
    const int always_readable = eventfd(1, 0);
    const int64_t start = clock_now_ms();

    assert_true(arrivals_watch(&trial.arrivals, trial.base, always_readable, on_readable, &trial));
    assert_int_equal(event_base_dispatch(trial.base), 0);
    *ms = clock_now_ms() - start;

    const bool rests = !event_pending(trial.arrivals.readable, EV_READ, NULL);
    arrivals_stop(&trial.arrivals);
    event_base_free(trial.base);
    assert_int_equal(close(always_readable), 0);
    return rests;
}

TEST(a_listener_rests_only_after_a_failure_that_would_repeat)
{
    int64_t ms = 0;

    assert_false(rests_after(EAGAIN, &ms));
    assert_false(rests_after(ECONNABORTED, &ms));
    assert_true(rests_after(EMFILE, &ms));
    assert_true(ms >= 2 * 90);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_listener_rests_only_after_a_failure_that_would_repeat),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
