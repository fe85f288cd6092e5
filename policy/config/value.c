#include "policy/config/value.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/naming.h"
#include "policy/base/spelling.h"
#include "policy/config/policy.h"
#include "policy/net/path.h"

enum {
    FRACTION_DIGITS_MAX = 2, /* three would be a thousands separator to many people */
};

#define AMOUNT_MAX (UINT64_C(1) << 56)
#define DURATION_MAX_MS (UINT64_C(3650) * 86400000)

struct unit {
    const char *spellings;
    uint64_t worth;
};

static const struct unit times[] = {
    {"ms", 1},
    {"s sec secs second seconds", 1000},
    {"m min mins minute minutes", 60000},
    {"h hr hrs hour hours", 3600000},
    {"d day days", 86400000},
    {NULL, 1000},
};

static const struct unit sizes[] = {
    {"b byte bytes", 1},
    {"k kb ki kib", UINT64_C(1) << 10},
    {"m mb mi mib", UINT64_C(1) << 20},
    {"g gb gi gib", UINT64_C(1) << 30},
    {"t tb ti tib", UINT64_C(1) << 40},
    {NULL, 1},
};

static struct slice take_while(struct slice *rest, int (*wanted)(int))
{
    struct slice taken = {rest->at, 0};

    while (taken.length < rest->length && wanted((uint8_t)rest->at[taken.length]))
        taken.length++;
    *rest = slice_skip(*rest, taken.length);
    return taken;
}

/*
 * Returns a unit's multiplier, or 0 if it is unknown. The last entry of `units` is for a number
 * with no unit.
 */
static uint64_t multiplier_of(struct slice typed, const struct unit *units)
{
    char name[16];

    for (; units->spellings != NULL; units++) {
        struct slice rest = slice_of(units->spellings);
        struct slice spelling;
        while (rest.length > 0) {
            (void)slice_cut(&rest, ' ', &spelling);
            if (slice_copy(spelling, name, sizeof(name)) && slice_is_nocase(typed, name))
                return units->worth;
        }
    }
    return typed.length == 0 ? units->worth : 0;
}

/* Reads one number and its unit from the start of `rest`. */
static bool take_amount(struct slice *rest, const struct unit *units, bool may_be_bare,
                        uint64_t *amount)
{
    uint64_t whole = 0;
    uint64_t hundredths = 0;

    if (!slice_number(take_while(rest, isdigit), AMOUNT_MAX, &whole))
        return false;
    if (slice_starts(*rest, ".")) {
        *rest = slice_skip(*rest, 1);
        const struct slice digits = take_while(rest, isdigit);
        if (digits.length > FRACTION_DIGITS_MAX || !slice_number(digits, 99, &hundredths))
            return false;
        hundredths *= digits.length == 1 ? 10 : 1;
    }
    *rest = slice_trim(*rest);

    const struct slice unit = take_while(rest, isalpha);
    const uint64_t worth = multiplier_of(unit, units);
    *rest = slice_trim(*rest);
    if (worth == 0 || whole > AMOUNT_MAX / worth ||
        (unit.length == 0 && (!may_be_bare || rest->length > 0)))
        return false;
    *amount = whole * worth + hundredths * worth / 100;
    return true;
}

bool value_duration(struct slice text, uint64_t *ms, struct fault *fault)
{
    struct slice rest = text;
    uint64_t sum = 0;
    uint64_t part = 0;

    while (take_amount(&rest, times, rest.at == text.at, &part) && part <= DURATION_MAX_MS - sum) {
        sum += part;
        if (rest.length == 0 && sum > 0) {
            *ms = sum;
            return true;
        }
    }
    return fault_set(
        fault,
        "\"%.*s\" is not a length of time from 1ms to 3650d: write one like 90s, 10m or 1h30m",
        SLICE_ARGS(text));
}

bool value_size(struct slice text, uint64_t *bytes, struct fault *fault)
{
    struct slice rest = text;

    return (take_amount(&rest, sizes, true, bytes) && rest.length == 0 && *bytes > 0) ||
           fault_set(fault, "\"%.*s\" is not a size: write one like 512M or 4G", SLICE_ARGS(text));
}

bool value_count(struct slice text, uint64_t least, uint64_t most, uint64_t *count,
                 struct fault *fault)
{
    return (slice_number(text, most, count) && *count >= least) ||
           fault_set(fault, "\"%.*s\" is not a whole number from %" PRIu64 " to %" PRIu64,
                     SLICE_ARGS(text), least, most);
}

bool value_port_mapping(struct slice text, struct port_mapping *mapping, struct fault *fault)
{
    struct slice second = text, first;
    uint64_t host_port = 0, port = 0;

    if (!slice_cut(&second, ':', &first))
        second = first;
    if (!slice_number(first, UINT16_MAX, &host_port) || !slice_number(second, UINT16_MAX, &port) ||
        host_port == 0 || port == 0)
        return fault_set(fault,
                         "\"%.*s\" is not PORT or HOST_PORT:PORT, each from 1 to 65535; ports are "
                         "published on loopback only",
                         SLICE_ARGS(text));
    *mapping = (struct port_mapping){(uint16_t)host_port, (uint16_t)port};
    return true;
}

bool value_same_word(struct slice typed, const char *known)
{
    for (size_t i = 0; i < typed.length; i++) {
        if (typed.at[i] == '-' || typed.at[i] == '_')
            continue;
        known += *known == '-' || *known == '_';
        if (*known == '\0' || tolower((uint8_t)typed.at[i]) != *known++)
            return false;
    }
    return *known == '\0';
}

bool value_choice(struct slice text, const char *const *choices, size_t *index, struct fault *fault)
{
    AUTO_BUFFER struct buffer all = {0};
    struct spelling spelling = {.typed = text};

    for (*index = 0; choices[*index] != NULL; ++*index)
        if (value_same_word(text, choices[*index]))
            return true;
    for (size_t i = 0; choices[i] != NULL; i++) {
        spelling_offer(&spelling, choices[i]);
        buffer_printf(&all, "%s%s", i > 0 ? " | " : "", choices[i]);
    }
    if (!spelling_is_close(&spelling))
        return fault_set(fault, "unknown value \"%.*s\". It is one of: %s", SLICE_ARGS(text),
                         buffer_text(&all));
    return fault_set(fault, "unknown value \"%.*s\"; did you mean \"%s\"? It is one of: %s",
                     SLICE_ARGS(text), spelling.nearest, buffer_text(&all));
}

bool value_boolean(struct slice text, bool *value, struct fault *fault)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    size_t index = 0;

    if (!value_choice(text, words, &index, fault))
        return false;
    *value = index % 2 == 1;
    return true;
}

bool value_is_name(struct slice text, const char *others)
{
    for (size_t i = 0; i < text.length; i++)
        if (!isalnum((uint8_t)text.at[i]) &&
            (text.at[i] == '\0' || strchr(others, text.at[i]) == NULL))
            return false;
    return text.length > 0 && text.length <= VALUE_NAME_MAX && text.at[0] != '-' &&
           text.at[0] != '.';
}

static int is_variable_byte(int byte)
{
    return isalnum(byte) || byte == '_';
}

bool value_is_variable_name(struct slice text)
{
    struct slice rest = text;

    return take_while(&rest, is_variable_byte).length > 0 && rest.length == 0 &&
           !isdigit((uint8_t)text.at[0]);
}

/* `rest` starts just after a $. */
static bool expand_variable(struct slice *rest, const char *home, struct buffer *out,
                            struct fault *fault)
{
    const bool braces = slice_starts(*rest, "{");
    char name[VALUE_NAME_MAX + 1];

    *rest = slice_skip(*rest, braces);

    const struct slice typed = take_while(rest, is_variable_byte);
    errno = EINVAL;
    if (!slice_copy(typed, name, sizeof(name)))
        return fault_set(fault, "a variable's name is longer than %d bytes", VALUE_NAME_MAX);
    if (!value_is_variable_name(typed) || (braces && !slice_starts(*rest, "}")))
        return fault_set(fault, "a $ starts $NAME or ${NAME}: write $$ for the character itself");
    *rest = slice_skip(*rest, braces);

    const char *value = strcmp(name, "HOME") == 0 ? home : getenv(name);
    errno = ENOENT;
    if (value == NULL || value[0] == '\0')
        return fault_set(fault, "$%s is not set", name);
    buffer_add_text(out, value);
    return true;
}

bool value_expand(struct slice text, const char *home, struct buffer *out, struct fault *fault)
{
    AUTO_BUFFER struct buffer typed = {0};
    struct slice plain;

    buffer_add(&typed, text);
    if (typed.length > 0)
        naming_use_slashes(typed.at);
    out->failed |= typed.failed;
    text = buffer_slice(&typed);
    if (slice_is(text, "~") || slice_starts(text, "~/")) {
        buffer_add_text(out, home);
        text = slice_skip(text, 1);
    } else if (slice_starts(text, "~")) {
        errno = EINVAL;
        return fault_set(fault, "\"%.*s\": only ~/ is expanded; write the whole path",
                         SLICE_ARGS(text));
    }
    while (slice_cut(&text, '$', &plain)) {
        buffer_add(out, plain);
        if (slice_starts(text, "$")) {
            buffer_add_byte(out, '$');
            text = slice_skip(text, 1);
        } else if (!expand_variable(&text, home, out, fault)) {
            return false;
        }
    }
    buffer_add(out, plain);
    errno = ENOMEM;
    return out->failed ? fault_memory(fault) : naming_accept(out, fault);
}

void value_tidy_path(struct buffer *path)
{
    const size_t drive = naming_drive_length(buffer_text(path));
    struct slice rest = slice_skip(buffer_slice(path), drive);
    struct slice part;
    size_t kept = drive;

    while (rest.length > 0) {
        (void)slice_cut(&rest, '/', &part);
        if (slice_is(part, "..")) {
            const char *slash = memrchr(path->at, '/', kept);
            kept = slash != NULL ? (size_t)(slash - path->at) : drive;
        } else if (part.length > 0 && !slice_is(part, ".")) {
            path->at[kept++] = '/';
            memmove(path->at + kept, part.at, part.length);
            kept += part.length;
        }
    }
    buffer_truncate(path, kept > 0 ? kept : 1);
}

bool value_decode(struct slice text, struct buffer *out)
{
    const size_t start = out->length;

    buffer_add(out, text);
    if (out->failed || !path_decode(out, start))
        return false;
    for (size_t i = start; i < out->length; i++)
        if (iscntrl((uint8_t)out->at[i]))
            return false;
    return true;
}
