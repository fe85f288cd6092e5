/* Scrubs the messages that a WebSocket server sends (RFC 6455), across frames and fragments. */
#pragma once

#include "proxy/secrets/scrub.h"

enum {
    FRAMES_HEAD_MAX = 10
};

/* Zero is the start of a connection. */
struct frames {
    uint8_t head[FRAMES_HEAD_MAX];
    size_t head_length;
    bool in_payload;
    uint64_t left;

    bool in_fragments;
    uint8_t next_opcode;   /* of the next fragment to be passed on */
    struct buffer message; /* held back from a fragmented message */
    struct buffer whole;   /* and from any other frame */
};

/* False for frames that cannot be read as they are: masked, compressed or out of order. */
bool frames_feed(struct frames *frames, struct scrub *scrub, struct slice bytes,
                 struct buffer *out);

void frames_clear(struct frames *frames);
