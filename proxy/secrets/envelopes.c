#include "proxy/secrets/envelopes.h"

enum {
    PREFIX_SIZE = 5,
    FLAG_CONNECT_END = 0x02,
    FLAG_WEB_TRAILERS = 0x80,
};

bool envelopes_are_used_by(struct slice content_type)
{
    struct slice type;
    struct slice protocol;

    (void)slice_cut(&content_type, ';', &type);
    (void)slice_cut(&type, '+', &protocol);
    protocol = slice_trim(protocol);
    return slice_is_nocase(protocol, "application/grpc") ||
           slice_is_nocase(protocol, "application/grpc-web") ||
           slice_is_nocase(protocol, "application/connect");
}

enum envelopes_place envelopes_follow(struct envelopes *envelopes, struct slice bytes)
{
    while (bytes.length > 0) {
        const uint8_t byte = (uint8_t)bytes.at[0];
        size_t taken = 1;

        if (envelopes->prefix_seen == PREFIX_SIZE) {
            taken = bytes.length < envelopes->left ? bytes.length : envelopes->left;
            envelopes->left -= (uint32_t)taken;
        } else if (envelopes->prefix_seen++ > 0) {
            envelopes->left = envelopes->left << 8 | byte;
        } else if (byte != 0 && byte != FLAG_CONNECT_END && byte != FLAG_WEB_TRAILERS) {
            return ENVELOPES_UNREADABLE;
        }
        if (envelopes->prefix_seen == PREFIX_SIZE && envelopes->left == 0)
            envelopes->prefix_seen = 0;
        bytes = slice_skip(bytes, taken);
    }
    return envelopes->prefix_seen == 0 ? ENVELOPES_BETWEEN : ENVELOPES_WITHIN;
}
