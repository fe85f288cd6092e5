#include <string.h>

#include "tests/unit/unit.h"

#include "proxy/http/reply.h"
#include "proxy/http/rewrite.h"
#include "tests/unit/policy_fixture.h"

static void pad(struct buffer *text, size_t length)
{
    while (text->length < length)
        buffer_add_byte(text, 'x');
}

TEST(a_head_is_incomplete_until_its_last_byte)
{
    const struct slice whole = slice_of("\r\nGET http://a.test/ HTTP/1.1\r\nA: b\nC:\r\n\r\n");
    HTTP_HEAD(head);

    for (size_t length = 0; length < whole.length; length++)
        assert_int_equal(http_parse_request(&head, (struct slice){whole.at, length}),
                         HTTP_INCOMPLETE);
    assert_true(http_worth_parsing(whole, whole.length - 1));
    assert_false(http_worth_parsing((struct slice){whole.at, 10}, 5));
    assert_int_equal(http_parse_request(&head, whole), HTTP_COMPLETE);
    assert_int_equal(head.length, whole.length);
    assert_int_equal(head.field_count, 2);
}

TEST(a_head_may_have_256_fields_and_no_more)
{
    for (size_t count = 256; count <= 257; count++) {
        AUTO_BUFFER struct buffer text = {0};
        HTTP_HEAD(head);

        buffer_add_text(&text, "HTTP/1.1 200 OK\r\n");
        for (size_t i = 0; i < count; i++)
            buffer_add_text(&text, "A: b\r\n");
        buffer_add_text(&text, "\r\n");
        assert_int_equal(http_parse_response(&head, buffer_slice(&text)),
                         count == 256 ? HTTP_COMPLETE : HTTP_TOO_LARGE);
    }
}

/* Offers `stride` more bytes each time, and collects the data. */
static enum body_step dechunk(struct slice wire, size_t stride, struct buffer *data)
{
    struct body body = {.framing = BODY_CHUNKED, .state = BODY_AT_SIZE};
    struct slice input = {wire.at, 0};
    struct slice piece;

    for (;;) {
        const enum body_step step = body_next(&body, &input, &piece);
        const size_t unoffered = (size_t)(wire.at + wire.length - input.at) - input.length;

        if (step == BODY_DATA)
            buffer_add(data, piece);
        else if (step == BODY_NEEDS_MORE && unoffered > 0)
            input.length += stride < unoffered ? stride : unoffered;
        else if (step != BODY_TRAILER)
            return step;
    }
}

TEST(chunks_read_the_same_however_they_arrive)
{
    const struct slice wire =
        slice_of("3;a=\"b\"\r\none\r\n0A \r\n and\r\nmore\r\n000\r\nSum: 1\r\n\r\n");

    for (size_t stride = 1; stride <= wire.length; stride++) {
        AUTO_BUFFER struct buffer data = {0};
        assert_int_equal(dechunk(wire, stride, &data), BODY_END);
        assert_string_equal(buffer_text(&data), "one and\r\nmore");
    }
}

TEST(chunks_that_parsers_disagree_on_are_broken)
{
    static const char *const cases[] = {
        "1\nx\r\n",
        "1\r\nx\n0\r\n",
        "1\r\nxy\r\n",
        "0x1\r\n",
        "+1\r\n",
        " 1\r\n",
        "\r\n",
        "1;a\rb\r\n",
        "0\r\n folded\r\n",
        "8000000000000000\r\n",
        "0\r\nA: b\n\r\n",
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer data = {0};
        assert_int_equal(dechunk(slice_of(cases[i]), 1, &data), BODY_BROKEN);
    }
}

TEST(chunk_lines_and_trailers_stop_at_their_limits)
{
    for (size_t over = 0; over <= 1; over++) {
        AUTO_BUFFER struct buffer line = {0};
        AUTO_BUFFER struct buffer trailers = {0};
        AUTO_BUFFER struct buffer data = {0};

        buffer_add_text(&line, "0;");
        pad(&line, 4096 - 2 + over);
        buffer_add_text(&line, "\r\n\r\n");
        assert_int_equal(dechunk(buffer_slice(&line), 100, &data), over ? BODY_BROKEN : BODY_END);

        buffer_add_text(&trailers, "0\r\nA: ");
        pad(&trailers, 3 + 8192 - 4 + over);
        buffer_add_text(&trailers, "\r\n\r\n");
        assert_int_equal(dechunk(buffer_slice(&trailers), 100, &data),
                         over ? BODY_BROKEN : BODY_END);
    }
}

TEST(framing_survives_being_listed_in_connection)
{
    AUTO_BUFFER struct buffer out = {0};
    struct request request;
    HTTP_HEAD(head);

    assert_int_equal(http_parse_request(&head, slice_of("PUT HTTP://A.test:80?q HTTP/1.0\n"
                                                        "Connection: content-length, host\n"
                                                        "Content-Length: 05, 5\n\n")),
                     HTTP_COMPLETE);
    assert_int_equal(request_read(&request, &head, NULL), REQUEST_SOUND);
    assert_false(request.keep_alive);
    rewrite_request(&request, &head, false, &out);
    assert_string_equal(buffer_text(&out),
                        "PUT /?q HTTP/1.1\r\nHost: a.test\r\nContent-Length: 5\r\n");
}

TEST(a_request_in_a_tunnel_names_that_tunnels_host)
{
    static const struct {
        const char *text;
        enum request_reading reading;
    } cases[] = {
        {"GET / HTTP/1.1\nHost: A.test.\n\n", REQUEST_SOUND},
        {"GET https://a.test/ HTTP/1.1\nHost: a.test:443\n\n", REQUEST_SOUND},
        {"GET / HTTP/1.1\nHost: b.test\n\n", REQUEST_MISDIRECTED},
        {"GET / HTTP/1.1\nHost: a.test:8443\n\n", REQUEST_MISDIRECTED},
        {"GET https://b.test/ HTTP/1.1\nHost: a.test\n\n", REQUEST_MISDIRECTED},
        {"CONNECT a.test:443 HTTP/1.1\n\n", REQUEST_MALFORMED},
        {"GET a.test HTTP/1.1\n\n", REQUEST_MALFORMED},
    };
    struct request_scope scope = {.is_secure = true};
    struct request request;
    HTTP_HEAD(head);

    assert_true(target_parse(&scope.target, slice_of("a.test:443"), 0));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(http_parse_request(&head, slice_of(cases[i].text)), HTTP_COMPLETE);
        assert_int_equal(request_read(&request, &head, &scope), cases[i].reading);
    }
}

TEST(a_reply_is_sound_http_with_its_text_quoted)
{
    AUTO_BUFFER struct buffer out = {0};
    struct slice status;
    struct body body;
    HTTP_HEAD(head);

    reply_format((struct reply){.status = 403, .error = "why"}, "say \"a\\b\"", &out);
    assert_int_equal(http_parse_response(&head, buffer_slice(&out)), HTTP_COMPLETE);
    assert_true(body_of_response(&body, &head, false));
    assert_int_equal(head.length + body.left, out.length);
    assert_int_equal(http_find(&head, "proxy-status", &status), 1);
    assert_true(slice_is(status, "postern; error=why; details=\"say \\\"a\\\\b\\\"\""));
}

TEST(connection_may_name_256_fields_to_drop)
{
    for (size_t count = 256; count <= 257; count++) {
        AUTO_BUFFER struct buffer text = {0};
        AUTO_BUFFER struct buffer out = {0};
        struct request request;
        HTTP_HEAD(head);

        buffer_add_text(&text, "GET http://a.test/ HTTP/1.1\nHop: 1\nConnection: ");
        for (size_t i = 1; i < count; i++)
            buffer_add_text(&text, "x,");
        buffer_add_text(&text, "hop\n\n");
        assert_int_equal(http_parse_request(&head, buffer_slice(&text)), HTTP_COMPLETE);
        assert_int_equal(request_read(&request, &head, NULL), REQUEST_SOUND);
        rewrite_request(&request, &head, false, &out);
        assert_int_equal(strstr(out.at, "Hop") == NULL, count == 256);
    }
}

/* Whether a POST passes with `count` of that field, where only DELETE is denied. */
static bool passes_with(const char *field, size_t count)
{
    AUTO_BUFFER struct buffer text = {0};
    struct request request;
    struct fault fault;
    AUTO_POLICY struct policy *policy =
        fixture_load((struct layer_texts){.user = "[inspect a.test]\ndeny = DELETE /**"}, &fault);
    HTTP_HEAD(head);

    buffer_add_text(&text, "POST http://a.test/a HTTP/1.1\n");
    for (size_t i = 0; i < count; i++)
        buffer_printf(&text, "%s\n", field);
    buffer_add_text(&text, "\n");
    assert_int_equal(http_parse_request(&head, buffer_slice(&text)), HTTP_COMPLETE);
    assert_int_equal(request_read(&request, &head, NULL), REQUEST_SOUND);
    return request_judge(&request, &head, policy->network.rules).outcome == OUTCOME_ALLOW;
}

TEST(a_request_may_override_its_method_and_its_path_three_times)
{
    assert_true(passes_with("X-HTTP-Method: PUT", 3));
    assert_false(passes_with("X-HTTP-Method: PUT", 4));
    assert_true(passes_with("X-Rewrite-URL: /b", 3));
    assert_false(passes_with("X-Rewrite-URL: /b", 4));
}

TEST(each_method_in_an_overriding_list_is_judged)
{
    assert_true(passes_with("X-HTTP-Method-Override: PUT, PUT", 1));
    assert_false(passes_with("X-HTTP-Method-Override: DELETE, PUT", 1));
    assert_false(passes_with("X-HTTP-Method-Override: PUT , delete", 1));
    assert_true(passes_with("X-Original-URL: /a,b", 1));
}

TEST(refuses_framing_and_targets_that_servers_read_differently)
{
    static const char *const cases[] = {
        "PUT http://a.test/ HTTP/1.0\nTransfer-Encoding: chunked\n\n",
        "PUT http://a.test/ HTTP/1.1\nTransfer-Encoding: chunked\nTransfer-Encoding: x\n\n",
        "PUT http://a.test/ HTTP/1.1\nContent-Length:\n\n",
        "GET http://a.test/a#b HTTP/1.1\n\n",
        "CONNECT a.test:443 HTTP/1.1\nContent-Length: 1\n\n",
    };
    struct request request;
    HTTP_HEAD(head);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(http_parse_request(&head, slice_of(cases[i])), HTTP_COMPLETE);
        assert_int_equal(request_read(&request, &head, NULL), REQUEST_MALFORMED);
    }
    assert_int_equal(http_parse_request(&head, slice_of("GET /a\t/b HTTP/1.1\n\n")),
                     HTTP_MALFORMED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_head_is_incomplete_until_its_last_byte),
        cmocka_unit_test(a_head_may_have_256_fields_and_no_more),
        cmocka_unit_test(chunks_read_the_same_however_they_arrive),
        cmocka_unit_test(chunks_that_parsers_disagree_on_are_broken),
        cmocka_unit_test(chunk_lines_and_trailers_stop_at_their_limits),
        cmocka_unit_test(framing_survives_being_listed_in_connection),
        cmocka_unit_test(a_request_in_a_tunnel_names_that_tunnels_host),
        cmocka_unit_test(a_reply_is_sound_http_with_its_text_quoted),
        cmocka_unit_test(connection_may_name_256_fields_to_drop),
        cmocka_unit_test(a_request_may_override_its_method_and_its_path_three_times),
        cmocka_unit_test(each_method_in_an_overriding_list_is_judged),
        cmocka_unit_test(refuses_framing_and_targets_that_servers_read_differently),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
