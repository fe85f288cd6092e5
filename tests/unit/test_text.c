#include "tests/unit/unit.h"

#include "policy/base/buffer.h"
#include "policy/base/list.h"
#include "policy/base/spelling.h"

TEST(numbers_stop_at_their_bound)
{
    uint64_t value = 0;

    assert_true(slice_number(slice_of("65535"), 65535, &value));
    assert_int_equal(value, 65535);
    assert_false(slice_number(slice_of("65536"), 65535, &value));
    assert_false(slice_number(slice_of("7"), 5, &value));
    assert_false(slice_number(slice_of("18446744073709551616"), UINT64_MAX, &value));
    assert_false(slice_number(slice_of("+1"), 10, &value));
    assert_false(slice_number(slice_of(""), 10, &value));
}

TEST(visible_text_holds_nothing_a_terminal_obeys)
{
    static const char *const cases[][2] = {
        {"caf\xc3\xa9 \xf0\x9f\x94\x91", "caf\xc3\xa9 \xf0\x9f\x94\x91"},
        {"\x1b[2J\r\n", "\\x1b[2J\\x0d\\x0a"},
        {"\xc2\x9b", "\\xc2\\x9b"},
        {"\xe2\x80\x8f", "\\xe2\\x80\\x8f"},
        {"\xe3\x80\x80\xe2\xa0\x80", "\\xe3\\x80\\x80\\xe2\\xa0\\x80"},
        {"\xc1\x81", "\\xc1\\x81"},
        {"\xe2\x82", "\\xe2\\x82"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer shown = {0};
        buffer_add_visible(&shown, slice_of(cases[i][0]));
        assert_string_equal(buffer_text(&shown), cases[i][1]);
    }
}

TEST(shell_words_are_quoted_only_where_needed)
{
    AUTO_BUFFER struct buffer line = {0};

    buffer_add_shell_word(&line, "a.b/c");
    buffer_add_shell_word(&line, "");
    buffer_add_shell_word(&line, "it's $x");
    assert_string_equal(buffer_text(&line), "a.b/c'''it'\\''s $x'");
}

TEST(variables_are_replaced_and_removed)
{
    AUTO_LIST struct list variables = {0};

    list_set_variable(&variables, "AB", "1");
    list_set_variable(&variables, "A", "2");
    list_set_variable(&variables, "A", list_variable(&variables, "A"));
    assert_int_equal(variables.count, 2);
    assert_string_equal(list_variable(&variables, "A"), "2");
    list_set_variable(&variables, "AB", NULL);
    assert_null(list_variable(&variables, "AB"));
    assert_null(variables.at[1]);
}

TEST(the_nearest_spelling_wins)
{
    struct spelling spelling = {.typed = slice_of("Dney")};

    spelling_offer(&spelling, "allow");
    assert_false(spelling_is_close(&spelling));
    spelling_offer(&spelling, "deny");
    assert_string_equal(spelling.nearest, "deny");
    assert_true(spelling_is_close(&spelling));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_stop_at_their_bound),
        cmocka_unit_test(visible_text_holds_nothing_a_terminal_obeys),
        cmocka_unit_test(shell_words_are_quoted_only_where_needed),
        cmocka_unit_test(variables_are_replaced_and_removed),
        cmocka_unit_test(the_nearest_spelling_wins),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
