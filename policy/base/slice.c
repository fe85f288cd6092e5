#include "policy/base/slice.h"

#include <string.h>
#include <strings.h>

bool slice_is_nocase(struct slice slice, const char *text)
{
    return slice.length == strlen(text) &&
           (slice.length == 0 || strncasecmp(slice.at, text, slice.length) == 0);
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

struct slice slice_trim(struct slice slice)
{
    while (slice.length > 0 && is_blank(slice.at[0]))
        slice = slice_skip(slice, 1);
    while (slice.length > 0 && is_blank(slice.at[slice.length - 1]))
        slice.length--;
    return slice;
}

bool slice_cut(struct slice *rest, char separator, struct slice *head)
{
    const char *found = rest->length > 0 ? memchr(rest->at, separator, rest->length) : NULL;
    const size_t length = found != NULL ? (size_t)(found - rest->at) : rest->length;

    *head = (struct slice){rest->at, length};
    *rest = slice_skip(*rest, length + 1);
    return found != NULL;
}

bool slice_number(struct slice slice, uint64_t most, uint64_t *value)
{
    uint64_t sum = 0;

    if (slice.length == 0)
        return false;
    for (size_t i = 0; i < slice.length; i++) {
        if (slice.at[i] < '0' || slice.at[i] > '9')
            return false;
        const uint64_t digit = (uint64_t)(slice.at[i] - '0');
        if (digit > most || sum > (most - digit) / 10)
            return false;
        sum = sum * 10 + digit;
    }
    *value = sum;
    return true;
}

bool slice_copy(struct slice slice, char *out, size_t size)
{
    const size_t length = slice.length < size ? slice.length : size - 1;

    if (length > 0)
        memcpy(out, slice.at, length);
    out[length] = '\0';
    return length == slice.length;
}
