#include "policy/presets/mirrors.h"

#include <string.h>

#include "policy/config/ini.h"
#include "policy/config/value.h"
#include "policy/net/pattern.h"

static bool is_plain(struct slice text)
{
    for (size_t i = 0; i < text.length; i++)
        if (text.at[i] <= ' ' || text.at[i] >= 0x7f || strchr("\"'<>\\", text.at[i]) != NULL)
            return false;
    return text.length > 0;
}

const char *mirrors_add_url(struct slice url, bool channel, struct list *urls)
{
    AUTO_BUFFER struct buffer clean = {0};
    struct slice scheme;
    struct slice part;
    struct target target;
    struct fault ignored;

    if (!slice_starts(url, "http://") && !slice_starts(url, "https://"))
        return NULL;
    (void)slice_cut(&url, '/', &scheme);
    url = slice_skip(url, 1);
    (void)slice_cut(&url, '?', &part);
    url = part;

    /* A password may hold a slash, so only a scope's "/@" does not end one. */
    const char *at_sign = memrchr(url.at, '@', url.length);
    while (at_sign != NULL && at_sign[-1] == '/')
        at_sign = memrchr(url.at, '@', (size_t)(at_sign - url.at));
    url = slice_skip(url, at_sign != NULL ? (size_t)(at_sign - url.at) + 1 : 0);

    const bool has_path = slice_has(url, '/');
    buffer_printf(&clean, "%.*s//", SLICE_ARGS(scheme));
    while (slice_cut(&url, '/', &part)) {
        if (channel && slice_is(part, "t"))
            (void)slice_cut(&url, '/', &part);
        else
            buffer_printf(&clean, "%.*s/", SLICE_ARGS(part));
    }
    /* conda lists each channel once for each platform, which is the last segment. */
    if (!channel || !has_path)
        buffer_add(&clean, part);
    if (clean.failed || !is_plain(buffer_slice(&clean)) ||
        !pattern_parse_target(&target, buffer_slice(&clean), 0, &ignored))
        return NULL;
    if (urls->count < MIRRORS_URLS_MAX && !list_has(urls, clean.at))
        list_add(urls, buffer_slice(&clean));
    for (size_t i = 0; i < urls->count; i++)
        if (strcmp(urls->at[i], clean.at) == 0)
            return urls->at[i];
    return NULL;
}

/* Moves to the next line, and parts it at its "=". The value is its first word, unquoted. */
static bool next_setting(struct slice *text, struct slice *key, struct slice *value)
{
    struct slice line;

    if (text->length == 0)
        return false;
    (void)slice_cut(text, '\n', &line);
    line.length -= slice_ends(line, "\r");
    (void)slice_cut(&line, '=', key);
    *key = slice_trim(*key);
    if (ini_next_item(&line, false, value) && value->length > 1 &&
        (value->at[0] == '"' || value->at[0] == '\''))
        *value = (struct slice){value->at + 1, value->length - 2};
    return true;
}

/* The main registry comes first, since a variable carries that one. */
void mirrors_of_npm(struct slice text, struct list *urls, struct buffer *settings)
{
    struct slice key;
    struct slice value;
    struct slice scope;

    for (struct slice rest = text; next_setting(&rest, &key, &value);)
        if (slice_is(key, "registry"))
            (void)mirrors_add_url(value, false, urls);
    while (urls->count > 0 && next_setting(&text, &key, &value)) {
        const bool is_scoped = slice_starts(key, "@") && slice_cut(&key, ':', &scope) &&
                               slice_is(key, "registry") && is_plain(scope);
        const char *url = is_scoped ? mirrors_add_url(value, false, urls) : NULL;
        if (url != NULL && settings->length == 0)
            buffer_add_text(settings, "# Scoped registries " MIRRORS_MARK "\n");
        if (url != NULL)
            buffer_printf(settings, "%.*s:registry=%s\n", SLICE_ARGS(scope), url);
    }
}

static void add_cargo_key(struct slice key, struct slice word, struct list *urls,
                          struct buffer *settings)
{
    const char *protocol = slice_starts(word, "sparse+") ? "sparse+" : "";
    const char *url = slice_is(key, "registry") || slice_is(key, "index")
                          ? mirrors_add_url(slice_skip(word, strlen(protocol)), false, urls)
                          : NULL;
    if (url != NULL)
        buffer_printf(settings, "%.*s = \"%s%s\"\n", SLICE_ARGS(key), protocol, url);
    else if (is_plain(word) && (slice_is(key, "replace-with") || slice_is(key, "directory") ||
                                slice_is(key, "local-registry")))
        buffer_printf(settings, "%.*s = \"%.*s\"\n", SLICE_ARGS(key), SLICE_ARGS(word));
}

/* Reads [source.NAME] and [registries.NAME] tables, as cargo's manual writes them. */
void mirrors_of_cargo(struct slice text, struct list *urls, struct buffer *settings)
{
    bool wanted = false;
    struct slice key;
    struct slice value;
    struct slice head;

    buffer_add_text(settings, "# Sources and registries " MIRRORS_MARK "\n");
    while (next_setting(&text, &key, &value)) {
        if (slice_starts(key, "[")) {
            wanted = slice_cut(&key, ']', &head) &&
                     (slice_starts(head, "[source.") || slice_starts(head, "[registries.")) &&
                     value_is_name(slice_skip(head, 1), "-_.\"'");
            if (wanted)
                buffer_printf(settings, "%.*s]\n", SLICE_ARGS(head));
        } else if (wanted) {
            add_cargo_key(key, value, urls, settings);
        }
    }
}

/* Moves `rest` past the first `mark` and keeps what came before. Without one, takes all. */
static bool cut_at(struct slice *rest, const char *mark, struct slice *head)
{
    const char *found = memmem(rest->at, rest->length, mark, strlen(mark));

    *head = (struct slice){rest->at, found != NULL ? (size_t)(found - rest->at) : rest->length};
    *rest = slice_skip(*rest, head->length + strlen(mark));
    return found != NULL;
}

/* The text that follows an opening tag, or nothing. */
static struct slice text_after(struct slice xml, const char *tag)
{
    struct slice text;

    (void)cut_at(&xml, tag, &text);
    (void)cut_at(&xml, "<", &text);
    return slice_trim(text);
}

/* Appends XML without its comments, and with blanks for its line endings. */
static void flatten(struct slice xml, struct buffer *out)
{
    struct slice part;

    while (xml.length > 0) {
        (void)cut_at(&xml, "<!--", &part);
        for (size_t i = 0; i < part.length; i++)
            buffer_add_byte(out, (char)((uint8_t)part.at[i] < ' ' ? ' ' : part.at[i]));
        (void)cut_at(&xml, "-->", &part);
    }
}

void mirrors_of_maven(struct slice text, struct list *urls, struct buffer *settings)
{
    AUTO_BUFFER struct buffer flat = {0};
    struct slice mirror;

    flatten(text, &flat);
    text = buffer_slice(&flat);
    buffer_add_text(settings, "<!-- Mirrors " MIRRORS_MARK " -->\n<settings><mirrors>\n");
    while (cut_at(&text, "<mirror>", &mirror) && cut_at(&text, "</mirror>", &mirror)) {
        /* Maven's own template blocks plain HTTP with a mirror at 0.0.0.0, which is this host. */
        const char *url = slice_is(text_after(mirror, "<blocked>"), "true")
                              ? NULL
                              : mirrors_add_url(text_after(mirror, "<url>"), false, urls);
        const struct slice id = text_after(mirror, "<id>");
        const struct slice of = text_after(mirror, "<mirrorOf>");
        if (url != NULL)
            buffer_printf(settings,
                          "<mirror><id>%.*s</id><mirrorOf>%.*s</mirrorOf><url>%s</url></mirror>\n",
                          SLICE_ARGS(id), SLICE_ARGS(of), url);
    }
    buffer_add_text(settings, "</mirrors></settings>\n");
    settings->failed |= flat.failed;
}
