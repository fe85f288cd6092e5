#include <string.h>

#include "proxy/secrets/basic.h"
#include "proxy/secrets/frames.h"
#include "proxy/secrets/secrets.h"
#include "tests/unit/unit.h"

#define BYTES(literal) ((struct slice){literal, sizeof(literal) - 1})
#define VALUE "ghp_0123456789abcdef"
#define STAND_IN "ghp_XXXXXXXXXXXXXXXX"

static struct scrub make_scrub(void)
{
    struct scrub scrub = {0};

    scrub_add_with_base64(&scrub, slice_of(VALUE), slice_of(STAND_IN), "TOKEN");
    return scrub;
}

TEST(replaces_across_every_pair_of_borders)
{
    const struct slice text = slice_of("gghp_" VALUE VALUE " ghp_0123 " VALUE "ghp_01");
    struct scrub scrub = make_scrub();

    for (size_t one = 0; one <= text.length; one++) {
        for (size_t two = one; two <= text.length; two++) {
            AUTO_BUFFER struct buffer held = {0};
            AUTO_BUFFER struct buffer out = {0};

            scrub_feed(&scrub, &held, (struct slice){text.at, one}, false, &out);
            scrub_feed(&scrub, &held, (struct slice){text.at + one, two - one}, false, &out);
            scrub_feed(&scrub, &held, slice_skip(text, two), true, &out);
            assert_string_equal(out.at, "gghp_" STAND_IN STAND_IN " ghp_0123 " STAND_IN "ghp_01");
        }
    }
    scrub_clear(&scrub);
}

static size_t bytes_held(const char *text)
{
    AUTO_BUFFER struct buffer held = {0};
    struct scrub scrub = make_scrub();

    scrub_feed(&scrub, &held, slice_of(text), false, NULL);
    scrub_clear(&scrub);
    return held.length;
}

TEST(holds_back_no_line_and_no_ordinary_text)
{
    assert_int_equal(bytes_held("data: ghp_0123\n\n"), 0);
    assert_int_equal(bytes_held("{\"a\":\"ghp_0123\"}"), 0);
    assert_int_equal(bytes_held("part one"), 0);
}

TEST(holds_back_right_and_wrong_guesses_alike)
{
    assert_int_equal(bytes_held("x ghp_0123"), 8);
    assert_int_equal(bytes_held("x ghp_9999"), 8);
}

TEST(prefers_the_longer_of_two_values)
{
    AUTO_BUFFER struct buffer out = {0};
    struct scrub scrub = make_scrub();

    scrub_add(&scrub, slice_of(VALUE "more"), slice_of("------------------------"), "LONG");
    scrub_text(&scrub, slice_of(VALUE "more " VALUE), &out);
    assert_string_equal(out.at, "------------------------ " STAND_IN);
    scrub_clear(&scrub);
}

TEST(finds_a_value_inside_base64_at_any_offset)
{
    static const char *const texts[] = {"u:" VALUE, "us:" VALUE "!", "use:" VALUE "!!"};
    struct scrub scrub = make_scrub();

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_BUFFER struct buffer field = {0};
        AUTO_BUFFER struct buffer out = {0};
        AUTO_BUFFER struct buffer decoded = {0};

        buffer_add_text(&field, "basic ");
        basic_encode(slice_of(texts[i]), &field);
        scrub_text(&scrub, buffer_slice(&field), &out);
        assert_true(basic_decode(buffer_slice(&out), &decoded));
        assert_non_null(strstr(decoded.at, ":ghp_XXXXXXXXXXXXXXX"));
    }
    scrub_clear(&scrub);
}

TEST(decodes_credentials_with_or_without_padding)
{
    AUTO_BUFFER struct buffer out = {0};

    assert_true(basic_decode(slice_of("Basic  YTpiYw=="), &out));
    assert_true(basic_decode(slice_of("BASIC YTpiYw"), &out));
    assert_string_equal(out.at, "a:bca:bc");
    assert_false(basic_decode(slice_of("Basic YT*i"), &out));
    assert_false(basic_decode(slice_of("Bearer YTpi"), &out));
}

static bool pass_frames(struct slice wire, size_t piece, struct buffer *out)
{
    struct scrub scrub = make_scrub();
    struct frames frames = {0};
    bool is_sound = true;

    for (; is_sound && wire.length > 0; wire = slice_skip(wire, piece))
        is_sound =
            frames_feed(&frames, &scrub,
                        (struct slice){wire.at, piece < wire.length ? piece : wire.length}, out);
    frames_clear(&frames);
    scrub_clear(&scrub);
    return is_sound;
}

TEST(scrubs_whole_frames_in_place)
{
    const struct slice expected = BYTES("\x81\x14" STAND_IN "\x89\0\x82\x7e\0\x03ghp");

    for (size_t piece = 1; piece < 40; piece++) {
        AUTO_BUFFER struct buffer out = {0};

        assert_true(pass_frames(BYTES("\x81\x14" VALUE "\x89\0\x82\x7e\0\x03ghp"), piece, &out));
        assert_int_equal(out.length, expected.length);
        assert_memory_equal(out.at, expected.at, expected.length);
    }
}

TEST(scrubs_across_fragments_with_a_ping_between)
{
    AUTO_BUFFER struct buffer out = {0};

    assert_true(pass_frames(BYTES("\1\x08= ghp_01\x89\1!\x80\x0e"
                                  "23456789abcdef"),
                            99, &out));
    assert_string_equal(out.at, "\1\2= \x89\1!\x80\x14" STAND_IN);
}

TEST(refuses_frames_that_it_cannot_read)
{
    AUTO_BUFFER struct buffer out = {0};

    assert_false(pass_frames(BYTES("\xc1\1x"), 9, &out));       /* compressed */
    assert_false(pass_frames(BYTES("\x81\x81maskx"), 9, &out)); /* masked */
    assert_false(pass_frames(BYTES("\x80\1x"), 9, &out));       /* continues nothing */
    assert_int_equal(out.length, 0);
}

/* Whether a value of `length` bytes is taken. It starts with `start`, its stand-in with `kept`. */
static bool is_taken(const char *start, size_t length, const char *kept)
{
    struct secret secret = {.name = "TOKEN"};
    const struct policy policy = {.secrets = &secret, .secret_count = 1};
    AUTO_BUFFER struct buffer value = {0};
    struct fault fault;

    buffer_add_text(&value, start);
    while (value.length < length)
        buffer_add_byte(&value, '#');
    struct secrets *secrets = secrets_new(&policy, &value, false, &fault);
    if (secrets == NULL) {
        assert_non_null(strstr(fault.text, "TOKEN"));
        assert_null(strchr(fault.text, '#'));
        return false;
    }
    const struct buffer *stand_in = &secrets->at[0].stand_in;
    assert_int_equal(stand_in->length, length);
    assert_true(slice_starts(buffer_slice(stand_in), kept));
    assert_null(strpbrk(stand_in->at + strlen(kept), "#_-"));
    secrets_free(secrets);
    return true;
}

TEST(a_stand_in_keeps_only_the_length_and_a_known_prefix)
{
    assert_true(is_taken("sk-ant-api03-", 100, "sk-ant-api03-"));
    assert_true(is_taken("my_own-", 40, ""));
    assert_true(is_taken("ghp_", SECRET_MIN, ""));
    assert_true(is_taken("", SECRET_MAX, ""));
    assert_false(is_taken("", SECRET_MIN - 1, ""));
    assert_false(is_taken("", SECRET_MAX + 1, ""));
    assert_false(is_taken("a\r\nb: ", 40, ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replaces_across_every_pair_of_borders),
        cmocka_unit_test(holds_back_no_line_and_no_ordinary_text),
        cmocka_unit_test(holds_back_right_and_wrong_guesses_alike),
        cmocka_unit_test(prefers_the_longer_of_two_values),
        cmocka_unit_test(finds_a_value_inside_base64_at_any_offset),
        cmocka_unit_test(decodes_credentials_with_or_without_padding),
        cmocka_unit_test(scrubs_whole_frames_in_place),
        cmocka_unit_test(scrubs_across_fragments_with_a_ping_between),
        cmocka_unit_test(refuses_frames_that_it_cannot_read),
        cmocka_unit_test(a_stand_in_keeps_only_the_length_and_a_known_prefix),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
