#include "proxy/clients/guesses.h"

#include <string.h>

enum {
    NETWORK_BYTES = 8
};

/* The address's own entry, or else the one with the least left to forgive. */
static struct guesser *find(struct guesses *guesses, const struct address *source, bool *is_own)
{
    struct guesser *least = guesses->at;

    for (struct guesser *each = guesses->at; each < guesses->at + GUESSES_ADDRESSES; each++) {
        *is_own = memcmp(&each->source, source, sizeof(*source)) == 0;
        if (*is_own)
            return each;
        if (each->forgiven_ms < least->forgiven_ms)
            least = each;
    }
    return least;
}

struct guess_answer guesses_answer(struct guesses *guesses, struct guess guess)
{
    struct address source = *guess.source;
    bool is_own = false;

    if (!address_is_ipv4(&source))
        memset(source.bytes + NETWORK_BYTES, 0, sizeof(source.bytes) - NETWORK_BYTES);

    struct guesser *guesser = find(guesses, &source, &is_own);
    const bool is_known = is_own && guesser->forgiven_ms > guess.now_ms;
    if (guess.is_right && (!is_known || (guesser->names & guess.name) == 0))
        return (struct guess_answer){0, true};
    if (!is_known)
        *guesser = (struct guesser){.source = source, .forgiven_ms = guess.now_ms};
    guesser->names |= guess.name;

    const int64_t delay_ms =
        guesser->forgiven_ms - guess.now_ms - (int64_t)(GUESSES_FREE - 1) * GUESSES_INTERVAL_MS;
    if (delay_ms > GUESSES_WAIT_MAX_MS)
        return (struct guess_answer){GUESSES_WAIT_MAX_MS, false};
    if (!guess.is_right)
        guesser->forgiven_ms += GUESSES_INTERVAL_MS;
    return (struct guess_answer){delay_ms > 0 ? delay_ms : 0, guess.is_right};
}
