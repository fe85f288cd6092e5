#include "tests/unit/unit.h"

#include <string.h>

#include "launcher/approval/plea.h"

static bool parse_words(struct plea *plea, const char *reason, const struct list *words)
{
    AUTO_BUFFER struct buffer request = {0};
    struct fault fault;

    plea_format(reason, words->at, &request);
    return plea_parse(plea, buffer_slice(&request), &fault);
}

static struct plea plea_of(const char *line)
{
    AUTO_LIST struct list words = {0};
    struct plea plea;

    assert_true(policy_split_words(line, &words));
    assert_true(parse_words(&plea, "", &words));
    return plea;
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
        struct plea plea = plea_of(cases[i].command);
        if (plea_matches(&plea, cases[i].pattern) != cases[i].matches)
            fail_msg("\"%s\" against \"%s\"", cases[i].command, cases[i].pattern);
        list_free(&plea.words);
    }
}

TEST(only_the_users_and_the_systems_files_pregrant)
{
    struct plea plea = plea_of("true");

    for (enum layer layer = LAYER_DEFAULT; layer <= LAYER_FLAGS; layer++) {
        struct item item = {"true", {.layer = layer}};
        const struct policy policy = {.approval.pregrants = {&item, 1, 1}};
        assert_int_equal(plea_pregrant(&plea, &policy) != NULL,
                         layer == LAYER_SYSTEM || layer == LAYER_USER || layer == LAYER_HERE);
    }
    list_free(&plea.words);
}

TEST(words_and_reason_are_bounded)
{
    AUTO_LIST struct list words = {0};
    char reason[202] = {0};
    struct plea plea;

    while (words.count < 256)
        list_add(&words, slice_of("w"));
    memset(reason, 'r', 200);
    assert_true(parse_words(&plea, reason, &words));
    list_free(&plea.words);

    reason[200] = 'r';
    assert_false(parse_words(&plea, reason, &words));
    list_add(&words, slice_of("w"));
    assert_false(parse_words(&plea, "", &words));
    list_free(&plea.words);
}

TEST(each_word_is_shown_with_one_reading)
{
    struct plea plea = plea_of("echo '' 'a   b' 'x\" \"y' '\\x0a'");
    struct question question;

    assert_true(plea_question(&plea, "/bin/echo", "/", &question));
    assert_non_null(
        strstr(question.text, "echo \"\" \"a \\x20\\x20b\" \"x\\\" \\\"y\" \"\\\\x0a\"\n"));
    list_free(&plea.words);
}

TEST(only_the_reason_is_shown_beyond_ascii)
{
    struct plea plea = plea_of("echo \xe2\x80\x9d");
    struct question question;

    (void)slice_copy(slice_of("caf\xc3\xa9"), plea.reason, sizeof(plea.reason));
    assert_true(plea_question(&plea, "/bin/echo", "/", &question));
    assert_non_null(strstr(question.text, "echo \"\\xe2\\x80\\x9d\"\n"));
    assert_non_null(strstr(question.text, "\"caf\xc3\xa9\"\n"));
    list_free(&plea.words);
}

TEST(a_question_is_shown_whole_up_to_32_kib)
{
    struct plea plea = plea_of("echo");
    AUTO_BUFFER struct buffer folder = {0};
    struct question question;

    assert_true(plea_question(&plea, "/bin/echo", "/", &question));
    buffer_printf(&folder, "/%0*d", 32767 - (int)strlen(question.text), 0);
    assert_true(plea_question(&plea, "/bin/echo", folder.at, &question));
    assert_int_equal(strlen(question.text), 32767);
    buffer_add_byte(&folder, '0');
    assert_false(plea_question(&plea, "/bin/echo", folder.at, &question));
    list_free(&plea.words);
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
