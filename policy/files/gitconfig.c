#include "policy/files/gitconfig.h"

#include <string.h>

struct line {
    struct slice whole;   /* with the lines that continue it */
    struct slice section; /* what is between the brackets of the last heading */
    struct slice key, value;
    bool is_heading;
};

/* A backslash carries a line on, unless it is itself escaped or stands in a comment. */
static size_t line_length(struct slice text)
{
    bool quoted = false;
    bool comment = false;
    size_t at = 0;

    for (; at < text.length && text.at[at] != '\n'; at++) {
        const char byte = text.at[at];
        if (byte == '\\' && !comment && at + 1 < text.length)
            at += slice_starts(slice_skip(text, at + 1), "\r\n") ? 2 : 1;
        quoted ^= byte == '"';
        comment |= !quoted && (byte == '#' || byte == ';');
    }
    return at;
}

static bool next_line(struct slice *rest, struct line *line)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";

    if (line->whole.at == NULL && slice_starts(*rest, byte_order_mark))
        *rest = slice_skip(*rest, strlen(byte_order_mark));
    if (rest->length == 0)
        return false;
    line->whole = (struct slice){rest->at, line_length(*rest)};
    *rest = slice_skip(*rest, line->whole.length + (line->whole.length < rest->length));

    struct slice text = slice_trim(line->whole);
    if (slice_ends(text, "\r"))
        text.length--;
    line->is_heading = slice_starts(text, "[");
    if (line->is_heading) {
        text = slice_skip(text, 1);
        (void)slice_cut(&text, ']', &line->section);
    }
    (void)slice_cut(&text, '=', &line->key);
    line->key = slice_trim(line->key);
    line->value = slice_trim(text);
    return true;
}

static bool mentions(struct slice text, const char *word)
{
    const size_t length = strlen(word);

    for (size_t at = 0; at + length <= text.length; at++) {
        if (slice_is_nocase((struct slice){text.at + at, length}, word))
            return true;
    }
    return false;
}

static bool in_section(const struct line *line, const char *name)
{
    const size_t length = strlen(name);

    return line->section.length >= length &&
           slice_is_nocase((struct slice){line->section.at, length}, name);
}

/* Takes what follows a backslash from the start of `rest`. */
static void add_escaped(struct slice *rest, struct buffer *out)
{
    static const char letters[] = {'n', 't', 'b'};
    static const char meanings[] = {'\n', '\t', '\b'};

    *rest = slice_skip(*rest, slice_starts(*rest, "\r\n"));
    if (rest->length == 0)
        return;

    const char *letter = memchr(letters, rest->at[0], sizeof(letters));
    if (rest->at[0] != '\n')
        buffer_add(out, (struct slice){letter ? &meanings[letter - letters] : rest->at, 1});
    *rest = slice_skip(*rest, 1);
}

/* Without its quotes and escapes, its comment, and the blanks around it. */
static void add_plain_value(struct slice value, struct buffer *out)
{
    bool quoted = false;
    size_t kept = 0;

    while (value.length > 0 && (quoted || (value.at[0] != '#' && value.at[0] != ';'))) {
        const char byte = value.at[0];
        const bool spacing = !quoted && (byte == ' ' || byte == '\t' || byte == '\r');
        value = slice_skip(value, 1);
        if (byte == '"')
            quoted = !quoted;
        else if (byte == '\\')
            add_escaped(&value, out);
        else if (!spacing || out->length > 0)
            buffer_add_byte(out, byte);
        if (!spacing)
            kept = out->length;
    }
    buffer_truncate(out, kept);
}

void gitconfig_values(struct slice config, const char *section, const char *key,
                      struct list *values)
{
    struct line line = {0};

    while (next_line(&config, &line)) {
        AUTO_BUFFER struct buffer value = {0};
        if (in_section(&line, section) && slice_is_nocase(line.key, key))
            add_plain_value(line.value, &value);
        if (value.length > 0)
            list_add(values, buffer_slice(&value));
        values->failed |= value.failed;
    }
}

static bool has_url_with(struct slice text, const char *mark)
{
    const char *at;

    if (!mentions(text, "http"))
        return false;
    while ((at = memmem(text.at, text.length, "://", 3)) != NULL) {
        struct slice authority;
        text = slice_skip(text, (size_t)(at - text.at) + 3);
        struct slice rest = text;
        (void)slice_cut(&rest, '/', &authority);
        if (mentions(authority, "@") && mentions(authority, mark))
            return true;
    }
    return false;
}

/* In an http URL even a lone user name may be a token. */
static bool has_url_with_user(struct slice text)
{
    return has_url_with(text, "@");
}

static bool may_hold_credential(const struct line *line)
{
    static const char *const words[] = {"token",       "pass",   "secret", "apikey", "api-key",
                                        "extraheader", "cookie", "oauth",  "proxy"};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (mentions(line->key, words[i]))
            return true;
    }
    return slice_starts(line->key, "#") || slice_starts(line->key, ";") ||
           in_section(line, "credential") || has_url_with_user(line->section) ||
           has_url_with_user(line->whole);
}

void gitconfig_without_credentials(struct slice config, struct buffer *out)
{
    struct line line = {.section = slice_of("")};

    while (next_line(&config, &line)) {
        if (!may_hold_credential(&line))
            buffer_printf(out, "%.*s\n", SLICE_ARGS(line.whole));
        else if (line.is_heading && !has_url_with_user(line.section))
            buffer_printf(out, "[%.*s]\n", SLICE_ARGS(line.section));
    }
}

bool gitconfig_holds_credential(struct slice config)
{
    struct line line = {0};

    while (next_line(&config, &line)) {
        if (has_url_with(line.whole, ":") ||
            (slice_is_nocase(line.key, "extraHeader") && mentions(line.value, "authorization")))
            return true;
    }
    return false;
}
