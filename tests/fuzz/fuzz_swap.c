/*
 * A request's head, a response's head and its body, one after another. The secret's value goes out
 * in no field but its own, and never comes back.
 */
#include <string.h>

#include "proxy/http/head.h"
#include "proxy/secrets/swap.h"
#include "tests/unit/policy_fixture.h"

#define VALUE "s3/ret+"
#define STAND_IN "XYXYXYX"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool has_value(struct slice text)
{
    return text.length > 0 && memmem(text.at, text.length, VALUE, strlen(VALUE)) != NULL;
}

/* The next head, as the proxy hands it on: written afresh from what was parsed. */
static bool take_head(struct slice *rest, bool is_request, struct buffer *text)
{
    HTTP_HEAD(head);

    if ((is_request ? http_parse_request : http_parse_response)(&head, *rest) != HTTP_COMPLETE)
        return false;
    if (is_request)
        buffer_printf(text, "%.*s / HTTP/1.1\r\n", SLICE_ARGS(head.method));
    else
        buffer_printf(text, "HTTP/1.1 %u \r\n", head.status);
    for (size_t i = 0; i < head.field_count; i++)
        http_add_field(text, head.fields[i].name, head.fields[i].value);
    buffer_add_text(text, "\r\n");
    *rest = slice_skip(*rest, head.length);
    return true;
}

static void check_request(struct swap *swap, struct slice head)
{
    AUTO_BUFFER struct buffer sent = {0};
    struct slice line;
    struct slice name;

    swap_request_head(swap, head, &sent);
    for (struct slice rest = buffer_slice(&sent); slice_cut(&rest, '\n', &line);)
        if (slice_cut(&line, ':', &name) && has_value(line) && !has_value(head) &&
            !slice_is_nocase(name, "Authorization"))
            abort();
}

static void check_response(struct swap *swap, struct slice head, struct slice body)
{
    AUTO_BUFFER struct buffer got = {0};
    struct fault fault;

    if (!swap_response_head(swap, head, &got, &fault) || !swap_response_body(swap, body, &got))
        return;
    swap_response_end(swap, &got);
    /* After a switch, the value's bytes may be a frame's header or its mask. */
    if (!slice_starts(head, "HTTP/1.1 101") &&
        (got.length != head.length + body.length || has_value(buffer_slice(&got))))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char text[] = "[secret T]\nhosts = a.test\nheader = Authorization";
    const struct target target = {.host = "a.test", .port = PORT_HTTPS};
    struct slice rest = {(const char *)data, size};
    AUTO_BUFFER struct buffer request = {0};
    AUTO_BUFFER struct buffer response = {0};
    AUTO_BUFFER struct buffer value = {0};
    struct fault fault;

    if (!take_head(&rest, true, &request))
        return 0;
    buffer_add_text(&value, VALUE);

    AUTO_POLICY struct policy *policy = fixture_load((struct layer_texts){.user = text}, &fault);
    struct secrets *secrets = secrets_new(policy, &value, false, &fault);
    memcpy(secrets->at[0].stand_in.at, STAND_IN, value.length);

    struct swap *swap = swap_new(secrets, policy->network.rules, &target, true);
    check_request(swap, buffer_slice(&request));
    if (take_head(&rest, false, &response))
        check_response(swap, buffer_slice(&response), rest);
    swap_free(swap);
    secrets_free(secrets);
    return 0;
}
