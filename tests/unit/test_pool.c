#include "tests/unit/unit.h"

#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <time.h>

#include "proxy/threads/thread.h"
#include "proxy/threads/workers.h"
#include "proxy/tls/certificates.h"

/* A job that runs until the test lets it end. */
struct held {
    struct job job;
    sem_t has_started, may_end, is_discarded;
};

static bool happens(sem_t *signal, long within_ms)
{
    struct timespec deadline;

    assert_int_equal(clock_gettime(CLOCK_REALTIME, &deadline), 0);
    deadline.tv_nsec += within_ms % 1000 * 1000000;
    deadline.tv_sec += within_ms / 1000 + deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    return sem_timedwait(signal, &deadline) == 0;
}

static void run(void *context)
{
    struct held *held = context;

    (void)sem_post(&held->has_started);
    (void)sem_wait(&held->may_end);
}

static void discard(void *context)
{
    (void)sem_post(&((struct held *)context)->is_discarded);
}

static int submit(struct pool *pool, struct held *held, const char *group)
{
    held->job = (struct job){.run = run, .discard = discard, .context = held};
    assert_int_equal(sem_init(&held->has_started, 0, 0) | sem_init(&held->may_end, 0, 0) |
                         sem_init(&held->is_discarded, 0, 0),
                     0);
    return pool_submit(pool, &held->job, group);
}

static bool starts(struct held *held)
{
    return happens(&held->has_started, 10000);
}

static bool waits(struct held *held)
{
    return !happens(&held->has_started, 50);
}

static void end(struct held *held)
{
    assert_int_equal(sem_post(&held->may_end), 0);
    assert_true(happens(&held->is_discarded, 10000));
}

TEST(groups_take_turns_and_the_queue_is_bounded)
{
    struct pool *pool = pool_new((struct pool_limits){"test", 1, 1, 3});
    static struct held slow[3];
    static struct held other[2];

    assert_int_equal(submit(pool, &slow[0], "slow"), 0);
    assert_true(starts(&slow[0]));
    assert_int_equal(submit(pool, &slow[1], "slow") | submit(pool, &slow[2], "slow"), 0);
    assert_int_equal(submit(pool, &other[0], "other"), 0);
    assert_int_equal(submit(pool, &other[1], "other"), EBUSY);
    end(&slow[0]);
    assert_true(starts(&slow[1]));
    end(&slow[1]);
    assert_true(starts(&other[0]) && waits(&slow[2]));
    end(&other[0]);
    end(&slow[2]);
    pool_free(pool);
}

TEST(an_abandoned_job_is_discarded_once_it_is_not_running)
{
    struct pool *pool = pool_new((struct pool_limits){"test", 1, 1, 1});
    static struct held running;
    static struct held queued;

    assert_int_equal(submit(pool, &running, "") | submit(pool, &queued, ""), 0);
    assert_true(starts(&running));
    assert_false(pool_withdraw(pool, &running.job));
    pool_abandon(pool, &queued.job);
    assert_true(happens(&queued.is_discarded, 0));
    pool_abandon(pool, &running.job);
    pool_free(pool);
    assert_false(happens(&running.is_discarded, 50));
    end(&running);
    assert_true(waits(&queued));
}

TEST(handshakes_get_64_threads_and_a_peer_8_or_a_core_each)
{
    struct tls_context *context = tls_context_new();
    struct pool *pool = tls_context_handshakes(context);
    const size_t for_a_peer = thread_cores() < 8 ? thread_cores() : 8;
    static struct held jobs[64];
    static struct held same_peer;
    static struct held new_peer;
    char peer[32] = "first";

    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        if (i == for_a_peer) {
            assert_int_equal(submit(pool, &same_peer, peer), 0);
            assert_true(waits(&same_peer));
        }
        if (i >= for_a_peer)
            (void)snprintf(peer, sizeof(peer), "peer %zu", i);
        assert_int_equal(submit(pool, &jobs[i], peer), 0);
        assert_true(starts(&jobs[i]));
    }
    assert_int_equal(submit(pool, &new_peer, "last"), 0);
    assert_true(waits(&new_peer));
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        end(&jobs[i]);
    end(&same_peer);
    end(&new_peer);
    tls_context_free(context);
}

TEST(workers_follow_the_cores_up_to_16_and_the_descriptors)
{
    assert_int_equal(workers_allowed(0, 16, UINT64_MAX), 16);
    assert_int_equal(workers_allowed(0, 17, UINT64_MAX), 16);
    assert_int_equal(workers_allowed(0, 3, UINT64_MAX), 3);
    assert_int_equal(workers_allowed(64, 2, UINT64_MAX), 64);
    assert_int_equal(workers_allowed(64, 2, 1024), 4);
    assert_int_equal(workers_allowed(64, 2, 1023), 3);
    assert_int_equal(workers_allowed(0, 2, 64), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_take_turns_and_the_queue_is_bounded),
        cmocka_unit_test(an_abandoned_job_is_discarded_once_it_is_not_running),
        cmocka_unit_test(handshakes_get_64_threads_and_a_peer_8_or_a_core_each),
        cmocka_unit_test(workers_follow_the_cores_up_to_16_and_the_descriptors),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
