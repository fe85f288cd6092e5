#include "policy/net/path.h"

#include <ctype.h>
#include <string.h>

/* Ends each segment of a reading. No segment can hold it, since controls are refused. */
static const char segment_end = '\n';

unsigned path_habits(struct slice path)
{
    unsigned habits = 0;

    for (size_t i = 0; i < path.length; i++) {
        if (path.at[i] == '%')
            return PATH_READINGS - 1;
        if (path.at[i] == '\\')
            habits |= PATH_BACKSLASH | PATH_DROPS_EMPTY;
        if (path.at[i] == ';')
            habits |= PATH_DROPS_PARAMS | PATH_DROPS_EMPTY;
        if (path.at[i] == '/' && (i + 1 == path.length || path.at[i + 1] == '/'))
            habits |= PATH_DROPS_EMPTY;
    }
    return habits;
}

static unsigned hex_value(char digit)
{
    return (unsigned)(digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
}

bool path_decode(struct buffer *text, size_t start)
{
    size_t kept = start;
    bool whole = true;

    for (size_t i = start; i < text->length; i++) {
        const char *at = text->at + i;
        if (at[0] == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
            text->at[kept++] = (char)(hex_value(at[1]) << 4 | hex_value(at[2]));
            i += 2;
        } else {
            whole &= at[0] != '%';
            text->at[kept++] = at[0];
        }
    }
    buffer_truncate(text, kept);
    return whole;
}

static bool decode_by_habit(struct buffer *text, size_t start, unsigned habits)
{
    if (!path_decode(text, start))
        return false;
    if (habits & PATH_DECODES_TWICE)
        (void)path_decode(text, start);
    return true;
}

/* Some servers read an overlong UTF-8 form as the "." or "/" that it stands for. */
static bool starts_overlong(struct slice text)
{
    const uint8_t lead = (uint8_t)text.at[0];
    const uint8_t next = text.length > 1 ? (uint8_t)text.at[1] : 0;

    return lead == 0xc0 || lead == 0xc1 ||
           (next == 0x80 && (lead == 0xe0 || lead == 0xf0 || lead >= 0xf8));
}

static bool is_safe_segment(struct slice segment)
{
    size_t dots = 0;
    size_t spaces = 0;

    for (size_t i = 0; i < segment.length; i++) {
        const uint8_t byte = (uint8_t)segment.at[i];
        if (byte < ' ' || byte == 0x7f || starts_overlong(slice_skip(segment, i)))
            return false;
        dots += byte == '.';
        spaces += byte == ' ';
    }
    return dots == 0 || dots > 2 || dots + spaces < segment.length;
}

static bool add_segment(struct slice segment, unsigned habits, struct buffer *out)
{
    const size_t start = out->length;
    struct slice rest = segment;

    if (habits & PATH_DROPS_PARAMS)
        (void)slice_cut(&rest, ';', &segment);
    if (segment.length == 0 && (habits & PATH_DROPS_EMPTY))
        return true;
    buffer_add(out, segment);
    if (out->failed || (!(habits & PATH_DECODES_FIRST) && !decode_by_habit(out, start, habits)) ||
        !is_safe_segment(slice_skip(buffer_slice(out), start)))
        return false;
    buffer_add_byte(out, segment_end);
    return !out->failed;
}

bool path_read(struct slice path, unsigned habits, struct buffer *out)
{
    AUTO_BUFFER struct buffer copy = {0};
    size_t start = 1;

    buffer_truncate(out, 0);
    buffer_add(&copy, path);
    if (copy.failed || !slice_starts(path, "/") ||
        ((habits & PATH_DECODES_FIRST) && !decode_by_habit(&copy, 0, habits)))
        return false;
    for (size_t i = start; i <= copy.length; i++) {
        if (i < copy.length && copy.at[i] != '/' &&
            !(copy.at[i] == '\\' && (habits & PATH_BACKSLASH)))
            continue;
        if (!add_segment((struct slice){copy.at + start, i - start}, habits, out))
            return false;
        start = i + 1;
    }
    return true;
}

static bool same(char a, char b, bool any_case)
{
    return a == b || (any_case && tolower((uint8_t)a) == tolower((uint8_t)b));
}

/* Here and below, a mismatch returns only to the latest wildcard, which bounds the work. */
static bool segment_matches(struct slice pattern, struct slice text, bool any_case)
{
    size_t p = 0;
    size_t after_star = 0;
    size_t resume = 0;

    if (text.length == 0)
        return pattern.length == 0;
    for (size_t t = 0; t < text.length;) {
        if (p < pattern.length && pattern.at[p] == '*') {
            after_star = ++p;
            resume = t;
        } else if (p < pattern.length && same(pattern.at[p], text.at[t], any_case)) {
            p++;
            t++;
        } else if (after_star > 0) {
            p = after_star;
            t = ++resume;
        } else {
            return false;
        }
    }
    while (p < pattern.length && pattern.at[p] == '*')
        p++;
    return p == pattern.length;
}

bool path_matches(struct slice pattern, struct slice path, bool any_case)
{
    struct slice after_stars = {0};
    struct slice resume = {0};
    struct slice wanted;
    struct slice segment;

    while (pattern.length > 0 || path.length > 0) {
        const bool has_wanted = slice_cut(&pattern, segment_end, &wanted);
        if (has_wanted && slice_is(wanted, "**")) {
            after_stars = pattern;
            resume = path;
        } else if (!has_wanted || !slice_cut(&path, segment_end, &segment) ||
                   !segment_matches(wanted, segment, any_case)) {
            if (!slice_cut(&resume, segment_end, &segment))
                return false;
            pattern = after_stars;
            path = resume;
        }
    }
    return true;
}

bool path_is_pattern(struct slice pattern)
{
    AUTO_BUFFER struct buffer reading = {0};
    struct slice rest = pattern;
    struct slice segment;

    for (unsigned habits = 0; habits < PATH_READINGS; habits++)
        if (!path_read(pattern, habits, &reading))
            return false;
    while (rest.length > 0) {
        (void)slice_cut(&rest, '/', &segment);
        if (!slice_is(segment, "**") && memmem(segment.at, segment.length, "**", 2) != NULL)
            return false;
    }
    return !slice_has(pattern, '?') && !slice_has(pattern, '#');
}
