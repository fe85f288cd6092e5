#include "tests/unit/unit.h"

#include <string.h>

#include "launcher/approval/escalation_request.h"

static bool parse_words(struct escalation_request *request, const char *reason,
                        const struct list *words)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct fault fault;

    escalation_request_format(reason, words->at, &bytes);
    return escalation_request_parse(request, buffer_slice(&bytes), &fault);
}

static struct escalation_request request_of(const char *line)
{
    AUTO_LIST struct list words = {0};
    struct escalation_request request;

    assert_true(policy_split_words(line, &words));
    assert_true(parse_words(&request, "", &words));
    return request;
}

TEST(a_pregrant_matches_argument_by_argument)
{
    static const struct {
        const char *pattern, *command;
        bool matches;
    } cases[] = {
        {"notify-send *", "notify-send", true},
        {"notify-send *", "notify-send a 'b c'", true},
        {"notify-send *", "notify-send a --action=x", false},
        {"notify-send *", "/tmp/notify-send a", false},
        {"git push origin", "git push origin", true},
        {"git push origin", "git push origin main", false},
        {"git push origin", "git push", false},
        {"git push origin", "git 'push origin'", false},
        {"git * origin", "git push origin", false},
        {"git pu*", "git push", false},
        {"ls -l *", "ls -l /", true},
        {"*", "sh", false},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct escalation_request request = request_of(cases[i].command);
        if (escalation_request_matches(&request, cases[i].pattern) != cases[i].matches)
            fail_msg("\"%s\" against \"%s\"", cases[i].command, cases[i].pattern);
        list_free(&request.words);
    }
}

TEST(only_the_users_and_the_systems_files_pregrant)
{
    struct escalation_request request = request_of("true");

    for (enum layer layer = LAYER_DEFAULT; layer <= LAYER_FLAGS; layer++) {
        struct item item = {"true", {.layer = layer}};
        const struct policy policy = {.approval.pregrants = {&item, 1, 1}};
        assert_int_equal(escalation_request_pregrant(&request, &policy) != NULL,
                         layer == LAYER_SYSTEM || layer == LAYER_USER || layer == LAYER_HERE);
    }
    list_free(&request.words);
}

TEST(words_and_reason_are_bounded)
{
    AUTO_LIST struct list words = {0};
    char reason[202] = {0};
    struct escalation_request request;

    while (words.count < 256)
        list_add(&words, slice_of("w"));
    memset(reason, 'r', 200);
    assert_true(parse_words(&request, reason, &words));
    list_free(&request.words);

    reason[200] = 'r';
    assert_false(parse_words(&request, reason, &words));
    list_add(&words, slice_of("w"));
    assert_false(parse_words(&request, "", &words));
    list_free(&request.words);
}

TEST(each_word_is_shown_with_one_reading)
{
    struct escalation_request request = request_of("echo '' 'a   b' 'x\" \"y' '\\x0a'");
    struct question question;

    assert_true(escalation_request_question(&request, "/bin/echo", "/", &question));
    assert_non_null(
        strstr(question.text, "echo \"\" \"a \\x20\\x20b\" \"x\\\" \\\"y\" \"\\\\x0a\"\n"));
    list_free(&request.words);
}

TEST(only_the_reason_is_shown_beyond_ascii)
{
    struct escalation_request request = request_of("echo \xe2\x80\x9d");
    struct question question;

    (void)slice_copy(slice_of("caf\xc3\xa9"), request.reason, sizeof(request.reason));
    assert_true(escalation_request_question(&request, "/bin/echo", "/", &question));
    assert_non_null(strstr(question.text, "echo \"\\xe2\\x80\\x9d\"\n"));
    assert_non_null(strstr(question.text, "\"caf\xc3\xa9\"\n"));
    list_free(&request.words);
}

TEST(a_question_is_shown_whole_up_to_32_kib)
{
    struct escalation_request request = request_of("echo");
    AUTO_BUFFER struct buffer folder = {0};
    struct question question;

    assert_true(escalation_request_question(&request, "/bin/echo", "/", &question));
    buffer_printf(&folder, "/%0*d", 32767 - (int)strlen(question.text), 0);
    assert_true(escalation_request_question(&request, "/bin/echo", folder.at, &question));
    assert_int_equal(strlen(question.text), 32767);
    buffer_add_byte(&folder, '0');
    assert_false(escalation_request_question(&request, "/bin/echo", folder.at, &question));
    list_free(&request.words);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pregrant_matches_argument_by_argument),
        cmocka_unit_test(only_the_users_and_the_systems_files_pregrant),
        cmocka_unit_test(words_and_reason_are_bounded),
        cmocka_unit_test(each_word_is_shown_with_one_reading),
        cmocka_unit_test(only_the_reason_is_shown_beyond_ascii),
        cmocka_unit_test(a_question_is_shown_whole_up_to_32_kib),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
