/*
 * A frame that is a whole message passes under its own head. A fragmented message is cut afresh,
 * since a value may straddle two fragments with a ping between them.
 */
#include "proxy/secrets/frames.h"

enum {
    BIT_FINAL = 0x80,
    BITS_RESERVED = 0x70,
    BITS_OPCODE = 0x0f,
    BIT_CONTROL = 0x08,
    OPCODE_CONTINUATION = 0,
    BIT_MASKED = 0x80,
    LENGTH_IN_TWO = 126,
    LENGTH_IN_EIGHT = 127,
    SHORT_HEAD_SIZE = 2,
};

static size_t length_size(uint8_t code)
{
    if (code == LENGTH_IN_EIGHT)
        return 8;
    return code == LENGTH_IN_TWO ? 2 : 0;
}

static bool is_fragment(const struct frames *frames)
{
    return frames->in_fragments && (frames->head[0] & BIT_CONTROL) == 0;
}

static bool begin_frame(struct frames *frames, struct buffer *out)
{
    const uint8_t opcode = frames->head[0] & BITS_OPCODE;
    const bool is_final = (frames->head[0] & BIT_FINAL) != 0;

    if ((frames->head[0] & BITS_RESERVED) != 0 || (frames->head[1] & BIT_MASKED) != 0)
        return false;
    if ((opcode & BIT_CONTROL) != 0 ? !is_final
                                    : frames->in_fragments != (opcode == OPCODE_CONTINUATION))
        return false;
    if (!is_final && !frames->in_fragments) {
        frames->in_fragments = true;
        frames->next_opcode = opcode;
    }
    frames->left = frames->head_length == SHORT_HEAD_SIZE ? frames->head[1] : 0;
    for (size_t i = SHORT_HEAD_SIZE; i < frames->head_length; i++)
        frames->left = frames->left << 8 | frames->head[i];
    if (!is_fragment(frames))
        buffer_add(out, (struct slice){(const char *)frames->head, frames->head_length});
    frames->in_payload = true;
    return true;
}

static void add_fragment(struct frames *frames, struct slice payload, bool is_final,
                         struct buffer *out)
{
    uint8_t code = payload.length > UINT16_MAX ? LENGTH_IN_EIGHT : LENGTH_IN_TWO;

    if (payload.length < LENGTH_IN_TWO)
        code = (uint8_t)payload.length;
    buffer_add_byte(out, (char)(frames->next_opcode | (is_final ? BIT_FINAL : 0)));
    buffer_add_byte(out, (char)code);
    for (size_t i = length_size(code); i-- > 0;)
        buffer_add_byte(out, (char)((uint64_t)payload.length >> (8 * i)));
    buffer_add(out, payload);
    frames->next_opcode = OPCODE_CONTINUATION;
    frames->in_fragments = !is_final;
}

static void pass_payload(struct frames *frames, struct scrub *scrub, struct slice *bytes,
                         struct buffer *out)
{
    AUTO_BUFFER struct buffer settled = {0};
    struct slice piece = *bytes;

    if (piece.length > frames->left)
        piece.length = (size_t)frames->left;
    *bytes = slice_skip(*bytes, piece.length);
    frames->left -= piece.length;

    const bool ends_message = frames->left == 0 && (frames->head[0] & BIT_FINAL) != 0;
    if (is_fragment(frames)) {
        scrub_feed(scrub, &frames->message, piece, ends_message, &settled);
        out->failed |= settled.failed;
        if (settled.length > 0 || ends_message)
            add_fragment(frames, buffer_slice(&settled), ends_message, out);
    } else {
        scrub_feed(scrub, &frames->whole, piece, ends_message, out);
    }
    if (frames->left == 0) {
        frames->in_payload = false;
        frames->head_length = 0;
    }
}

bool frames_feed(struct frames *frames, struct scrub *scrub, struct slice bytes, struct buffer *out)
{
    while (bytes.length > 0) {
        if (!frames->in_payload) {
            if (frames->head_length == FRAMES_HEAD_MAX) /* fed again after a failure */
                return false;
            frames->head[frames->head_length++] = (uint8_t)bytes.at[0];
            bytes = slice_skip(bytes, 1);
            if (frames->head_length < SHORT_HEAD_SIZE ||
                frames->head_length < SHORT_HEAD_SIZE + length_size(frames->head[1]))
                continue;
            if (!begin_frame(frames, out))
                return false;
        }
        pass_payload(frames, scrub, &bytes, out);
    }
    return true;
}

void frames_clear(struct frames *frames)
{
    buffer_wipe(&frames->message);
    buffer_wipe(&frames->whole);
    *frames = (struct frames){0};
}
