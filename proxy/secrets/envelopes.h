/*
 * Follows the messages in a body of gRPC, gRPC-Web or Connect. Each has an envelope: a byte of
 * flags, and its length in four. A peer may wait for a whole message before it sends the next, so
 * the scrub must hold nothing back at the end of one. Pure.
 */
#pragma once

#include "policy/base/slice.h"

/* Zero is the start of a body. */
struct envelopes {
    uint8_t prefix_seen;
    uint32_t left; /* of the message; its length so far, while the prefix is read */
};

enum envelopes_place {
    ENVELOPES_UNREADABLE, /* a message is compressed, or the flags are unknown */
    ENVELOPES_WITHIN,
    ENVELOPES_BETWEEN,
};

bool envelopes_are_used_by(struct slice content_type);

/* Says where the body stands after these next bytes. */
enum envelopes_place envelopes_follow(struct envelopes *envelopes, struct slice bytes);
