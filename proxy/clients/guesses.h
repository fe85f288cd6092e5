/*
 * Slows the guessing of passwords, for each source address. Pure, and its caller locks it.
 *
 * An address that has used up its free mistakes has each further password take a turn. A right one
 * waits as long as a wrong one would, or else the lack of a quick answer would tell a guesser as
 * much as the answer. Only the names that it has been guessing at wait like that, so the other
 * clients behind that address are not slowed.
 */
#pragma once

#include "policy/net/target.h"

enum {
    GUESSES_FREE = 10,
    GUESSES_INTERVAL_MS = 500, /* between turns; one mistake is forgiven in the same time */
    GUESSES_WAIT_MAX_MS = 5000,
    GUESSES_ADDRESSES = 256,
};

/* Zero is none. */
struct guesses {
    struct guesser {
        struct address source; /* of IPv6, the /64, as one machine has all of it */
        int64_t forgiven_ms;   /* when all its mistakes will be */
        uint64_t names;        /* a bit for each that it has guessed at */
    } at[GUESSES_ADDRESSES];
};

struct guess {
    const struct address *source;
    uint64_t name; /* the bit of its account, or 0 for a name that has none */
    bool is_right;
    int64_t now_ms;
};

struct guess_answer {
    int64_t delay_ms;
    bool is_right; /* false for any password whose turn is too far off */
};

struct guess_answer guesses_answer(struct guesses *guesses, struct guess guess);
