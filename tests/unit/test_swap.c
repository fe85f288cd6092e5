#include <string.h>

#include "proxy/secrets/basic.h"
#include "proxy/secrets/frames.h"
#include "proxy/secrets/swap.h"
#include "tests/unit/policy_fixture.h"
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
    assert_true(is_taken("ghp_", 6, ""));
    assert_true(is_taken("", 8192, ""));
    assert_false(is_taken("", 5, ""));
    assert_false(is_taken("", 8193, ""));
    assert_false(is_taken("a\r\nb: ", 40, ""));
}

/* An exchange with the host of one secret. */
struct visit {
    struct policy *policy;
    struct secrets *secrets;
    struct swap *swap;
};

static struct visit begin_visit(const char *value, const char *stand_in)
{
    AUTO_BUFFER struct buffer given = {0};
    struct visit visit;
    struct target target;
    struct fault fault;

    buffer_add_text(&given, value);
    visit.policy = fixture_load((struct layer_texts){.user = "[secret T]\nhosts = a.test"}, &fault);
    assert_non_null(visit.policy);
    visit.secrets = secrets_new(visit.policy, &given, false, &fault);
    assert_non_null(visit.secrets);
    memcpy(visit.secrets->at[0].stand_in.at, stand_in, given.length);
    assert_true(target_parse(&target, slice_of("a.test:443"), 0));
    visit.swap = swap_new(visit.secrets, visit.policy->network.rules, &target, true);
    return visit;
}

static void end_visit(struct visit *visit)
{
    swap_free(visit->swap);
    secrets_free(visit->secrets);
    policy_release(&visit->policy);
}

/* Sends these credentials, and decodes what the client gets of the host's echo of the last. */
static void echo_basic(struct visit visit, const char *const *sent, size_t count,
                       struct buffer *decoded)
{
    AUTO_BUFFER struct buffer head = {0};
    AUTO_BUFFER struct buffer swapped = {0};
    AUTO_BUFFER struct buffer echo = {0};

    buffer_add_text(&head, "GET / HTTP/1.1\r\n");
    for (size_t i = 0; i < count; i++) {
        buffer_add_text(&head, "Authorization: Basic ");
        basic_encode(slice_of(sent[i]), &head);
        buffer_add_text(&head, "\r\n");
    }
    buffer_add_text(&head, "\r\n");
    swap_request_head(visit.swap, buffer_slice(&head), &swapped);

    const char *last = swapped.at;
    for (size_t i = 0; i < count; i++)
        last = strstr(last + 1, "Basic ");
    assert_true(swap_response_body(visit.swap, (struct slice){last, strcspn(last, "\r")}, &echo));
    swap_response_end(visit.swap, &echo);
    assert_true(basic_decode(buffer_slice(&echo), decoded));
    end_visit(&visit);
}

TEST(what_follows_a_stand_in_cannot_hide_the_start_of_another_echo)
{
    static const char *const sent[] = {
        "usr:" STAND_IN "ghp", "usr:" STAND_IN "ghp",    "usr:" STAND_IN "ghp",
        "usr:" STAND_IN "ghp", "usr:" STAND_IN STAND_IN,
    };
    AUTO_BUFFER struct buffer decoded = {0};

    echo_basic(begin_visit(VALUE, STAND_IN), sent, COUNT_OF(sent), &decoded);
    assert_true(slice_starts(buffer_slice(&decoded), "usr:" STAND_IN "ghp_XXXXXXXXXXXXXXX"));
}

TEST(four_basic_credentials_come_back_exactly_and_more_but_for_their_ends)
{
    static const char *const sent[] = {
        "user1:ZZZZZZ", "user2:ZZZZZZ", "user3:ZZZZZZ", "us:ZZZZZZ", "u:ZZZZZZ",
    };
    AUTO_BUFFER struct buffer fourth = {0};
    AUTO_BUFFER struct buffer fifth = {0};

    echo_basic(begin_visit("123456", "ZZZZZZ"), sent + 1, 4, &fourth);
    assert_string_equal(fourth.at, "u:ZZZZZZ");
    echo_basic(begin_visit("123456", "ZZZZZZ"), sent, 5, &fifth);
    assert_string_equal(fifth.at, "u:\x1aZZZZV");
}

TEST(scrubs_each_way_of_escaping_a_value_for_a_url)
{
    AUTO_BUFFER struct buffer out = {0};
    struct visit visit = begin_visit("a/b+c d=", "XXXXXXXX");

    assert_true(swap_response_body(visit.swap,
                                   slice_of("a%2Fb%2Bc%20d%3D a%2fb%2bc%20d%3d a/b%2Bc%20d%3D "
                                            "a%2Fb%2Bc+d%3D a%2fb%2bc+d%3d\n"),
                                   &out));
    assert_string_equal(out.at, "XXXXXXXX________ XXXXXXXX________ XXXXXXXX______ "
                                "XXXXXXXX______ XXXXXXXX______\n");
    end_visit(&visit);
}

TEST(scrubs_each_way_of_escaping_a_value_for_json)
{
    AUTO_BUFFER struct buffer out = {0};
    struct visit visit = begin_visit("a/b+c&d=", "XXXXXXXX");

    assert_true(swap_response_body(
        visit.swap,
        slice_of("a\\/b+c&d= a/b+c\\u0026d= a/b+c\\u0026d\\u003d a/b\\u002Bc\\u0026d=\n"), &out));
    assert_string_equal(out.at, "XXXXXXXX_ XXXXXXXX_____ XXXXXXXX__________ XXXXXXXX__________\n");
    end_visit(&visit);
}

static bool passes_reply(const char *head)
{
    AUTO_BUFFER struct buffer out = {0};
    struct visit visit = begin_visit(VALUE, STAND_IN);
    struct fault fault;
    const bool passes = swap_response_head(visit.swap, slice_of(head), &out, &fault);

    end_visit(&visit);
    return passes;
}

TEST(refuses_a_reply_that_it_could_not_search)
{
    assert_true(passes_reply("HTTP/1.1 200 OK\r\nContent-Encoding: Identity\r\n\r\n"));
    assert_false(passes_reply("HTTP/1.1 200 OK\r\nContent-Encoding: identity\r\n"
                              "content-encoding: br\r\n\r\n"));
    assert_true(passes_reply("HTTP/1.1 101 Go\r\nUpgrade: websocket\r\n\r\n"));
    assert_false(passes_reply("HTTP/1.1 101 Go\r\nUpgrade: h2c\r\n\r\n"));
    assert_false(passes_reply("HTTP/1.1 101 Go\r\nUpgrade: websocket\r\n"
                              "Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n"));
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
        cmocka_unit_test(what_follows_a_stand_in_cannot_hide_the_start_of_another_echo),
        cmocka_unit_test(four_basic_credentials_come_back_exactly_and_more_but_for_their_ends),
        cmocka_unit_test(scrubs_each_way_of_escaping_a_value_for_a_url),
        cmocka_unit_test(scrubs_each_way_of_escaping_a_value_for_json),
        cmocka_unit_test(refuses_a_reply_that_it_could_not_search),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
