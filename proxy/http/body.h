/* Finds where a message's body ends, and takes the chunked coding off it. Pure. */
#pragma once

#include "proxy/http/head.h"

enum {
    BODY_CHUNK_LINE_MAX = 4096,
    BODY_TRAILERS_MAX = 8192,
};

enum body_framing {
    BODY_NONE,
    BODY_LENGTH,
    BODY_CHUNKED,
    BODY_UNTIL_CLOSE,
};

enum body_state {
    BODY_DONE,
    BODY_IN_DATA,
    BODY_AT_SIZE,
    BODY_AFTER_DATA,
    BODY_IN_TRAILERS,
};

struct body {
    enum body_framing framing;
    enum body_state state;
    uint64_t left; /* of the body, the chunk, or the room for trailers */
};

/* What follows a head with no length, or a change of protocol. */
#define BODY_ENDLESS ((struct body){.framing = BODY_UNTIL_CLOSE, .state = BODY_IN_DATA})

/* Both are false, and set the head's `problem`, for framing that could be read in two ways. */
bool body_of_request(struct body *body, struct http_head *head);
bool body_of_response(struct body *body, struct http_head *head, bool answers_head);

enum body_step {
    BODY_BROKEN,
    BODY_NEEDS_MORE,
    BODY_DATA,
    BODY_TRAILER,
    BODY_END,
};

/* Moves `input` past the next piece: some data, or one trailer line without its line end. */
enum body_step body_next(struct body *body, struct slice *input, struct slice *piece);
