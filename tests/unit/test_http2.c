/* Two HTTP/2 connections of the proxy's own, joined by memory. */
#include "proxy/http2/http2.h"
#include "proxy/secrets/envelopes.h"
#include "tests/unit/unit.h"

#define REQUEST "POST /a HTTP/1.1\r\nHost: a.test\r\n\r\n"

struct pair {
    struct http2 *client, *server;
};

static void wake(void *context)
{
    (void)context;
}

static size_t carry(struct http2 *from, struct http2 *to)
{
    AUTO_BUFFER struct buffer bytes = {0};

    while (http2_produce(from, &bytes))
        continue;
    http2_begin_turn(to);
    http2_receive(to, buffer_slice(&bytes));
    return bytes.length;
}

static void settle(const struct pair *pair)
{
    while (carry(pair->client, pair->server) + carry(pair->server, pair->client) > 0)
        continue;
}

static int set_up(void **state)
{
    static struct pair pair;

    pair = (struct pair){http2_new(HTTP2_CLIENT, wake, NULL), http2_new(HTTP2_SERVER, wake, NULL)};
    settle(&pair);
    *state = &pair;
    return 0;
}

static int tear_down(void **state)
{
    const struct pair *pair = *state;

    http2_free(pair->client);
    http2_free(pair->server);
    return 0;
}

static struct http2_stream *send_request(const struct pair *pair, const char *head)
{
    struct http2_stream *stream = http2_open(pair->client, true, false);

    http2_send_head(stream, slice_of(head));
    settle(pair);
    return stream;
}

/* Sends more than any window, and returns how much of it arrives with none being read. */
static size_t fill_window(const struct pair *pair, struct http2_stream *from,
                          struct http2_stream *to)
{
    static const char zeros[HTTP2_WINDOW_MAX + 1];
    size_t total = 0;

    http2_send(from, (struct slice){zeros, sizeof(zeros)});
    settle(pair);
    for (size_t length; (length = http2_input(to).length) > 0; total += length)
        http2_consume(to, length);
    return total;
}

static void windows_grow_by_8_mib_in_all(void **state)
{
    const struct pair *pair = *state;
    size_t windows[4];

    for (size_t i = 0; i < COUNT_OF(windows); i++) {
        struct http2_stream *sent = send_request(pair, REQUEST);
        struct http2_stream *taken = http2_accept(pair->server);

        http2_consume(taken, SIZE_MAX);
        assert_int_equal(fill_window(pair, sent, taken), HTTP2_WINDOW_FIRST);
        for (size_t round = 0; round < 5; round++)
            windows[i] = fill_window(pair, sent, taken);
        /* Its window stays its own, and nothing more is on the way. */
        http2_abort(sent);
        http2_release(sent);
    }
    assert_in_range(windows[0], HTTP2_WINDOW_MAX / 2, HTTP2_WINDOW_MAX);
    assert_in_range(windows[1], HTTP2_WINDOW_MAX / 2, HTTP2_WINDOW_MAX);
    assert_in_range(windows[2] + windows[3], 1, 4 * HTTP2_WINDOW_FIRST);
}

static void frames_that_wait_to_be_sent_stop_at_8_mib(void **state)
{
    const struct pair *pair = *state;
    AUTO_BUFFER struct buffer head = {0};
    size_t count = 0;

    (void)send_request(pair, REQUEST);

    struct http2_stream *taken = http2_accept(pair->server);
    buffer_printf(&head, "HTTP/1.1 103 Hints\r\nLink: %032000d\r\n\r\n", 0);
    for (; http2_flushed(taken) != STREAM_FAILED && count < 1000; count++)
        http2_send_interim(taken, buffer_slice(&head));
    assert_in_range(count * 32000, HTTP2_MEMORY_MAX - 200000, HTTP2_MEMORY_MAX + 32000);
}

static void unread_interim_heads_stop_at_32_kib(void **state)
{
    const struct pair *pair = *state;
    struct http2_stream *sent = send_request(pair, REQUEST);
    struct http2_stream *taken = http2_accept(pair->server);
    AUTO_BUFFER struct buffer head = {0};

    buffer_printf(&head, "HTTP/1.1 103 Hints\r\nLink: %08200d\r\n\r\n", 0);
    for (size_t count = 1; count <= 5; count++) {
        http2_send_interim(taken, buffer_slice(&head));
        settle(pair);
        assert_int_equal(http2_flushed(sent), count < 5 ? STREAM_OK : STREAM_FAILED);
    }
}

static void a_repeated_value_takes_the_same_room_again(void **state)
{
    static const char head[] = "GET / HTTP/1.1\r\nHost: a.test\r\nX-Key: a-real-value\r\n\r\n";
    const struct pair *pair = *state;
    size_t sizes[3];

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        http2_send_head(http2_open(pair->client, true, false), slice_of(head));
        sizes[i] = carry(pair->client, pair->server);
    }
    assert_int_equal(sizes[1], sizes[2]);
    assert_true(sizes[2] > 9 + strlen("a-real-value"));
}

static void a_grpc_body_is_between_messages_only_at_their_ends(void **state)
{
    static const char body[] = "\0\0\0\0\2hi\0\0\0\0\0\x80\0\0\0\1!";
    struct envelopes envelopes = {0};

    (void)state;
    for (size_t end = 1; end < sizeof(body); end++)
        assert_int_equal(envelopes_follow(&envelopes, (struct slice){body + end - 1, 1}),
                         end == 7 || end == 12 || end == 18 ? ENVELOPES_BETWEEN : ENVELOPES_WITHIN);
    assert_int_equal(envelopes_follow(&envelopes, slice_of("\1")), ENVELOPES_UNREADABLE);
    assert_true(envelopes_are_used_by(slice_of("application/grpc+proto; a=b")));
    assert_false(envelopes_are_used_by(slice_of("application/grpc-web-text")));
}

#define WITH_PAIR(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_PAIR(windows_grow_by_8_mib_in_all),
        WITH_PAIR(frames_that_wait_to_be_sent_stop_at_8_mib),
        WITH_PAIR(unread_interim_heads_stop_at_32_kib),
        WITH_PAIR(a_repeated_value_takes_the_same_room_again),
        cmocka_unit_test(a_grpc_body_is_between_messages_only_at_their_ends),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
