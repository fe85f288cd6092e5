/* A head that parses has no line break in its parts, and parses alike without what follows. */
#include <stdlib.h>

#include "proxy/http/rewrite.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(enum http_parse (*parse)(struct http_head *, struct slice), struct slice bytes)
{
    HTTP_HEAD(head);
    HTTP_HEAD(again);
    struct http_cursor cursor = {0};
    struct slice item;

    if (parse(&head, bytes) != HTTP_COMPLETE)
        return;
    if (head.length > bytes.length || head.length > HTTP_HEAD_MAX || !http_is_text(head.target) ||
        !http_is_text(head.phrase))
        abort();
    for (size_t i = 0; i < head.field_count; i++)
        if (!http_is_token(head.fields[i].name) || !http_is_text(head.fields[i].value))
            abort();
    while (http_next_item(&head, "Connection", &cursor, &item))
        if (!http_lists(&head, "Connection", item))
            abort();
    if (parse(&again, (struct slice){bytes.at, head.length}) != HTTP_COMPLETE ||
        again.field_count != head.field_count ||
        parse(&again, (struct slice){bytes.at, head.length - 1}) != HTTP_INCOMPLETE ||
        !http_worth_parsing(bytes, head.length - 1))
        abort();
}

/* What goes on to the next hop names the target that was judged, and frames its body alike. */
static void check_rewriting(struct slice bytes, const struct request_scope *scope)
{
    AUTO_BUFFER struct buffer text = {0};
    struct request request, sent;
    HTTP_HEAD(head);

    if (http_parse_request(&head, bytes) != HTTP_COMPLETE ||
        request_read(&request, &head, scope) != REQUEST_SOUND || request.is_connect)
        return;
    rewrite_request(&request, &head, false, &text);
    buffer_add_text(&text, "\r\n");

    const struct request_scope next = {request.target, request.is_secure};
    const enum http_parse parsed = http_parse_request(&head, buffer_slice(&text));
    if (parsed == HTTP_TOO_LARGE) /* by the fields that were added */
        return;
    if (parsed != HTTP_COMPLETE || head.length != text.length ||
        request_read(&sent, &head, &next) != REQUEST_SOUND ||
        sent.body.framing != request.body.framing || sent.body.left != request.body.left)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct request_scope tunnel = {{.host = "a.test", .port = 443}, true};

    check_rewriting((struct slice){(const char *)data, size}, NULL);
    check_rewriting((struct slice){(const char *)data, size}, &tunnel);
    check(http_parse_request, (struct slice){(const char *)data, size});
    check(http_parse_response, (struct slice){(const char *)data, size});
    return 0;
}
