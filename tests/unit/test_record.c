#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <jansson.h>

#include "logs/format/timestamp.h"
#include "logs/hint.h"

#define START "{\"v\":1,\"time\":\"2026-12-25T11:19:04.123Z\",\"event\":\"refused\""

static struct target target_of(const char *text)
{
    struct target target;

    assert_true(target_parse(&target, slice_of(text), 443));
    return target;
}

TEST(a_record_is_written_as_documented)
{
    const struct target target = target_of("pypi.org");
    AUTO_BUFFER struct buffer line = {0};
    struct record record;

    record_refusal(&record, VIA_CONNECT, &target, &(struct verdict){0}, NULL);
    record.time_ms = 1798197544123;
    (void)slice_copy(slice_of("9f2c41d0"), record.run, sizeof(record.run));
    record_format(&record, &line);
    assert_string_equal(line.at,
                        "{\"v\":1,\"time\":\"2026-12-25T11:19:04.123Z\",\"run\":\"9f2c41d0\","
                        "\"event\":\"refused\",\"host\":\"pypi.org\",\"port\":443,"
                        "\"via\":\"connect\",\"reason\":\"unlisted\","
                        "\"hint\":\"allow = pypi.org\"}\n");
}

TEST(any_bytes_make_one_line_that_another_parser_reads_alike)
{
    unsigned seed = 1;

    for (size_t round = 0; round < 2000; round++) {
        AUTO_BUFFER struct buffer line = {0};
        struct record record;

        record_begin(&record, EVENT_FAILED, VIA_HTTP, NULL);
        for (size_t i = 0; i < 12; i++)
            record.detail[i] = (char)(1 + rand_r(&seed) % 255);
        record_format(&record, &line);
        assert_int_equal(strcspn(line.at, "\n\r\x1b\x7f"), line.length - 1);

        json_t *tree = json_loads(line.at, 0, NULL);
        assert_non_null(tree);
        assert_true(record_parse(&record, buffer_slice(&line)));
        assert_string_equal(record.detail, json_string_value(json_object_get(tree, "detail")));
        json_decref(tree);
    }
}

TEST(what_other_tools_write_is_read)
{
    struct record record;

    assert_true(record_parse(
        &record, slice_of(" { \"host\" : \"a.test\", \"new\": [{\"x\": \"]}\"}], \"port\": null,"
                          "\"command\": \"\\u00e9\\ud83d\\udd11\\/\", \"event\": \"allowed\","
                          "\"time\": \"1970-01-01T01:00:01+01:00\", \"v\": 1 }\r\n")));
    assert_string_equal(record.host, "a.test");
    assert_string_equal(record.command, "\xc3\xa9\xf0\x9f\x94\x91/");
    assert_int_equal(record.time_ms, 1000);
}

TEST(damaged_lines_are_not_records)
{
    static const char whole[] = START ",\"host\":\"a\\u0062.test\",\"port\":443}";
    static const char *const bad[] = {
        START ",\"port\":65536}",
        START ",\"port\":\"443\"}",
        START ",\"count\":-1}",
        START ",\"v\":2}",
        START ",\"reason\":\"why\"}",
        START "}" START "}",
        START ",}",
        START ",\"host\":\"a.test\\u0000.b.test\"}",
        START ",\"host\":\"\\q\"}",
        "{\"v\":1,\"event\":\"refused\"}",
    };
    struct record record;

    assert_true(record_parse(&record, slice_of(whole)));
    for (size_t length = 0; length < strlen(whole); length++)
        assert_false(record_parse(&record, (struct slice){whole, length}));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(record_parse(&record, slice_of(bad[i])));
}

TEST(a_host_is_never_cut_short)
{
    struct record record;

    for (int length = HOST_MAX; length <= HOST_MAX + 1; length++) {
        AUTO_BUFFER struct buffer line = {0};
        buffer_printf(&line, START ",\"host\":\"%0*d\"}", length, 0);
        assert_int_equal(record_parse(&record, buffer_slice(&line)), length == HOST_MAX);
    }
}

TEST(dates_agree_with_the_c_library)
{
    int64_t back = 0;

    for (time_t seconds = 0; seconds < 5000000000; seconds += 86399) {
        AUTO_BUFFER struct buffer text = {0};
        struct tm parts;
        char expected[32];

        assert_true(strftime(expected, sizeof(expected), "%FT%T.007Z", gmtime_r(&seconds, &parts)));
        timestamp_format(seconds * 1000 + 7, &text);
        assert_string_equal(text.at, expected);
        assert_true(timestamp_parse(buffer_slice(&text), &back));
        assert_int_equal(back, seconds * 1000 + 7);
    }
    assert_false(timestamp_parse(slice_of("2026-02-29T00:00:00Z"), &back));
}

TEST(escalated_urls_are_cut_to_their_host)
{
    static const char *const cases[][2] = {
        {"https://ada:pw@a.test:8443/private?q#f", "https://a.test:8443"},
        {"--url=https://a.test?token=1", "--url=https://a.test"},
        {"curl https://a.test/my file", "'curl https://a.test/...'"},
        {"https://ada:12/w@a.test/", "https://"},
        {"https://a.test:8443/@scope/name", "https://a.test:8443"},
        {"a.test/private", "a.test/..."},
        {"--url=a.test?token=1", "--url=a.test/..."},
        {"ada:p=w@a.test/private", "a.test/..."},
        {"curl localhost:3000/private", "'curl localhost:3000/...'"},
        {"a.test/private?next=https://b.test", "a.test/..."},
        {"src/main.c", "src/main.c"},
        {"./conf.d/a", "./conf.d/a"},
        {"/etc/conf.d/a", "/etc/conf.d/a"},
        {"https://ada:p/w@a.test/", "https://"},
    };
    struct record record;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer word = {0};
        buffer_add_text(&word, cases[i][0]);
        record_set_escalated(&record, (char *const[]){word.at, NULL});
        assert_string_equal(record.escalated, cases[i][1]);
    }
}

TEST(a_long_escalated_command_is_marked_as_cut)
{
    struct record record;

    for (int over = 0; over <= 1; over++) {
        AUTO_BUFFER struct buffer word = {0};
        buffer_printf(&word, "%0*d", 1023 + over, 0);
        record_set_escalated(&record, (char *const[]){word.at, NULL});
        assert_int_equal(slice_ends(slice_of(record.escalated), " ..."), over);
    }
}

static const struct places places = {.user_file_shown = "~/u.ini", .config_option = ""};

TEST(each_reason_has_its_own_fix)
{
    static const struct {
        const char *target;
        struct verdict verdict;
        const char *hint, *says;
    } cases[] = {
        {"a.test:80", {0}, "allow = a.test", "outside the sandbox: postern allow a.test"},
        {"a.test:22", {.reason = REASON_PORT}, "allow = a.test:22", "sockets = $SSH_AUTH_SOCK"},
        {"localhost:80", {0}, "allow = localhost:80", "postern allow localhost:80"},
        {"[2001:db8::7]:25", {0}, "allow = [2001:db8::7]:25", "allow '[2001:db8::7]:25'"},
        {"a.test", {.file = "/s.ini", .line = 2, .locked = true}, "", "cannot change that"},
        {"a.test",
         {.reason = REASON_DENIED, .rule = ".test", .file = "/u.ini", .line = 3},
         "",
         "remove the rule at /u.ini:3"},
        {"a.test", {.reason = REASON_DENIED, .rule = "a.test", .file = "--deny"}, "", "drop the"},
        {"a.test",
         {.reason = REASON_ADDRESS, .address_class = ADDRESS_PRIVATE},
         "allow_private = a.test",
         "a private address"},
        {"a.test", {.reason = REASON_ADDRESS, .address_class = ADDRESS_METADATA}, "", "metadata"},
        {"a.test", {.reason = REASON_REQUEST, .file = "/u.ini", .line = 9}, "", "[inspect a.test]"},
        {"a.test",
         {.reason = REASON_DENIED, .rule = "tier = none", .file = "--tier"},
         "",
         "by \"tier = none\""},
    };
    struct record record;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct target target = target_of(cases[i].target);
        AUTO_BUFFER struct buffer local = {0};
        AUTO_BUFFER struct buffer remote = {0};

        record_refusal(&record, VIA_CONNECT, &target, &cases[i].verdict, NULL);
        hint_explain(&record, &places, &local);
        hint_explain(&record, NULL, &remote);
        assert_string_equal(record.hint, cases[i].hint);
        assert_non_null(strstr(local.at, cases[i].says));
        assert_int_equal(strstr(local.at, "Add \"allow") != NULL, cases[i].hint[0] != '\0');
        assert_null(strchr(remote.at, '/'));
    }
}

TEST(no_hint_opens_this_machine_to_whoever_runs_a_zone)
{
    static const enum address_class classes[] = {ADDRESS_LOOPBACK,  ADDRESS_LINK_LOCAL,
                                                 ADDRESS_MULTICAST, ADDRESS_METADATA,
                                                 ADDRESS_RESERVED,  ADDRESS_OWN};
    const struct target name = target_of("a.test");
    const struct target literal = target_of("127.0.0.1:80");
    struct record record;

    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        const struct verdict verdict = {.reason = REASON_ADDRESS, .address_class = classes[i]};
        record_refusal(&record, VIA_CONNECT, &name, &verdict, &literal.address);
        assert_string_equal(record.hint, "");
        record_refusal(&record, VIA_CONNECT, &literal, &verdict, NULL);
        assert_string_equal(record.hint,
                            classes[i] == ADDRESS_LOOPBACK ? "allow = 127.0.0.1:80" : "");
    }
}

TEST(a_request_that_broke_no_rule_gets_no_fix)
{
    const struct record record = {.reason = REASON_REQUEST, .host = "a.test", .detail = "why"};
    AUTO_BUFFER struct buffer text = {0};

    hint_explain(&record, &places, &text);
    assert_string_equal(text.at, "refused a.test (why)");
}

TEST(a_path_that_no_rule_can_pass_gets_no_fix)
{
    const struct target target = target_of("a.test");
    const struct verdict verdict = {.reason = REASON_REQUEST, .file = "/u", .unclear_path = true};
    AUTO_BUFFER struct buffer text = {0};
    struct record record;

    record_refusal(&record, VIA_HTTP, &target, &verdict, NULL);
    hint_explain(&record, &places, &text);
    hint_brief(&record, &text);
    assert_true(strstr(text.at, "[inspect a.test]") && strstr(text.at, "dot segment"));
    assert_null(strstr(text.at, "change"));
}

TEST(an_explanation_cannot_start_a_header)
{
    const struct target target = target_of("a.test");
    AUTO_BUFFER struct buffer text = {0};
    struct record record;

    record_refusal(&record, VIA_CONNECT, &target, &(struct verdict){0}, NULL);
    hint_explain(&record,
                 &(struct places){.user_file_shown = "~/\xc3\xa9\r\nX: y", .config_option = ""},
                 &text);
    assert_non_null(strstr(text.at, "~/\\xc3\\xa9\\x0d\\x0aX: y"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_is_written_as_documented),
        cmocka_unit_test(any_bytes_make_one_line_that_another_parser_reads_alike),
        cmocka_unit_test(what_other_tools_write_is_read),
        cmocka_unit_test(damaged_lines_are_not_records),
        cmocka_unit_test(a_host_is_never_cut_short),
        cmocka_unit_test(dates_agree_with_the_c_library),
        cmocka_unit_test(escalated_urls_are_cut_to_their_host),
        cmocka_unit_test(a_long_escalated_command_is_marked_as_cut),
        cmocka_unit_test(each_reason_has_its_own_fix),
        cmocka_unit_test(no_hint_opens_this_machine_to_whoever_runs_a_zone),
        cmocka_unit_test(a_request_that_broke_no_rule_gets_no_fix),
        cmocka_unit_test(a_path_that_no_rule_can_pass_gets_no_fix),
        cmocka_unit_test(an_explanation_cannot_start_a_header),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
