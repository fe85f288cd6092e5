#include "proxy/secrets/basic.h"

#include <mbedtls/base64.h>

bool basic_decode(struct slice value, struct buffer *out)
{
    AUTO_WIPE struct buffer digits = {0};
    struct slice scheme;
    size_t length = 0;

    value = slice_trim(value);
    if (!slice_cut(&value, ' ', &scheme) || !slice_is_nocase(scheme, "Basic"))
        return false;
    /* Some clients leave the padding off, and mbedTLS would then drop the last bytes in silence. */
    (void)buffer_reserve(&digits, value.length + 3);
    buffer_add(&digits, slice_trim(value));
    buffer_add(&digits, (struct slice){"===", (4 - digits.length % 4) % 4});
    if (digits.failed || !buffer_reserve(out, digits.length) ||
        mbedtls_base64_decode((unsigned char *)out->at + out->length, digits.length, &length,
                              (const unsigned char *)digits.at, digits.length) != 0)
        return false;
    out->length += length;
    out->at[out->length] = '\0';
    return true;
}

void basic_encode(struct slice bytes, struct buffer *out)
{
    const size_t room = (bytes.length + 2) / 3 * 4;
    size_t length = 0;

    if (!buffer_reserve(out, room))
        return;
    if (mbedtls_base64_encode((unsigned char *)out->at + out->length, room + 1, &length,
                              (const unsigned char *)bytes.at, bytes.length) != 0)
        out->failed = true;
    else
        out->length += length;
}
