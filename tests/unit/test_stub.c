#include <stdio.h>
#include <string.h>

#include "proxy/dns/answer.h"
#include "proxy/dns/query.h"
#include "tests/unit/unit.h"

enum {
    TYPE_SRV = 33
};

struct bench {
    struct answerer answerer;
    size_t records;
    struct record last;
    struct address answer;
};

static struct verdict judge(void *context, const struct target *name)
{
    (void)context;
    return (struct verdict){
        .outcome = slice_ends(slice_of(name->host), "ok.test") ? OUTCOME_ALLOW : OUTCOME_REFUSE};
}

static void note(void *context, struct record *record)
{
    struct bench *bench = context;

    bench->records++;
    bench->last = *record;
}

/* Returns the reply's code. A '|' in the name is a dot inside a label. */
static int ask(struct bench *bench, const char *name, uint8_t type)
{
    AUTO_BUFFER struct buffer query = {0};
    AUTO_BUFFER struct buffer reply = {0};
    struct slice label;

    bench->answerer.events = (struct stub_events){bench, judge, note, NULL};
    buffer_add(&query, (struct slice){"id\1\0\0\1\0\0\0\0\0\0", 12});
    for (struct slice rest = slice_of(name); rest.length > 0;) {
        (void)slice_cut(&rest, '.', &label);
        buffer_add_byte(&query, (char)label.length);
        for (size_t i = 0; i < label.length; i++)
            buffer_add_byte(&query, (char)(label.at[i] == '|' ? '.' : label.at[i]));
    }
    buffer_add(&query, (struct slice){(const char[]){0, 0, (char)type, 0, 1}, 5});
    (void)answer_message(&bench->answerer, buffer_slice(&query), &reply);

    bench->answer = (struct address){{[10] = 0xff, [11] = 0xff}};
    if (reply.at[7] == 1)
        memcpy(bench->answer.bytes + 12, reply.at + reply.length - 4, 4);
    return reply.at[3] & 0x0f;
}

TEST(a_name_keeps_its_address_and_shares_it_with_none)
{
    struct bench bench = {0};
    struct names *names = &bench.answerer.names;
    char name[32];

    for (size_t i = 0; i < 65536; i++) {
        (void)snprintf(name, sizeof(name), "n%zu.ok.test", i);
        assert_int_equal(ask(&bench, name, QUERY_TYPE_A), REPLY_OK);
        assert_true(names_is_synthetic(&bench.answer));
        assert_string_equal(names_find(names, &bench.answer), name);
    }
    assert_int_equal(bench.records, 0);
    assert_int_equal(ask(&bench, "late.ok.test", QUERY_TYPE_A), REPLY_FAILURE);
    assert_int_equal(bench.last.event, EVENT_FAILED);

    assert_int_equal(ask(&bench, "N0.OK.test", QUERY_TYPE_A), REPLY_OK);
    assert_memory_equal(bench.answer.bytes + 12, "\x1d\x12\0\1", 4);
    assert_int_equal(address_classify(&bench.answer), ADDRESS_RESERVED);
    bench.answer.bytes[15] = 0;
    assert_null(names_find(names, &bench.answer));
    names_clear(names);
}

TEST(an_address_that_was_never_given_out_stands_for_no_name)
{
    struct bench bench = {0};

    assert_int_equal(ask(&bench, "a.ok.test", QUERY_TYPE_A), REPLY_OK);
    bench.answer.bytes[15]++;
    assert_true(names_is_synthetic(&bench.answer));
    assert_null(names_find(&bench.answerer.names, &bench.answer));
    names_clear(&bench.answerer.names);
}

TEST(one_lookup_makes_one_record)
{
    struct bench bench = {0};

    for (size_t lookups = 1; lookups <= 3; lookups++) {
        assert_int_equal(ask(&bench, "_http._tcp.no.test", TYPE_SRV), REPLY_NO_SUCH_NAME);
        assert_int_equal(ask(&bench, "no.test", QUERY_TYPE_AAAA), REPLY_NO_SUCH_NAME);
        assert_int_equal(ask(&bench, "no.test", QUERY_TYPE_A), REPLY_NO_SUCH_NAME);
        assert_int_equal(bench.records, lookups);
        assert_string_equal(bench.last.host, "no.test");
        bench.answerer.recent[lookups - 1].time_ms -= 2000;
    }
}

TEST(a_lookup_is_remembered_for_two_seconds_among_32)
{
    struct bench bench = {0};
    char name[32];

    assert_int_equal(ask(&bench, "no.test", QUERY_TYPE_A), REPLY_NO_SUCH_NAME);
    bench.answerer.recent[0].time_ms -= 1900;
    const int64_t first_ms = bench.answerer.recent[0].time_ms;
    assert_int_equal(ask(&bench, "no.test", QUERY_TYPE_A), REPLY_NO_SUCH_NAME);
    assert_true(bench.records == 1 || bench.last.time_ms - first_ms >= 2000);

    bench = (struct bench){0};
    for (size_t names = 1; names <= 33; names++) {
        (void)snprintf(name, sizeof(name), "n%zu.test", names);
        assert_int_equal(ask(&bench, name, QUERY_TYPE_A), REPLY_NO_SUCH_NAME);
        assert_int_equal(ask(&bench, "n1.test", QUERY_TYPE_A), REPLY_NO_SUCH_NAME);
        assert_int_equal(bench.records, names + (names > 32));
    }
}

TEST(harmless_questions_make_none)
{
    struct bench bench = {0};

    assert_int_equal(ask(&bench, "ok.test", QUERY_TYPE_AAAA), REPLY_OK);
    assert_int_equal(ask(&bench, "_http._tcp.ok.test", TYPE_SRV), REPLY_OK);
    assert_int_equal(bench.answerer.names.count, 0);
    assert_int_equal(ask(&bench, "0.1.18.198.in-addr.arpa", 12), REPLY_NO_SUCH_NAME);
    assert_int_equal(ask(&bench, "app.localhost", QUERY_TYPE_A), REPLY_OK);
    assert_true(address_is_loopback(&bench.answer));
    assert_int_equal(bench.records, 0);
    assert_int_equal(ask(&bench, "notlocalhost", QUERY_TYPE_A), REPLY_NO_SUCH_NAME);
}

TEST(bounds_names_and_refuses_ambiguous_ones)
{
    struct bench bench = {0};
    char name[300];

    (void)snprintf(name, sizeof(name), "%063d.%063d.%063d.%053d.ok.test", 0, 0, 0, 0);
    assert_int_equal(strlen(name), HOST_MAX);
    assert_int_equal(ask(&bench, name, QUERY_TYPE_A), REPLY_OK);
    (void)snprintf(name, sizeof(name), "%063d.%063d.%063d.%054d.ok.test", 0, 0, 0, 0);
    assert_int_equal(ask(&bench, name, QUERY_TYPE_A), REPLY_FORMAT_ERROR);
    (void)snprintf(name, sizeof(name), "%064d.ok.test", 0);
    assert_int_equal(ask(&bench, name, QUERY_TYPE_A), REPLY_FORMAT_ERROR);
    assert_int_equal(ask(&bench, "ok|test", QUERY_TYPE_A), REPLY_FORMAT_ERROR);
    assert_int_equal(bench.records, 3);
    assert_int_equal(bench.last.reason, REASON_MALFORMED);
    names_clear(&bench.answerer.names);
}

TEST(a_reply_is_never_answered)
{
    static const char message[] = "id\x81\0\0\1\0\0\0\0\0\0\2ok\4test\0\0\1\0\1";
    struct bench bench = {.answerer.events = {&bench, judge, note}};
    AUTO_BUFFER struct buffer reply = {0};

    assert_false(
        answer_message(&bench.answerer, (struct slice){message, sizeof(message) - 1}, &reply));
    assert_true(reply.length == 0 && bench.last.reason == REASON_MALFORMED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_keeps_its_address_and_shares_it_with_none),
        cmocka_unit_test(an_address_that_was_never_given_out_stands_for_no_name),
        cmocka_unit_test(one_lookup_makes_one_record),
        cmocka_unit_test(a_lookup_is_remembered_for_two_seconds_among_32),
        cmocka_unit_test(a_reply_is_never_answered),
        cmocka_unit_test(harmless_questions_make_none),
        cmocka_unit_test(bounds_names_and_refuses_ambiguous_ones),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
