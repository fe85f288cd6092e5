/* Moves one direction of a tunnel: small amounts by copying, bulk by splice. */
#pragma once

#include "proxy/net/pipes.h"
#include "proxy/net/stream.h"

enum relay_state {
    RELAY_OPEN,
    RELAY_ENDED, /* the source has ended and all of it is delivered; the end is not yet passed on */
    RELAY_DEAF,  /* the sink takes no more, though it may still have something to say */
    RELAY_RESET, /* the source failed */
};

/* Starts as zero. */
struct relay {
    struct pipe *pipe; /* only while it holds bytes */
    uint64_t bytes;
    enum relay_state state;
    bool bulk;
};

/* Moves what can be moved now. The streams' handlers run when there is more to do. */
void relay_pump(struct relay *relay, struct stream *from, struct stream *to, struct pipes *pipes);

void relay_release(struct relay *relay, struct pipes *pipes);
