#include "tests/unit/unit.h"

#include <fcntl.h>
#include <unistd.h>

#include "proxy/control/outbox.h"

static bool passes(struct control message, size_t fd_count, enum control_sender sender)
{
    AUTO_BUFFER struct buffer packet = {0};
    struct control read;

    control_encode(&message, &packet);
    if (!control_decode(&read, buffer_slice(&packet), fd_count, sender))
        return false;
    assert_int_equal(read.kind, message.kind);
    assert_int_equal(read.number, message.number);
    assert_int_equal(read.body.length, message.body.length);
    return true;
}

TEST(the_proxy_can_give_no_order_and_pass_no_descriptor)
{
    for (int kind = 0; kind <= CONTROL_KINDS; kind++) {
        const struct control message = {.kind = (enum control_kind)kind, .number = 7};
        assert_int_equal(passes(message, 0, FROM_PROXY),
                         kind >= CONTROL_DONE && kind < CONTROL_KINDS);
        assert_false(passes(message, 1, FROM_PROXY));
    }
    assert_true(passes((struct control){.kind = CONTROL_JOIN}, 2, FROM_SUPERVISOR));
    assert_false(passes((struct control){.kind = CONTROL_JOIN}, 1, FROM_SUPERVISOR));
}

TEST(a_body_stops_at_the_limit_of_its_kind)
{
    static const char text[FAULT_MAX + 1];

    assert_true(passes((struct control){CONTROL_NOTICE, 0, {text, FAULT_MAX}}, 0, FROM_PROXY));
    assert_false(passes((struct control){CONTROL_NOTICE, 0, {text, FAULT_MAX + 1}}, 0, FROM_PROXY));
}

TEST(the_proxy_cannot_write_an_escalation_or_speak_for_another_run)
{
    AUTO_BUFFER struct buffer line = {0};
    struct record record;

    record_begin(&record, EVENT_ESCALATION, VIA_NONE, NULL);
    record_format(&record, &line);
    assert_true(record_parse(&record, buffer_slice(&line)));
    assert_false(control_read_record(buffer_slice(&line), &record));

    record_begin(&record, EVENT_FILE, VIA_NONE, NULL);
    buffer_truncate(&line, 0);
    record_format(&record, &line);
    assert_false(control_read_record(buffer_slice(&line), &record));

    record_begin(&record, EVENT_ALLOWED, VIA_HTTP, NULL);
    (void)slice_copy(slice_of("0123abcd"), record.run, sizeof(record.run));
    (void)slice_copy(slice_of("/elsewhere"), record.workspace, sizeof(record.workspace));
    buffer_truncate(&line, 0);
    record_format(&record, &line);
    assert_true(control_read_record(buffer_slice(&line), &record));
    assert_string_equal(record.run, "");
    assert_string_equal(record.workspace, "");
}

TEST(a_question_holds_nothing_that_a_terminal_obeys)
{
    struct target target;
    char program[RECORD_NAME_SIZE], client[RECORD_NAME_SIZE];

    assert_true(control_read_question(slice_of("a.test:443 curl ci"), &target, program, client));
    assert_string_equal(target.host, "a.test");
    assert_string_equal(client, "ci");
    assert_string_equal(program, "curl");
    assert_false(control_read_question(slice_of("a.test:443 \x1b[2J "), &target, program, client));
    assert_false(control_read_question(slice_of("a\x1b.test:443  "), &target, program, client));
    assert_false(control_read_question(slice_of("a.test  "), &target, program, client));
}

#define PEM "-----BEGIN CERTIFICATE-----\nAb+/\nCd==\n-----END CERTIFICATE-----\n"

TEST(the_authority_is_one_certificate)
{
    assert_true(control_is_certificate(slice_of(PEM)));
    assert_false(control_is_certificate(slice_of(PEM PEM)));
    assert_false(control_is_certificate(slice_of(PEM "more")));
}

TEST(a_full_outbox_drops_records_but_no_answer)
{
    static const char text[4000];
    struct event_base *base = event_base_new();
    size_t count = 0;
    int ends[2];

    assert_true(message_pair(ends, O_NONBLOCK));

    struct outbox *outbox = outbox_new(base, ends[0]);
    while (count < OUTBOX_MAX / 1000 &&
           outbox_send(outbox, CONTROL_RECORD, 0, (struct slice){text, sizeof(text)}))
        count++;
    assert_in_range(count * sizeof(text), OUTBOX_MAX / 10 * 9, OUTBOX_MAX / 10 * 11);
    assert_true(outbox_send(outbox, CONTROL_DONE, 0, slice_of("")));
    outbox_free(outbox);
    event_base_free(base);
    assert_int_equal(close(ends[0]) | close(ends[1]), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_proxy_can_give_no_order_and_pass_no_descriptor),
        cmocka_unit_test(a_body_stops_at_the_limit_of_its_kind),
        cmocka_unit_test(the_proxy_cannot_write_an_escalation_or_speak_for_another_run),
        cmocka_unit_test(a_question_holds_nothing_that_a_terminal_obeys),
        cmocka_unit_test(the_authority_is_one_certificate),
        cmocka_unit_test(a_full_outbox_drops_records_but_no_answer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
