#include "policy/files/gitconfig.h"

#include <string.h>

struct line {
    struct slice whole;   /* with the lines that continue it */
    struct slice section; /* what is between the brackets of the last heading */
    struct slice key, value;
    bool is_heading;
};

static bool next_line(struct slice *rest, struct line *line)
{
    struct slice part;

    if (rest->length == 0)
        return false;
    line->whole.at = rest->at;
    do
        (void)slice_cut(rest, '\n', &part);
    while (rest->length > 0 && (slice_ends(part, "\\") || slice_ends(part, "\\\r")));
    line->whole.length = (size_t)(part.at - line->whole.at) + part.length;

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

static struct slice plain_value(struct slice value)
{
    struct slice head;

    if (slice_starts(value, "\"")) {
        value = slice_skip(value, 1);
        (void)slice_cut(&value, '"', &head);
        return head;
    }
    (void)slice_cut(&value, '#', &head);
    value = head;
    (void)slice_cut(&value, ';', &head);
    return slice_trim(head);
}

void gitconfig_values(struct slice config, const char *section, const char *key,
                      struct list *values)
{
    struct line line = {0};

    while (next_line(&config, &line)) {
        if (in_section(&line, section) && slice_is_nocase(line.key, key) &&
            plain_value(line.value).length > 0)
            list_add(values, plain_value(line.value));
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
