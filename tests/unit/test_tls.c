#include <errno.h>
#include <mbedtls/net_sockets.h>
#include <mbedtls/version.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "policy/base/pack.h"
#include "proxy/net/stream.h"
#include "proxy/threads/thread.h"
#include "proxy/tls/certificates.h"
#include "proxy/tls/issue.h"
#include "proxy/tls/library.h"
#include "proxy/tls/material.h"
#include "proxy/tls/tls.h"
#include "tests/unit/unit.h"

struct pair {
    int fds[2];
    struct tls_context *context;
    struct tls *client, *server;
};

/* While it is not 0, the time of day for this whole program. */
static time_t fixed_time;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): it replaces libc's */
time_t time(time_t *out)
{
    struct timespec now = {.tv_sec = fixed_time};

    if (fixed_time == 0)
        assert_int_equal(clock_gettime(CLOCK_REALTIME, &now), 0);
    if (out != NULL)
        *out = now.tv_sec;
    return now.tv_sec;
}

static struct target target_of(const char *host)
{
    struct target target;

    assert_true(target_from_host(&target, slice_of(host), 443));
    return target;
}

/* Has `context` trust the authority of `signer`. */
static void trust(struct tls_context *context, struct tls_context *signer)
{
    AUTO_BUFFER struct buffer pem = {0};
    AUTO_BUFFER struct buffer material = {0};
    struct fault fault;

    assert_true(tls_context_authority(signer, &pem, &fault));
    for (size_t i = 0; i < MATERIAL_KINDS; i++)
        pack_add(&material, i == MATERIAL_ROOTS ? buffer_slice(&pem) : slice_of(""));
    assert_true(tls_context_load(context, buffer_slice(&material), &fault));
}

static struct pair open_pair(void)
{
    struct pair pair = {.context = tls_context_new()};

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair.fds), 0);
    trust(pair.context, pair.context);
    return pair;
}

/* Starts a session, inside any that the pair has already. Whether both ends came through. */
static bool shake(struct pair *pair, const char *asked, const char *posed)
{
    const struct target wanted = target_of(asked);
    const struct target served = target_of(posed);
    struct fault fault;

    pair->client =
        tls_connect(pair->context, (struct tls_carrier){.fd = pair->fds[0], .outer = pair->client},
                    &wanted, &fault);
    pair->server = tls_accept_as(pair->context,
                                 (struct tls_carrier){.fd = pair->fds[1], .outer = pair->server},
                                 &served, &fault);
    for (int round = 0; round < 10; round++) {
        const enum tls_step client = tls_handshake(pair->client);
        if (tls_handshake(pair->server) == TLS_DONE && client == TLS_DONE)
            return true;
    }
    return false;
}

static void close_pair(struct pair *pair)
{
    tls_free(pair->client);
    tls_free(pair->server);
    tls_context_free(pair->context);
    close(pair->fds[0]);
    close(pair->fds[1]);
}

/* Sends more than the socket holds, and reads it in odd sizes. */
static void assert_carries(struct tls *from, struct tls *to)
{
    static char sent[1 << 20], received[1 << 20];
    size_t written = 0;
    size_t read = 0;
    bool was_full = false;

    for (size_t i = 0; i < sizeof(sent); i++)
        sent[i] = (char)(i * 31 + i / 251);
    while (read < sizeof(sent)) {
        ssize_t count = 0;
        while (written < sizeof(sent) &&
               (count = tls_write(from, sent + written, sizeof(sent) - written)) > 0)
            written += (size_t)count;
        assert_true(count >= 0 || errno == EAGAIN);
        was_full |= count < 0;
        const size_t room = sizeof(sent) - read < 7001 ? 1 : 7001;
        count = tls_read(to, received + read, room);
        if (count < 0 && errno == EAGAIN) /* its turn was over */
            count = tls_read(to, received + read, room);
        assert_true(count > 0);
        read += (size_t)count;
    }
    assert_true(was_full);
    assert_memory_equal(sent, received, sizeof(sent));
}

TEST(carries_bytes_under_back_pressure)
{
    struct pair pair = open_pair();

    assert_true(shake(&pair, "a.test", "a.test"));
    assert_carries(pair.client, pair.server);
    assert_carries(pair.server, pair.client);
    close_pair(&pair);
}

TEST(nests)
{
    struct pair pair = open_pair();

    assert_true(shake(&pair, "proxy.test", "proxy.test"));
    struct tls *outer[] = {pair.client, pair.server};
    assert_true(shake(&pair, "a.test", "a.test"));
    assert_carries(pair.client, pair.server);
    close_pair(&pair);
    tls_free(outer[0]);
    tls_free(outer[1]);
}

TEST(says_when_bytes_or_the_end_wait_inside)
{
    struct pair pair = open_pair();
    char bytes[8];

    assert_true(shake(&pair, "a.test", "a.test"));
    assert_int_equal(tls_write(pair.client, "abc", 3), 3);
    assert_int_equal(tls_shutdown(pair.client), TLS_DONE);
    assert_int_equal(tls_read(pair.server, bytes, 1), 1);
    assert_true(tls_has_pending(pair.server));
    assert_int_equal(tls_read(pair.server, bytes, sizeof(bytes)), 2);
    assert_true(tls_has_pending(pair.server));
    assert_int_equal(tls_read(pair.server, bytes, sizeof(bytes)), 0);
    assert_false(tls_has_pending(pair.server));

    assert_int_equal(tls_write(pair.server, "late", 4), 4);
    assert_int_equal(tls_read(pair.client, bytes, sizeof(bytes)), 4);
    close_pair(&pair);
}

TEST(verifies_addresses_and_names)
{
    static const struct {
        const char *asked, *posed;
        bool holds;
    } cases[] = {
        {"203.0.113.7", "203.0.113.7", true},
        {"2001:db8::7", "2001:db8::7", true},
        {"203.0.113.7", "203.0.113.8", false},
        {"203.0.113.7", "a.test", false},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pair pair = open_pair();

        assert_int_equal(shake(&pair, cases[i].asked, cases[i].posed), cases[i].holds);
        if (!cases[i].holds)
            assert_string_equal(tls_problem(pair.client), "its certificate is for another name");
        close_pair(&pair);
    }
}

TEST(refuses_a_hello_for_another_host)
{
    struct pair pair = open_pair();

    assert_false(shake(&pair, "b.test", "a.test"));
    assert_string_equal(tls_wrong_name(pair.server), "b.test");
    close_pair(&pair);
}

TEST(refuses_an_unknown_authority_and_then_writes_nothing)
{
    struct pair pair = open_pair();
    struct tls_context *stranger = tls_context_new();

    trust(pair.context, stranger);
    assert_false(shake(&pair, "a.test", "a.test"));
    assert_non_null(strstr(tls_problem(pair.client), "not signed by a trusted authority"));
    assert_int_equal(tls_write(pair.client, "secret", 6), -1);
    tls_context_free(stranger);
    close_pair(&pair);
}

TEST(a_session_outlives_a_reload)
{
    struct pair pair = open_pair();
    struct fault fault;

    assert_true(shake(&pair, "a.test", "a.test"));
    assert_false(tls_context_load(pair.context, slice_of("torn"), &fault));
    trust(pair.context, pair.context);
    assert_carries(pair.client, pair.server);
    close_pair(&pair);
}

static struct chain *leaf_of(struct tls_context *context, size_t number)
{
    char host[32];
    struct fault fault;

    (void)snprintf(host, sizeof(host), "h%zu.test", number);
    const struct target target = target_of(host);
    return certificates_leaf(context, &target, &fault);
}

TEST(keeps_a_bounded_number_of_leaves)
{
    struct tls_context *context = tls_context_new();
    AUTO_CHAIN struct chain *first = leaf_of(context, 0);

    for (size_t i = 1; i <= 256; i++) {
        assert_int_equal(first->holders, 2);
        AUTO_CHAIN struct chain *leaf = leaf_of(context, i);
        AUTO_CHAIN struct chain *again = leaf_of(context, i);
        assert_ptr_equal(leaf, again);
    }
    assert_int_equal(first->holders, 1);
    tls_context_free(context);
}

TEST(renews_a_leaf_after_15_days_or_when_the_clock_goes_back)
{
    struct tls_context *context = tls_context_new();

    fixed_time = time(NULL);
    AUTO_CHAIN struct chain *first = leaf_of(context, 0);
    fixed_time += (time_t)15 * 86400;
    AUTO_CHAIN struct chain *kept = leaf_of(context, 0);
    fixed_time += 1;
    AUTO_CHAIN struct chain *renewed = leaf_of(context, 0);
    fixed_time -= 1;
    AUTO_CHAIN struct chain *earlier = leaf_of(context, 0);
    fixed_time = 0;

    assert_ptr_equal(kept, first);
    assert_ptr_not_equal(renewed, first);
    assert_ptr_not_equal(earlier, renewed);
    tls_context_free(context);
}

TEST(an_authority_lasts_3650_days)
{
    struct fault fault;

    fixed_time = time(NULL);
    AUTO_CHAIN struct chain *authority = issue_authority(&fault);
    fixed_time += (time_t)3650 * 86400;
    const int at_the_end = mbedtls_x509_time_is_past(&authority->certificates.valid_to);
    fixed_time += 1;
    const int after_it = mbedtls_x509_time_is_past(&authority->certificates.valid_to);
    fixed_time = 0;

    assert_false(at_the_end);
    assert_true(after_it);
}

/* A TLS 1.2 server that can ask to renegotiate, which postern answers with an alert. */
struct asker {
    struct pair pair;
    struct chain *leaf;
    mbedtls_ssl_config config;
    mbedtls_ssl_context ssl;
};

static void open_asker(struct asker *asker)
{
    const struct target target = target_of("h0.test");
    mbedtls_ssl_config *config = &asker->config;
    struct pair *pair = &asker->pair;
    struct fault fault;
    bool is_done = false;

    *pair = open_pair();
    asker->leaf = leaf_of(pair->context, 0);
    mbedtls_ssl_config_init(config);
    mbedtls_ssl_init(&asker->ssl);
    assert_int_equal(mbedtls_ssl_config_defaults(config, MBEDTLS_SSL_IS_SERVER, 0, 0), 0);
    mbedtls_ssl_conf_rng(config, library_random, NULL);
#if MBEDTLS_VERSION_MAJOR >= 3
    mbedtls_ssl_conf_max_tls_version(config, MBEDTLS_SSL_VERSION_TLS1_2);
#endif
    mbedtls_ssl_conf_renegotiation(config, MBEDTLS_SSL_RENEGOTIATION_ENABLED);
    assert_int_equal(
        mbedtls_ssl_conf_own_cert(config, &asker->leaf->certificates, &asker->leaf->key), 0);
    assert_int_equal(mbedtls_ssl_setup(&asker->ssl, config), 0);
    mbedtls_ssl_set_bio(&asker->ssl, &pair->fds[1], mbedtls_net_send, mbedtls_net_recv, NULL);
    pair->client =
        tls_connect(pair->context, (struct tls_carrier){.fd = pair->fds[0]}, &target, &fault);
    for (int round = 0; round < 10 && !is_done; round++)
        is_done =
            (tls_handshake(pair->client) == TLS_DONE) & (mbedtls_ssl_handshake(&asker->ssl) == 0);
    assert_true(is_done);
}

/* Whether the session goes on. */
static bool ask_to_renegotiate(struct asker *asker)
{
    char byte = 0;

    assert_int_equal(mbedtls_ssl_renegotiate(&asker->ssl), 0);
    assert_int_equal(tls_read(asker->pair.client, &byte, 1), -1);
    if (errno == EAGAIN) /* perhaps only its turn was over */
        assert_int_equal(tls_read(asker->pair.client, &byte, 1), -1);
    return errno == EAGAIN;
}

static void close_asker(struct asker *asker)
{
    mbedtls_ssl_free(&asker->ssl);
    mbedtls_ssl_config_free(&asker->config);
    chain_release(&asker->leaf);
    close_pair(&asker->pair);
}

TEST(declines_to_renegotiate_without_waiting_for_a_write)
{
    struct asker asker;
    char record[64];

    open_asker(&asker);
    assert_true(ask_to_renegotiate(&asker));
    assert_true(recv(asker.pair.fds[1], record, sizeof(record), 0) > 0);
    assert_int_equal(record[0], MBEDTLS_SSL_MSG_ALERT);
    close_asker(&asker);
}

TEST(holds_256_kib_of_alerts_for_a_peer_that_reads_none)
{
    static const char filler[4096];
    struct asker asker;

    open_asker(&asker);
    while (send(asker.pair.fds[0], filler, sizeof(filler), 0) > 0)
        continue;
    const size_t alert_size = 2 + (size_t)mbedtls_ssl_get_record_expansion(&asker.ssl);
    for (size_t held = alert_size; held <= 262144; held += alert_size)
        assert_true(ask_to_renegotiate(&asker));
    assert_false(ask_to_renegotiate(&asker));
    close_asker(&asker);
}

TEST(writes_nothing_before_the_host_is_verified)
{
    const struct target target = target_of("a.test");
    struct pair pair = open_pair();
    struct fault fault;
    char byte = 0;

    pair.client =
        tls_connect(pair.context, (struct tls_carrier){.fd = pair.fds[0]}, &target, &fault);
    assert_int_equal(tls_write(pair.client, "secret", 6), -1);
    assert_int_equal(errno, ENOTCONN);
    assert_int_equal(recv(pair.fds[1], &byte, 1, 0), -1);
    close_pair(&pair);
}

/* A stream whose owner takes all that it is given, as a download's does. */
struct reader {
    struct stream *stream;
    struct buffer all;
    size_t longest_turn;
    bool is_secure, has_ended;
};

static void on_readable(void *context)
{
    struct reader *reader = context;
    const size_t before = reader->all.length;
    enum stream_status status = reader->is_secure ? STREAM_OK : stream_handshake(reader->stream);

    reader->is_secure = status == STREAM_OK;
    while (status == STREAM_OK && (status = stream_fill(reader->stream)) == STREAM_OK) {
        buffer_add(&reader->all, stream_input(reader->stream));
        stream_consume(reader->stream, SIZE_MAX);
    }
    assert_int_not_equal(status, STREAM_FAILED);
    reader->has_ended = status == STREAM_ENDED;
    if (reader->all.length - before > reader->longest_turn)
        reader->longest_turn = reader->all.length - before;
}

/* Runs one round of the loop, or waits 10 ms for one. */
static void run_round(struct event_base *base)
{
    assert_int_equal(event_base_loopexit(base, &(struct timeval){.tv_usec = 10000}), 0);
    assert_true(event_base_loop(base, EVLOOP_ONCE) >= 0);
}

TEST(a_turn_takes_at_most_64_kib_and_no_tail_is_left_waiting)
{
    static const size_t bursts[] = {1, 4000, 16384, 32768, 32769, 49152, 98304, 1 << 20, 5};
    static char sent[2 << 20];
    const struct target target = target_of("a.test");
    struct event_base *base = thread_new_loop();
    struct pair pair = open_pair();
    struct reader reader = {.stream = stream_new(base, dup(pair.fds[0]))};
    struct fault fault;
    size_t written = 0;

    for (size_t i = 0; i < sizeof(sent); i++)
        sent[i] = (char)(i * 31 + i / 251);
    stream_own(reader.stream, on_readable, &reader);
    assert_true(stream_secure(
        reader.stream, tls_connect(pair.context, stream_carrier(reader.stream), &target, &fault)));
    pair.server =
        tls_accept_as(pair.context, (struct tls_carrier){.fd = pair.fds[1]}, &target, &fault);
    on_readable(&reader);
    for (int round = 0; round < 3000 && tls_handshake(pair.server) != TLS_DONE; round++)
        run_round(base);
    for (size_t i = 0, end = 0; i < COUNT_OF(bursts); i++) {
        end += bursts[i];
        for (int round = 0; round < 3000 && reader.all.length < end; round++) {
            for (ssize_t count; written < end && (count = tls_write(pair.server, sent + written,
                                                                    end - written)) > 0;)
                written += (size_t)count;
            run_round(base);
        }
        assert_int_equal(reader.all.length, end);
    }
    assert_memory_equal(reader.all.at, sent, written);
    assert_in_range(reader.longest_turn, 16384, 65536);
    assert_int_equal(tls_shutdown(pair.server), TLS_DONE);
    for (int round = 0; round < 3000 && !reader.has_ended; round++)
        run_round(base);
    assert_true(reader.has_ended);
    stream_free(reader.stream);
    buffer_free(&reader.all);
    close_pair(&pair);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(carries_bytes_under_back_pressure),
        cmocka_unit_test(nests),
        cmocka_unit_test(a_turn_takes_at_most_64_kib_and_no_tail_is_left_waiting),
        cmocka_unit_test(says_when_bytes_or_the_end_wait_inside),
        cmocka_unit_test(verifies_addresses_and_names),
        cmocka_unit_test(refuses_a_hello_for_another_host),
        cmocka_unit_test(refuses_an_unknown_authority_and_then_writes_nothing),
        cmocka_unit_test(a_session_outlives_a_reload),
        cmocka_unit_test(keeps_a_bounded_number_of_leaves),
        cmocka_unit_test(renews_a_leaf_after_15_days_or_when_the_clock_goes_back),
        cmocka_unit_test(an_authority_lasts_3650_days),
        cmocka_unit_test(declines_to_renegotiate_without_waiting_for_a_write),
        cmocka_unit_test(holds_256_kib_of_alerts_for_a_peer_that_reads_none),
        cmocka_unit_test(writes_nothing_before_the_host_is_verified),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
