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

static struct slice take_word(struct slice *line)
{
    struct slice word = {line->at, 0};

    *line = slice_trim(*line);
    if (slice_starts(*line, "\"") || slice_starts(*line, "'")) {
        const char quote = line->at[0];
        *line = slice_skip(*line, 1);
        (void)slice_cut(line, quote, &word);
        return word;
    }
    for (word.at = line->at; word.length < line->length; word.length++)
        if (strchr(" \t\r", word.at[word.length]) != NULL)
            break;
    *line = slice_skip(*line, word.length);
    return word;
}

/* Moves to the next line, which may be `key = value`, `key: value` or `key value`, with quotes. */
static bool next_pair(struct slice *text, struct slice *key, struct slice *value, size_t *indent)
{
    struct slice line;

    if (text->length == 0)
        return false;
    (void)slice_cut(text, '\n', &line);
    for (*indent = 0; *indent < line.length && line.at[*indent] == ' ';)
        ++*indent;
    *key = take_word(&line);
    key->length -= slice_ends(*key, ":");
    line = slice_trim(line);
    line = slice_skip(line, slice_starts(line, "=") || slice_starts(line, ":"));
    *value = take_word(&line);
    return true;
}

static bool add_main_registry(struct slice text, const char *name, size_t indent_most,
                              struct list *urls)
{
    struct slice key;
    struct slice value;
    size_t indent;

    while (next_pair(&text, &key, &value, &indent))
        if (slice_is(key, name) && indent <= indent_most)
            (void)mirrors_add_url(value, false, urls);
    return urls->count > 0;
}

/* Copies each @SCOPE:registry line, with `quote` round both sides and `joint` between them. */
static bool read_scopes(struct slice text, const char *quote, char joint, struct list *urls,
                        struct buffer *settings)
{
    const bool has_main = add_main_registry(text, "registry", 2, urls);
    struct slice key;
    struct slice value;
    size_t indent;

    while (next_pair(&text, &key, &value, &indent)) {
        /* pnpm always lists its built-in scope for JSR, which most users never touch. */
        const bool is_scoped = slice_starts(key, "@") && slice_ends(key, ":registry") &&
                               is_plain(key) && !slice_ends(value, ".jsr.io/");
        const char *url = is_scoped ? mirrors_add_url(value, false, urls) : NULL;
        if (url != NULL && settings->length == 0)
            buffer_add_text(settings, "# Scoped registries " MIRRORS_MARK "\n");
        if (url != NULL)
            buffer_printf(settings, "%s%.*s%s%c%s%s%s\n", quote, SLICE_ARGS(key), quote, joint,
                          quote, url, quote);
    }
    return has_main;
}

bool mirrors_of_npm(struct slice text, struct list *urls, struct buffer *settings)
{
    return read_scopes(text, "", '=', urls, settings);
}

bool mirrors_of_yarn_classic(struct slice text, struct list *urls, struct buffer *settings)
{
    return read_scopes(text, "\"", ' ', urls, settings);
}

/* Reads npmScopes in the block style that `yarn config set` writes. */
bool mirrors_of_yarn(struct slice text, struct list *urls, struct buffer *settings)
{
    const bool has_main = add_main_registry(text, "npmRegistryServer", 0, urls);
    bool in_scopes = false;
    struct slice scope = {0};
    struct slice key;
    struct slice value;
    size_t indent;

    while (next_pair(&text, &key, &value, &indent)) {
        if (key.length == 0 || key.at[0] == '#')
            continue;
        if (indent == 0)
            in_scopes = slice_is(key, "npmScopes");
        else if (value.length == 0)
            scope = key;

        const bool is_scoped = in_scopes && is_plain(scope) && slice_is(key, "npmRegistryServer");
        const char *url = is_scoped ? mirrors_add_url(value, false, urls) : NULL;
        if (url != NULL && settings->length == 0)
            buffer_add_text(settings, "# Scoped registries " MIRRORS_MARK "\nnpmScopes:\n");
        if (url != NULL)
            buffer_printf(settings, "  \"%.*s\":\n    npmRegistryServer: \"%s\"\n",
                          SLICE_ARGS(scope), url);
    }
    return has_main;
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
bool mirrors_of_cargo(struct slice text, struct list *urls, struct buffer *settings)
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
    return false;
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

bool mirrors_of_maven(struct slice text, struct list *urls, struct buffer *settings)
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
    return false;
}
