/* Folding and grouping: the two ways in which many records become few. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

#include "logs/fold.h"
#include "logs/format/hash.h"
#include "logs/report/suggest.h"
#include "policy/net/table.h"

#define EPOCH_MS 1000000000000

/* As the manual gives them. */
enum {
    WINDOW_MS = 60000,
    BUDGET = 10000,
    HOSTS_MAX = 20000,
    BYTES_MAX = 24 << 20,
    CAUSES_MAX = 16,
};

struct seen {
    uint64_t records, events, bytes, nameless;
};

static void note(void *context, const struct record *record)
{
    struct seen *seen = context;

    seen->records++;
    seen->events += record_count(record);
    seen->bytes += record->bytes_sent;
    seen->nameless += record->host[0] == '\0';
}

static struct record refusal(unsigned host, int64_t after_ms)
{
    struct record record = {.time_ms = EPOCH_MS + after_ms, .port = 443, .bytes_sent = 3};

    (void)snprintf(record.host, sizeof(record.host), "h%u.test", host);
    return record;
}

static bool add(struct fold *fold, unsigned host, int64_t after_ms)
{
    const struct record record = refusal(host, after_ms);

    return fold_add(fold, &record);
}

TEST(a_flood_of_repeats_is_counted_in_few_records)
{
    struct seen seen = {0};
    struct fold *fold = fold_new(note, &seen);

    for (int64_t ms = 0; ms < 5LL * MINUTE_MS; ms += 10) {
        assert_int_equal(add(fold, 1, ms), ms == 0);
        if (ms % FOLD_TICK_MS == 0)
            (void)fold_tick(fold, EPOCH_MS + ms);
    }
    assert_false(fold_tick(fold, EPOCH_MS + 6LL * MINUTE_MS));
    assert_int_equal(seen.events, 30000);
    assert_int_equal(seen.bytes, 90000);
    assert_in_range(seen.records, 6, 15);
    fold_free(fold);
}

TEST(an_event_is_new_again_after_a_quiet_window)
{
    struct seen seen = {0};
    struct fold *fold = fold_new(note, &seen);

    assert_true(add(fold, 1, 0));
    assert_false(add(fold, 1, WINDOW_MS - 1));
    assert_true(add(fold, 1, 2 * WINDOW_MS - 1));
    assert_int_equal(seen.events, 3);
    fold_free(fold);
}

TEST(past_the_budget_only_counts_are_written)
{
    struct seen seen = {0};
    struct fold *fold = fold_new(note, &seen);
    struct record other = refusal(0, 0);

    for (unsigned host = 0; host < 3 * BUDGET; host++)
        assert_int_equal(add(fold, host, 0), host < BUDGET);
    assert_true(fold_tick(fold, EPOCH_MS + WINDOW_MS - 1));
    assert_false(fold_tick(fold, EPOCH_MS + WINDOW_MS));
    assert_int_equal(seen.records, BUDGET + 1);
    assert_int_equal(seen.nameless, 1);
    assert_int_equal(seen.events, 3 * BUDGET);

    other.event = EVENT_ALLOWED;
    for (other.port = 0; other.port <= BUDGET; other.port++)
        assert_int_equal(fold_add(fold, &other), other.port < BUDGET);
    other.event = EVENT_REFUSED;
    other.client[0] = 'c';
    assert_true(fold_add(fold, &other));
    assert_false(add(fold, 1, HOUR_MS - 1));
    assert_true(add(fold, 2, HOUR_MS));
    fold_free(fold);
}

static size_t set_of(unsigned host)
{
    const struct record record = refusal(host, 0);
    AUTO_BUFFER struct buffer key = {0};

    record_pack(&record, &key);
    return hash_bytes(buffer_slice(&key), 0) % 256;
}

TEST(four_events_are_folded_in_each_of_256_sets)
{
    struct seen seen = {0};
    struct fold *fold = fold_new(note, &seen);
    unsigned held[1024];
    unsigned filled[256] = {0};
    unsigned host = 0;

    for (size_t count = 0; count < COUNT_OF(held); host++)
        if (filled[set_of(host)]++ < 4)
            held[count++] = host;
    for (size_t i = 0; i < 2 * COUNT_OF(held); i++)
        assert_int_equal(add(fold, held[i % COUNT_OF(held)], (int64_t)i), i < COUNT_OF(held));

    while (set_of(host) != set_of(held[0]))
        host++;
    assert_true(add(fold, host, 3000));
    assert_int_equal(seen.records, 1024 + 2); /* the count of the one that made room, too */
    assert_false(add(fold, held[1], 3000));
    assert_true(add(fold, held[0], 3000));
    fold_free(fold);
}

TEST(no_count_is_lost_when_entries_are_pushed_out)
{
    struct seen seen = {0};
    struct fold *fold = fold_new(note, &seen);

    for (unsigned i = 0; i < 40000; i++)
        (void)add(fold, i / 2 % 3000, i);
    fold_flush(fold);
    assert_int_equal(seen.events, 40000);
    fold_free(fold);
}

static bool has_host(const struct summary *summary, const char *name)
{
    for (size_t i = 0; i < summary->host_count; i++)
        if (strcmp(summary->hosts[i]->name, name) == 0)
            return true;
    return false;
}

TEST(a_full_summary_keeps_the_frequent_the_first_and_the_recent)
{
    AUTO_SUMMARY struct summary *summary = summary_new();
    uint64_t shown = 0;

    for (unsigned host = 0; host < 3 * HOSTS_MAX; host++) {
        struct record record = refusal(host, host);
        record.count = host == 9000 ? 5 : 1;
        assert_true(summary_add(summary, &record));
        assert_int_equal(summary->unshown > 0, host >= HOSTS_MAX);
    }
    assert_true(has_host(summary, "h0.test") && has_host(summary, "h9000.test") &&
                has_host(summary, "h59999.test"));
    for (size_t i = 0; i < summary->host_count; i++)
        shown += summary->hosts[i]->count;
    assert_int_equal(shown + summary->unshown, 3 * HOSTS_MAX + 4);
}

TEST(large_records_do_not_grow_a_summary_past_its_bytes)
{
    AUTO_SUMMARY struct summary *summary = summary_new();

    for (unsigned host = 0; host < HOSTS_MAX / 2; host++) {
        struct record record = refusal(host, host);
        memset(record.workspace, 'w', sizeof(record.workspace) - 1);
        const size_t before = summary->bytes;
        (void)summary_add(summary, &record);
        assert_int_equal(summary->bytes<before, before> BYTES_MAX);
        assert_true(summary->bytes > summary->host_count * sizeof(record.workspace));
    }
    assert_true(summary->unshown > 0);
}

TEST(a_denial_is_remembered_when_its_cause_makes_room)
{
    AUTO_SUMMARY struct summary *summary = summary_new();

    for (unsigned port = 0; port <= CAUSES_MAX; port++) {
        struct record record = refusal(1, port);
        record.port = (uint16_t)port;
        record.reason = port == 0 ? REASON_DENIED : REASON_UNLISTED;
        assert_int_equal(summary_add(summary, &record), port == 0);
        assert_int_equal(summary->hosts[0]->was_blocked, port == CAUSES_MAX);
    }
    assert_int_equal(summary->hosts[0]->cause_count, CAUSES_MAX);
}

TEST(the_timeline_stretches_for_an_older_record)
{
    AUTO_SUMMARY struct summary *summary = summary_new();
    struct record record = refusal(1, 0);

    record.time_ms = summary->now_ms - 50LL * SECOND_MS;
    (void)summary_add(summary, &record);
    record.time_ms = summary->now_ms - DAY_MS;
    (void)summary_add(summary, &record);
    assert_int_equal(summary->hosts[0]->slots[0], 1);
    assert_int_equal(summary->hosts[0]->slots[DAY_MS / summary->slot_ms], 1);
    assert_int_equal(summary->slots[0][EVENT_REFUSED], 1);
}

TEST(suggestions_cover_1024_clients)
{
    AUTO_SUMMARY struct summary *summary = summary_new();
    struct rules *rules = table_new();

    for (unsigned client = 1; client <= 1025; client++) {
        AUTO_BUFFER struct buffer ini = {0};
        struct record record = refusal(client / CAUSES_MAX, 0);
        size_t sections = 0;

        (void)snprintf(record.client, sizeof(record.client), "c%u", client);
        (void)summary_add(summary, &record);
        if (client < 1024)
            continue;
        summary_judge(summary, rules);
        suggest_ini(summary, &ini);
        for (const char *at = ini.at; (at = strstr(at, "[client ")) != NULL; at++)
            sections++;
        assert_int_equal(sections, 1024);
        assert_int_equal(strstr(ini.at, "more clients") != NULL, client > 1024);
    }
    rules_free(rules);
}

TEST(a_run_ends_by_naming_five_hosts)
{
    const struct policy policy = {.log.file = "-"};
    AUTO_SUMMARY struct summary *summary = summary_new();

    for (unsigned host = 1; host <= 6; host++) {
        AUTO_BUFFER struct buffer text = {0};
        const struct record record = refusal(host, host);

        (void)summary_add(summary, &record);
        summary_sort(summary);
        suggest_brief(summary, &policy, "run", &text);
        if (host >= 5)
            assert_true(slice_ends(buffer_slice(&text),
                                   host == 5 ? ", h5.test\n" : ", h5.test and 1 more\n"));
    }
}

TEST(encoded_names_are_told_from_ordinary_ones)
{
    static const char *const ordinary[] = {
        "release-assets.githubusercontent.com",
        "generativelanguage.googleapis.com",
        "d111111abcdef8.cloudfront.net",
        "ec2-203-0-113-7.eu-west-1.compute.amazonaws.com",
        "xn--bcher-kva.example",
        "2001:db8::7",
    };
    static const char *const encoded[] = {
        "4157535f5345435245545f4b4559.x.test",
        "mfzwizltoq2dambrgiztinjw.x.test",
        "c2vjcmv0lwtles1obh9k3j4x.x.test",
        "ghp-16c7e42f292c6912e7710c838347ae178b4a.x.test",
    };

    for (size_t i = 0; i < COUNT_OF(ordinary); i++)
        assert_false(suggest_looks_encoded(ordinary[i]));
    for (size_t i = 0; i < COUNT_OF(encoded); i++)
        assert_true(suggest_looks_encoded(encoded[i]));
}

TEST(repeats_of_opened_take_half_of_its_own_budget_and_count_for_nothing)
{
    struct seen seen = {0};
    struct fold *fold = fold_new(note, &seen);
    struct record record = refusal(0, 0);

    record.event = EVENT_OPENED;
    for (unsigned i = 0; i < BUDGET; i++)
        assert_int_equal(fold_add(fold, &record), i < BUDGET / 2);
    for (unsigned i = 1; i <= BUDGET; i++) {
        record = refusal(i, 0);
        record.event = EVENT_OPENED;
        assert_int_equal(fold_add(fold, &record), i <= BUDGET / 2);
    }
    record.event = EVENT_ALLOWED;
    assert_true(fold_add(fold, &record) && add(fold, 0, 0));
    fold_flush(fold);
    assert_int_equal(seen.records, BUDGET + 2);
    assert_int_equal(seen.events, 2);
    fold_free(fold);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repeats_of_opened_take_half_of_its_own_budget_and_count_for_nothing),
        cmocka_unit_test(a_flood_of_repeats_is_counted_in_few_records),
        cmocka_unit_test(an_event_is_new_again_after_a_quiet_window),
        cmocka_unit_test(past_the_budget_only_counts_are_written),
        cmocka_unit_test(four_events_are_folded_in_each_of_256_sets),
        cmocka_unit_test(suggestions_cover_1024_clients),
        cmocka_unit_test(a_run_ends_by_naming_five_hosts),
        cmocka_unit_test(no_count_is_lost_when_entries_are_pushed_out),
        cmocka_unit_test(a_full_summary_keeps_the_frequent_the_first_and_the_recent),
        cmocka_unit_test(large_records_do_not_grow_a_summary_past_its_bytes),
        cmocka_unit_test(a_denial_is_remembered_when_its_cause_makes_room),
        cmocka_unit_test(the_timeline_stretches_for_an_older_record),
        cmocka_unit_test(encoded_names_are_told_from_ordinary_ones),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
