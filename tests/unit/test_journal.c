#include "tests/unit/unit.h"

#include "launcher/supervisor/journal.h"

enum {
    MIB = 1024 * 1024
};

TEST(the_older_half_of_the_log_inside_goes_at_4_mib)
{
    struct policy policy = {.log.file = "/dev/null"};
    const struct supervisor supervisor = {.command = "sh", .quiet = true, .launched = &policy};
    struct fault fault;
    struct journal *journal = journal_open(&supervisor, &fault);
    struct record record;

    assert_non_null(journal);
    record_begin(&record, EVENT_ALLOWED, VIA_NONE, NULL);
    journal_add(journal, &record);

    const size_t line = journal_lines(journal).length;
    for (size_t count = 2; count * line <= (size_t)4 * MIB; count++) {
        journal_add(journal, &record);
        assert_int_equal(journal_lines(journal).length, count * line);
    }
    journal_add(journal, &record);
    assert_in_range(journal_lines(journal).length, (size_t)2 * MIB - line, (size_t)2 * MIB + line);
    assert_int_equal(journal_lines(journal).length % line, 0);
    journal_close(journal);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_older_half_of_the_log_inside_goes_at_4_mib),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
