#include "policy/base/spelling.h"

#include <ctype.h>

/* Longer words are compared by their beginnings. */
enum {
    WORD_MAX = 48
};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours, each at a cost of one. */
static size_t edit_distance(struct slice a, struct slice b)
{
    size_t cost[WORD_MAX + 1][WORD_MAX + 1];
    const size_t rows = least(a.length, WORD_MAX);
    const size_t columns = least(b.length, WORD_MAX);

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = least(least(cost[i - 1][j], cost[i][j - 1]) + 1,
                               cost[i - 1][j - 1] + !same(a.at[i - 1], b.at[j - 1]));
            if (i > 1 && j > 1 && same(a.at[i - 1], b.at[j - 2]) && same(a.at[i - 2], b.at[j - 1]))
                cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

void spelling_offer(struct spelling *spelling, const char *known)
{
    const size_t distance = edit_distance(spelling->typed, slice_of(known));

    if (spelling->nearest == NULL || distance < spelling->distance) {
        spelling->nearest = known;
        spelling->distance = distance;
    }
}

bool spelling_is_close(const struct spelling *spelling)
{
    return spelling->nearest != NULL && spelling->distance <= 1 + spelling->typed.length / 3;
}
