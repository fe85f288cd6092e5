/* Windows command lines: quoting for programs and for batch files. */
#include "tests/unit/unit.h"

#include <stdlib.h>

#include "policy/base/list.h"
#include "policy/base/windows/quoting.h"

static struct list words_of(const char *first, const char *second)
{
    struct list words = {0};

    list_add(&words, slice_of(first));
    list_add(&words, slice_of(second));
    return words;
}

TEST(quotes_each_kind_of_argument)
{
    static const char *const cases[][2] = {
        {"plain", "p plain"},           {"", "p \"\""},
        {"a b", "p \"a b\""},           {"a\tb", "p \"a\tb\""},
        {"C:\\dir\\", "p C:\\dir\\"},   {"C:\\my dir\\", "p \"C:\\my dir\\\\\""},
        {"a\"b", "p \"a\\\"b\""},       {"a\\\"b", "p \"a\\\\\\\"b\""},
        {"a\\\\b c", "p \"a\\\\b c\""}, {"%PATH%&", "p %PATH%&"},
    };
    struct fault fault;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_LIST struct list words = words_of("p", cases[i][0]);
        AUTO_BUFFER struct buffer line = {0};
        assert_true(quoting_for_program(words.at, &line, &fault));
        assert_string_equal(line.at, cases[i][1]);
    }
}

TEST(the_program_name_has_no_escapes)
{
    AUTO_LIST struct list spaced = words_of("C:\\my dir\\", "x"), quoted = words_of("a\"b", "x");
    AUTO_BUFFER struct buffer line = {0};
    struct fault fault;

    assert_true(quoting_for_program(spaced.at, &line, &fault));
    assert_string_equal(line.at, "\"C:\\my dir\\\" x");
    assert_false(quoting_for_program(quoted.at, &line, &fault));
}

static bool accepts(const char *character, size_t count, bool as_batch)
{
    AUTO_BUFFER struct buffer word = {0}, line = {0};
    struct fault fault;

    while (count-- > 0)
        buffer_add_text(&word, character);
    AUTO_LIST struct list words = words_of("p", word.at);
    return as_batch ? quoting_for_batch("p", words.at + 1, &line, &fault)
                    : quoting_for_program(words.at, &line, &fault);
}

TEST(the_length_is_counted_in_utf16_units)
{
    const size_t room = QUOTING_LINE_MAX - strlen("p ");
    const size_t batch_room =
        QUOTING_BATCH_LINE_MAX - strlen("cmd.exe /d /e:on /v:off /s /c \"\"p\" \"");

    assert_true(accepts("a", room, false));
    assert_false(accepts("a", room + 1, false));
    assert_true(accepts("\xe2\x82\xac", room, false));
    assert_true(accepts("\xf0\x9f\x94\x91", room / 2, false));
    assert_false(accepts("\xf0\x9f\x94\x91", room / 2 + 1, false));
    assert_true(accepts("a", batch_room, true));
    assert_false(accepts("a", batch_room + 1, true));
}

TEST(knows_a_batch_file_however_it_is_spelled)
{
    static const char *const batch[] = {"a.bat",    "C:/x/A.CMD",   "a.bat.",
                                        "a.cmd . ", "a.bat::$DATA", ".bat"};
    static const char *const other[] = {"a.exe", "bat", "a.bat.exe", "C:/a.bat/b", "a.batch", ""};

    for (size_t i = 0; i < COUNT_OF(batch); i++)
        assert_true(quoting_is_batch(batch[i]));
    for (size_t i = 0; i < COUNT_OF(other); i++)
        assert_false(quoting_is_batch(other[i]));
}

TEST(quotes_what_cmd_would_obey)
{
    AUTO_LIST struct list words = words_of("a&b", "--x");
    AUTO_BUFFER struct buffer line = {0};
    struct fault fault;

    list_add(&words, slice_of(""));
    list_add(&words, slice_of("k=v"));
    assert_true(quoting_for_batch("C:\\a b\\s.cmd", words.at, &line, &fault));
    assert_string_equal(line.at, "cmd.exe /d /e:on /v:off /s /c "
                                 "\"\"C:\\a b\\s.cmd\" \"a&b\" --x \"\" \"k=v\"\"");
}

TEST(refuses_what_no_quoting_keeps_from_cmd)
{
    static const char *const unsafe[] = {"\"&x", "%PATH%", "!x!", "a\nb", "a\rb", "a b\\", "\x1a"};
    struct fault fault;

    for (size_t i = 0; i < COUNT_OF(unsafe); i++) {
        AUTO_LIST struct list words = words_of("fine", unsafe[i]);
        AUTO_BUFFER struct buffer line = {0};
        assert_false(quoting_for_batch("s.bat", words.at, &line, &fault));
        assert_non_null(strstr(fault.text, "argument 2"));
        assert_false(quoting_for_batch(unsafe[i], words.at + 2, &line, &fault));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quotes_each_kind_of_argument),
        cmocka_unit_test(the_program_name_has_no_escapes),
        cmocka_unit_test(the_length_is_counted_in_utf16_units),
        cmocka_unit_test(knows_a_batch_file_however_it_is_spelled),
        cmocka_unit_test(quotes_what_cmd_would_obey),
        cmocka_unit_test(refuses_what_no_quoting_keeps_from_cmd),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
