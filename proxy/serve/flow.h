/* Streams one HTTP message's body from one peer to the other, in constant memory. */
#pragma once

#include "proxy/http/body.h"
#include "proxy/secrets/swap.h"
#include "proxy/serve/channel.h"

enum flow_state {
    FLOW_OPEN,
    FLOW_DONE,   /* all of it has been handed to the sink */
    FLOW_BROKEN, /* its framing is wrong, or it cannot be scrubbed */
    FLOW_CUT,    /* the source ended or failed too soon */
    FLOW_DEAF,   /* the sink takes no more */
};

/* The caller sets the fields of the first group and zeroes the rest. */
struct flow {
    struct channel from, to;
    struct body body;
    bool chunked;      /* toward an HTTP/1 sink */
    bool is_response;  /* then the swap scrubs it, and otherwise only watches it */
    struct swap *swap; /* or NULL */
    struct buffer out; /* what goes out with the first of the body: the head */

    enum flow_state state;
    bool has_begun, has_closed_data;
    struct buffer trailers; /* for an HTTP/2 sink, which takes them all at once */
    uint64_t bytes;
};

/* Moves what can be moved now. The streams' handlers run when there is more to do. */
void flow_pump(struct flow *flow);

void flow_release(struct flow *flow);
