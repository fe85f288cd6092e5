#include <string.h>

#include "policy/base/buffer.h"
#include "proxy/tls/hello.h"
#include "tests/unit/unit.h"

#define BYTES(literal) ((struct slice){literal, sizeof(literal) - 1})
#define GREASE "\x0a\x0a\0\1\0"
#define NAME_A "\0\0\0\x0b\0\x09\0\0\6A.test"

static void add_number(struct buffer *out, size_t number, size_t width)
{
    while (width-- > 0)
        buffer_add_byte(out, (char)(number >> (8 * width)));
}

/* A hello with `padding` bytes of padding and then these extensions, in records of `cut` bytes. */
static struct buffer make_hello(struct slice extensions, size_t padding, size_t cut)
{
    static const char start[] = "\3\3rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr\0\0\2\x13\1\1\0";
    AUTO_BUFFER struct buffer message = {0};
    struct buffer wire = {0};

    add_number(&message, 1, 1);
    add_number(&message, sizeof(start) - 1 + 6 + padding + extensions.length, 3);
    buffer_add(&message, BYTES(start));
    add_number(&message, 4 + padding + extensions.length, 2);
    add_number(&message, 21, 2);
    add_number(&message, padding, 2);
    for (size_t i = 0; i < padding; i++)
        buffer_add_byte(&message, 0);
    buffer_add(&message, extensions);
    for (size_t at = 0; at < message.length; at += cut) {
        const size_t size = message.length - at < cut ? message.length - at : cut;
        buffer_add(&wire, BYTES("\x16\3\1"));
        add_number(&wire, size, 2);
        buffer_add(&wire, (struct slice){message.at + at, size});
    }
    return wire;
}

static enum hello judge(struct slice extensions, size_t padding, size_t cut)
{
    AUTO_BUFFER struct buffer wire = make_hello(extensions, padding, cut);
    struct target name;

    return hello_parse(buffer_slice(&wire), 443, &name);
}

TEST(reads_the_name_however_the_hello_is_cut)
{
    for (size_t cut = 1; cut < 90; cut++) {
        AUTO_BUFFER struct buffer wire = make_hello(BYTES(GREASE NAME_A), 3, cut);
        struct target name;

        for (size_t length = 0; length < wire.length; length++)
            assert_int_equal(hello_parse((struct slice){wire.at, length}, 443, &name),
                             HELLO_INCOMPLETE);
        buffer_add(&wire, BYTES("\x17\3\3\0\1early data"));
        assert_int_equal(hello_parse(buffer_slice(&wire), 8443, &name), HELLO_NAMED);
        assert_string_equal(name.host, "a.test");
        assert_int_equal(name.port, 8443);
    }
}

TEST(passes_a_hello_with_no_name)
{
    assert_int_equal(judge(BYTES(GREASE), 0, 999), HELLO_NAMELESS);
}

TEST(refuses_names_that_a_server_could_read_otherwise)
{
    assert_int_equal(judge(BYTES(NAME_A NAME_A), 0, 999), HELLO_MALFORMED);
    assert_int_equal(judge(BYTES("\0\0\0\x0a\0\x08\0\0\1a\0\0\1b"), 0, 999), HELLO_MALFORMED);
    assert_int_equal(judge(BYTES("\0\0\0\x0b\0\x09\0\0\6a\0test"), 0, 999), HELLO_MALFORMED);
    assert_int_equal(judge(BYTES("\0\0\0\x0c\0\x09\0\0\6a.test"), 0, 999), HELLO_MALFORMED);
}

TEST(bounds_the_message_and_the_wire)
{
    const size_t fills_64k = 65536 - 47 - (sizeof(NAME_A) - 1);
    const size_t fills_wire = 81920 / 10 * 5 - 51 - (sizeof(NAME_A) - 1);

    assert_int_equal(judge(BYTES(NAME_A), fills_64k, 16384), HELLO_NAMED);
    assert_int_equal(judge(BYTES(NAME_A), fills_64k + 1, 16384), HELLO_MALFORMED);
    assert_int_equal(judge(BYTES(NAME_A), fills_64k, 16385), HELLO_MALFORMED);
    assert_int_equal(judge(BYTES(NAME_A), fills_wire, 5), HELLO_NAMED);
    assert_int_equal(judge(BYTES(NAME_A), fills_wire + 1, 5), HELLO_MALFORMED);
}

TEST(tells_other_protocols_at_once_but_not_a_disguised_hello)
{
    struct target name;

    assert_int_equal(hello_parse(BYTES("S"), 22, &name), HELLO_NOT_TLS);
    assert_int_equal(hello_parse(BYTES("\x16x"), 22, &name), HELLO_NOT_TLS);
    assert_int_equal(hello_parse(BYTES("\x16\1\0\0\1\0\0\0"), 27017, &name), HELLO_NOT_TLS);
    assert_int_equal(hello_parse(BYTES("\x16\2\0\0\x50\1"), 443, &name), HELLO_MALFORMED);
    assert_int_equal(hello_parse(BYTES("\x15\3\1\0\2\1\x5a"), 443, &name), HELLO_MALFORMED);
    assert_int_equal(hello_parse(BYTES("\x15\2\0\0\2"), 443, &name), HELLO_INCOMPLETE);
    assert_int_equal(hello_parse(BYTES("\x15\2\0\0\2\1\x5a"), 443, &name), HELLO_MALFORMED);
    assert_int_equal(hello_parse(BYTES("\x15\1\0\0\1\1\0\0"), 27017, &name), HELLO_NOT_TLS);
    assert_int_equal(hello_parse(BYTES("\x16\3\1\0\0"), 443, &name), HELLO_MALFORMED);
}

TEST(refuses_bytes_after_the_hello_or_after_its_extensions)
{
    for (size_t in_message = 0; in_message <= 1; in_message++) {
        AUTO_BUFFER struct buffer wire = make_hello(BYTES(NAME_A), 0, 999);
        struct target name;

        buffer_add_byte(&wire, 1);
        wire.at[4]++; /* the record's length */
        wire.at[8] = (char)(wire.at[8] + (char)in_message);
        assert_int_equal(hello_parse(buffer_slice(&wire), 443, &name), HELLO_MALFORMED);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_the_name_however_the_hello_is_cut),
        cmocka_unit_test(passes_a_hello_with_no_name),
        cmocka_unit_test(refuses_names_that_a_server_could_read_otherwise),
        cmocka_unit_test(bounds_the_message_and_the_wire),
        cmocka_unit_test(tells_other_protocols_at_once_but_not_a_disguised_hello),
        cmocka_unit_test(refuses_bytes_after_the_hello_or_after_its_extensions),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
