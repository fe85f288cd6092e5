/* A body has the same content and ends at the same byte, whether it comes whole or in pieces. */
#include <stdlib.h>
#include <string.h>

#include "proxy/http/body.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns how many bytes follow the body, or SIZE_MAX if it is broken or has not ended. */
static size_t read_body(struct body body, struct slice bytes, size_t stride, struct buffer *content)
{
    struct slice input = {bytes.at, 0};
    size_t unread = bytes.length;

    for (;;) {
        struct slice piece;
        const enum body_step step = body_next(&body, &input, &piece);

        if (step == BODY_END)
            return input.length + unread;
        if (step == BODY_BROKEN || (step == BODY_NEEDS_MORE && unread == 0))
            return SIZE_MAX;
        if (step != BODY_NEEDS_MORE) {
            buffer_add(content, piece);
            continue;
        }
        const size_t more = stride < unread ? stride : unread;
        input.length += more;
        unread -= more;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice bytes = {(const char *)data, size};
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer pieces = {0};
    HTTP_HEAD(head);
    struct body body;

    if (!(http_parse_request(&head, bytes) == HTTP_COMPLETE && body_of_request(&body, &head)) &&
        !(http_parse_response(&head, bytes) == HTTP_COMPLETE &&
          body_of_response(&body, &head, false)))
        return 0;

    const struct slice rest = slice_skip(bytes, head.length);
    if (read_body(body, rest, SIZE_MAX, &whole) != read_body(body, rest, size % 7 + 1, &pieces) ||
        whole.length != pieces.length ||
        memcmp(buffer_text(&whole), buffer_text(&pieces), whole.length) != 0)
        abort();
    return 0;
}
