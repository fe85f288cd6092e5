/* The sizes that bound telemetry, against a collector on loopback that runs in the same loop. */
#include "tests/unit/unit.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "logs/export/otlp.h"
#include "policy/base/clock.h"
#include "policy/base/storage.h"
#include "policy/net/table.h"
#include "proxy/telemetry/collector.h"
#include "proxy/telemetry/exporter.h"
#include "proxy/threads/thread.h"

#define ACCEPTED "HTTP/1.1 200 OK\r\n\r\n"

enum {
    PATIENCE_MS = 20000,
    LARGE = 4096, /* bytes of one record, as it is sent */
    SMALL = 512,
};

struct bench {
    struct event_base *base;
    struct dialer *dialer;
    struct policy policy;
    int listener;
    struct buffer request; /* the last that the collector got */
    struct exporter_counts counts;
    size_t notices, results;
    struct post_result result;
};

static int set_up(void **state)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    struct bench *bench = *state = calloc(1, sizeof(*bench));
    struct endpoint *otlp = &bench->policy.telemetry.otlp;

    bench->base = thread_new_loop();
    bench->dialer = dialer_new(bench->base, NULL);
    bench->listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    assert_true(bind(bench->listener, (struct sockaddr *)&address, size) == 0 &&
                getsockname(bench->listener, (struct sockaddr *)&address, &size) == 0 &&
                listen(bench->listener, 1) == 0);
    bench->policy.network.rules = table_new();
    bench->policy.telemetry.timeout_ms = PATIENCE_MS;
    otlp->path = "/v1/logs";
    return target_parse(&otlp->target, slice_of("127.0.0.1"), ntohs(address.sin_port)) ? 0 : -1;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;

    dialer_free(bench->dialer);
    event_base_free(bench->base);
    rules_free(bench->policy.network.rules);
    list_free(&bench->policy.telemetry.headers);
    buffer_free(&bench->request);
    storage_close(&bench->listener);
    free(bench);
    return 0;
}

static void turn(struct bench *bench, int64_t start_ms)
{
    assert_true(event_base_loop(bench->base, EVLOOP_NONBLOCK) >= 0);
    assert_true(clock_now_ms() - start_ms < PATIENCE_MS);
}

/* Takes one request, answers it, and runs the loop until the sender has hung up. */
static void collect(struct bench *bench, const char *answer)
{
    const int64_t start_ms = clock_now_ms();
    struct slice unsent = slice_of(answer);
    AUTO_CLOSE int fd = -1;
    char bytes[65536];

    buffer_truncate(&bench->request, 0);
    while ((fd = accept4(bench->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) < 0)
        turn(bench, start_ms);
    while (poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) == 0) {
        const ssize_t got = recv(fd, bytes, sizeof(bytes), 0);
        buffer_add(&bench->request, (struct slice){bytes, got > 0 ? (size_t)got : 0});

        const struct slice request = buffer_slice(&bench->request);
        if (slice_ends(request, OTLP_CLOSING) || slice_ends(request, OTLP_EMPTY_REQUEST)) {
            const ssize_t sent = send(fd, unsent.at, unsent.length, MSG_NOSIGNAL);
            unsent = slice_skip(unsent, sent > 0 ? (size_t)sent : 0);
            if (unsent.length == 0)
                (void)shutdown(fd, SHUT_WR);
        }
        turn(bench, start_ms);
    }
}

static void on_notice(void *context, const char *text)
{
    (void)text;
    ((struct bench *)context)->notices++;
}

static struct exporter *probed_exporter(struct bench *bench)
{
    const struct telemetry_setup setup = {.policy = &bench->policy,
                                          .dialer = bench->dialer,
                                          .on_notice = on_notice,
                                          .context = bench};
    struct exporter *exporter = exporter_new(bench->base, &setup, &bench->counts);

    collect(bench, ACCEPTED);
    return exporter;
}

/* Adds records that each take `size` bytes, with the comma between them. */
static void add(struct exporter *exporter, size_t count, size_t size)
{
    struct record record = {.time_ms = 1, .event = EVENT_ALLOWED, .workspace = "w"};
    AUTO_BUFFER struct buffer text = {0};

    otlp_add_record(&record, &text);
    memset(record.workspace, 'w', size - text.length);
    for (size_t i = 0; i < count; i++)
        exporter_add(exporter, &record);
}

static void the_queue_holds_four_mib(void **state)
{
    struct bench *bench = *state;
    struct exporter *exporter = probed_exporter(bench);

    add(exporter, 1023, LARGE);
    add(exporter, 1, LARGE + 1);
    assert_true(bench->counts.dropped == 1 && bench->notices == 1);
    add(exporter, 1, LARGE);
    assert_true(bench->counts.queued == 1024 && bench->counts.dropped == 1);
    exporter_free(exporter);
}

static void a_batch_holds_512_records_and_one_mib(void **state)
{
    struct bench *bench = *state;
    struct exporter *exporter = probed_exporter(bench);

    add(exporter, 513, SMALL);
    collect(bench, ACCEPTED);
    assert_true(bench->counts.sent == 512 && bench->counts.queued == 1);

    add(exporter, 1, LARGE - SMALL);
    add(exporter, 255, LARGE);
    collect(bench, ACCEPTED);
    assert_int_equal(bench->counts.queued, 0);

    add(exporter, 255, LARGE);
    add(exporter, 1, LARGE + 1);
    collect(bench, ACCEPTED);
    assert_int_equal(bench->counts.queued, 1);
    exporter_free(exporter);
}

static void on_result(void *context, const struct post_result *result)
{
    struct bench *bench = context;

    bench->result = *result;
    bench->results++;
}

static const struct post_result *post(struct bench *bench, const char *answer)
{
    struct collector *collector =
        collector_new(bench->base, bench->dialer, &bench->policy, on_result, bench);

    bench->results = 0;
    collector_post(collector, slice_of(OTLP_EMPTY_REQUEST), PATIENCE_MS);
    collect(bench, answer);
    collector_free(collector);
    assert_int_equal(bench->results, 1);
    return &bench->result;
}

static void only_64_kib_of_a_reply_are_read(void **state)
{
    for (int over = 0; over <= 1; over++) {
        AUTO_BUFFER struct buffer answer = {0};
        buffer_printf(&answer, ACCEPTED "%*s", 65536 + over,
                      "{\"partialSuccess\":{\"rejectedLogRecords\":7}}");

        const struct post_result *result = post(*state, answer.at);
        assert_int_equal(result->outcome, POST_ACCEPTED);
        assert_int_equal(result->rejected, over ? 0 : 7);
    }
}

static void a_collector_may_ask_for_an_hour_of_quiet(void **state)
{
    static const uint32_t cases[][2] = {{3599, 3599000}, {3601, 3600000}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer answer = {0};
        buffer_printf(&answer, "HTTP/1.1 429 Busy\r\nRetry-After: %u\r\n\r\n", cases[i][0]);
        assert_int_equal(post(*state, answer.at)->retry_after_ms, cases[i][1]);
    }
}

static void a_header_cannot_frame_the_request(void **state)
{
    static const char *const headers[] = {"x-good=1", "x-bad=1\r\nx-smuggled: 1", "x bad=1",
                                          "transfer-encoding=bad", "HOST=bad"};
    struct bench *bench = *state;

    for (size_t i = 0; i < COUNT_OF(headers); i++)
        list_add(&bench->policy.telemetry.headers, slice_of(headers[i]));
    assert_int_equal(post(bench, ACCEPTED)->outcome, POST_ACCEPTED);
    assert_non_null(strstr(bench->request.at, "\r\nx-good: 1\r\n"));
    assert_null(strstr(bench->request.at, "bad"));
}

#define ON_BENCH(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BENCH(the_queue_holds_four_mib),
        ON_BENCH(a_batch_holds_512_records_and_one_mib),
        ON_BENCH(only_64_kib_of_a_reply_are_read),
        ON_BENCH(a_collector_may_ask_for_an_hour_of_quiet),
        ON_BENCH(a_header_cannot_frame_the_request),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
