/* However a reply is cut, it is scrubbed as it would be whole. The first byte sets the cut. */
#include <stdlib.h>
#include <string.h>

#include "proxy/secrets/basic.h"
#include "proxy/secrets/frames.h"

#define VALUE "s3cret"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice text = slice_skip((struct slice){(const char *)data, size}, 1);
    const size_t cut = size > 0 ? data[0] + 1U : 1;
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer pieces = {0};
    AUTO_BUFFER struct buffer held = {0};
    AUTO_BUFFER struct buffer other = {0};
    struct scrub scrub = {0};
    struct frames frames = {0};
    bool is_sound = true;

    scrub_add_with_base64(&scrub, slice_of(VALUE), slice_of("XXXXXX"), "TOKEN");
    scrub_text(&scrub, text, &whole);
    for (struct slice rest = text; rest.length > 0; rest = slice_skip(rest, cut)) {
        const struct slice piece = {rest.at, cut < rest.length ? cut : rest.length};

        scrub_feed(&scrub, &held, piece, piece.length == rest.length, &pieces);
        is_sound = is_sound && frames_feed(&frames, &scrub, piece, &other);
        if (held.length > 2 * sizeof(VALUE))
            abort();
    }
    if (whole.length != text.length || pieces.length != text.length ||
        memcmp(buffer_text(&whole), buffer_text(&pieces), text.length) != 0 ||
        memmem(buffer_text(&whole), whole.length, VALUE, strlen(VALUE)) != NULL)
        abort();
    (void)basic_decode(text, &other);
    frames_clear(&frames);
    scrub_clear(&scrub);
    return 0;
}
