/* A head that parses has no line break inside its parts, and parses the same without what follows.
 */
#include <stdlib.h>

#include "proxy/http/head.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check(http_parse_request, (struct slice){(const char *)data, size});
    check(http_parse_response, (struct slice){(const char *)data, size});
    return 0;
}
