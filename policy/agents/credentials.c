#include "policy/agents/credentials.h"

#include <ctype.h>
#include <string.h>

enum {
    RANDOM_PART_MIN = 6,
    PASSWORD_MIN = 8, /* outside settings, a shorter one is taken for an example */
    RANDOM_RUN_MIN = 20,
    UUID_LENGTH = 36,
};

/* How readily text is taken for a credential. Prose and code are full of examples. */
enum suspicion {
    IN_PROSE,
    IN_SETTING,
    IN_ARGUMENT, /* what a server is started or called with: whatever looks random is a key */
};

/* Tools tell kinds of token apart by these, and refuse one that has none. Longer ones first. */
static const char *const known_prefixes[] = {
    "sk-ant-api03-", "sk-ant-oat01-", "sk-ant-admin01-",
    "sk-ant-",       "sk-proj-",      "sk-svcacct-",
    "sk-admin-",     "sk-or-v1-",     "sk-",
    "sk_live_",      "sk_test_",      "rk_live_",
    "rk_test_",      "github_pat_",   "ghp_",
    "gho_",          "ghu_",          "ghs_",
    "ghr_",          "glpat-",        "gldt-",
    "glrt-",         "xoxb-",         "xoxp-",
    "xapp-",         "hf_",           "npm_",
    "pypi-",         "AIza",          "ya29.",
    "gsk_",          "xai-",          "dckr_pat_",
    "dop_v1_",       "lin_api_",
};

/* A name that ends in one of these words is a credential's. */
static const char *const telling_words[] = {
    "token",  "secret", "password",      "passwd",     "passphrase",  "pass",
    "pwd",    "pat",    "key",           "apikey",     "keys",        "auth",
    "bearer", "cookie", "authorization", "credential", "credentials", NULL};

/* Alone, these more often name a keystroke, a method or another variable. */
static const char *const vague_names[] = {"key", "keys",    "auth",          "pass",
                                          "pwd", "env_key", "authToken_env", NULL};

/* What follows a name with one of these endings may look random, and is no secret. */
static const char *const public_endings[] = {"id",   "project", "account",  "model",
                                             "hash", "sha",     "endpoint", NULL};

static const char *const schemes[] = {"bearer", "basic", "token", NULL};
static const char *const variable_groups[] = {"env", "environment", "set", "query_params", NULL};
static const char *const header_groups[] = {"headers", "http_headers", NULL};
static const char *const arguments[] = {"args", "command", "url", "httpUrl", "serverUrl", NULL};
static const char *const harmless_headers[] = {"Accept", "Content-Type", "User-Agent", NULL};

static bool is_among(struct slice word, const char *const *words)
{
    while (*words != NULL && !slice_is_nocase(word, *words))
        words++;
    return *words != NULL;
}

static bool is_one_of(char byte, const char *bytes)
{
    return slice_has(slice_of(bytes), byte);
}

size_t credentials_prefix_length(struct slice value)
{
    for (size_t i = 0; i < COUNT_OF(known_prefixes); i++) {
        const size_t length = strlen(known_prefixes[i]);
        if (slice_starts(value, known_prefixes[i]) && value.length >= length + RANDOM_PART_MIN)
            return length;
    }
    return 0;
}

/* Of API_KEY, api-key or apiKey, the "key". */
static struct slice last_word(struct slice name)
{
    size_t start = name.length;

    while (start > 0 && isalpha((uint8_t)name.at[start - 1])) {
        start--;
        if (start > 0 && isupper((uint8_t)name.at[start]) && islower((uint8_t)name.at[start - 1]))
            break;
    }
    return slice_skip(name, start);
}

static bool is_telling(struct slice name)
{
    const struct slice word = last_word(name);

    /* As in PGPASSWORD. */
    return is_among(word, telling_words) || slice_ends(word, "PASSWORD") ||
           slice_ends(word, "TOKEN") || slice_ends(word, "SECRET");
}

static bool is_uuid(struct slice word)
{
    for (size_t i = 0; i < word.length; i++)
        if (i == 8 || i == 13 || i == 18 || i == 23 ? word.at[i] != '-'
                                                    : !isxdigit((uint8_t)word.at[i]))
            return false;
    return word.length == UUID_LENGTH;
}

static bool mixes_digits_and_letters(struct slice text)
{
    bool has_digit = false, has_letter = false;

    for (size_t i = 0; i < text.length; i++) {
        has_digit |= isdigit((uint8_t)text.at[i]) != 0;
        has_letter |= isalpha((uint8_t)text.at[i]) != 0;
    }
    return has_digit && has_letter;
}

static bool looks_random(struct slice text)
{
    for (size_t start = 0, end = 0; start < text.length; start = ++end) {
        while (end < text.length && isalnum((uint8_t)text.at[end]))
            end++;
        if (end - start >= RANDOM_RUN_MIN &&
            mixes_digits_and_letters((struct slice){text.at + start, end - start}))
            return true;
    }
    return is_uuid(text);
}

static bool is_known_token(struct slice word, enum suspicion suspicion)
{
    const struct slice tail = slice_skip(word, credentials_prefix_length(word));

    if (slice_starts(word, "eyJ") || slice_starts(word, "AKIA")) /* a JSON Web Token; AWS */
        return looks_random(word);
    return tail.length < word.length && mixes_digits_and_letters(tail) &&
           tail.length >= (suspicion == IN_PROSE ? RANDOM_RUN_MIN : PASSWORD_MIN);
}

/* Whether a value stands for another: a variable, a file, a pattern, a version or a switch. */
static bool is_reference(struct slice value)
{
    static const char *const switches[] = {"true", "false", "none", CREDENTIALS_LEFT_OUT, NULL};
    struct slice rest = value;
    struct slice scheme;
    size_t digits = 0;

    if (slice_cut(&rest, ' ', &scheme) && is_among(scheme, schemes))
        value = rest;
    while (digits < value.length && is_one_of(value.at[digits], "0123456789."))
        digits++;
    return value.length == 0 || is_one_of(value.at[0], "${<*~^") || slice_starts(value, "./") ||
           (value.at[0] == '/' && !looks_random(value)) || is_among(value, switches) ||
           (digits == value.length && (digits < RANDOM_PART_MIN || slice_has(value, '.')));
}

static struct slice take_until(struct slice text, const char *ends)
{
    struct slice taken = {text.at, 0};

    while (taken.length < text.length && !is_one_of(text.at[taken.length], ends))
        taken.length++;
    return taken;
}

static struct slice skip_any(struct slice text, const char *bytes)
{
    while (text.length > 0 && is_one_of(text.at[0], bytes))
        text = slice_skip(text, 1);
    return text;
}

/* The value in NAME=VALUE, NAME: VALUE, --NAME VALUE or Bearer VALUE, if it is a credential. */
static struct slice find_assigned(struct slice name, struct slice rest, enum suspicion suspicion)
{
    static const char ends[] = " \t\r\n\"'`&,;()\\";
    const struct slice none = {0};
    const bool is_option = name.at[0] == '-' || slice_is(name, "Bearer");

    rest = skip_any(rest, "\"'");
    /* A colon with no blank is a header's only after a capital: secret:rotate is a script. */
    if (!is_telling(name) || !(slice_starts(skip_any(rest, " "), "=") || slice_starts(rest, ": ") ||
                               (is_option && slice_starts(rest, " ")) ||
                               (slice_starts(rest, ":") && isupper((uint8_t)name.at[0]))))
        return none;
    rest = skip_any(rest, " =:\"'");

    struct slice value = take_until(rest, ends);
    if (is_among(value, schemes))
        value = take_until(skip_any(slice_skip(rest, value.length), " "), ends);
    if (is_reference(value) || value.at[0] == '-')
        return none;
    return looks_random(value) || suspicion == IN_ARGUMENT ||
                   (suspicion == IN_SETTING && !is_among(skip_any(name, "-"), vague_names))
               ? value
               : none;
}

/* The password in what follows a URL's scheme, or a token that stands in place of the user. */
static struct slice find_password(struct slice rest, enum suspicion suspicion)
{
    const struct slice none = {0};
    struct slice password = take_until(slice_skip(rest, strlen("://")), "/ \t\r\n\"'`");
    const char *at_sign = memrchr(password.at, '@', password.length);
    struct slice user;

    if (at_sign == NULL)
        return none;
    password.length = (size_t)(at_sign - password.at);
    if (!slice_cut(&password, ':', &user))
        return looks_random(user) ? user : none;
    return !is_reference(password) &&
                   (suspicion != IN_PROSE ||
                    (password.length >= PASSWORD_MIN && mixes_digits_and_letters(password)))
               ? password
               : none;
}

/* A credential that is `word`, or that it introduces in `rest`; else an empty slice. */
static struct slice find_at(struct slice word, struct slice rest, enum suspicion suspicion)
{
    if (is_known_token(word, suspicion) || (suspicion == IN_ARGUMENT && looks_random(word)))
        return word;
    if (slice_starts(rest, "://"))
        return find_password(rest, suspicion);
    return find_assigned(word, rest, suspicion);
}

static bool is_in_word(char byte)
{
    return isalnum((uint8_t)byte) || byte == '-' || byte == '_' || byte == '.';
}

/* Appends nothing, and is false, if the text has no credential. */
static bool remove_from_text(struct slice text, enum suspicion suspicion, struct buffer *out)
{
    size_t copied = 0;
    bool in_path = false;

    for (size_t start = 0, end = 0; start<text.length; start = end> start ? end : start + 1) {
        for (end = start; end < text.length && is_in_word(text.at[end]);)
            end++;
        if (end == start) {
            in_path =
                text.at[start] != ' ' &&
                (in_path || (text.at[start] == '/' && (start == 0 || text.at[start - 1] == ' ')));
            continue;
        }
        /* Paths, digests and commits look random too. */
        const bool is_public = in_path || (start > 0 && is_one_of(text.at[start - 1], "#@")) ||
                               slice_ends((struct slice){text.at, start}, "sha256:");
        const struct slice found =
            find_at((struct slice){text.at + start, end - start}, slice_skip(text, end),
                    is_public && suspicion == IN_ARGUMENT ? IN_SETTING : suspicion);
        if (found.length == 0)
            continue;
        buffer_add(out, slice_skip((struct slice){text.at, (size_t)(found.at - text.at)}, copied));
        buffer_add_text(out, CREDENTIALS_LEFT_OUT);
        copied = end = (size_t)(found.at - text.at) + found.length;
    }
    if (copied > 0)
        buffer_add(out, slice_skip(text, copied));
    return copied > 0;
}

bool credentials_remove_from_text(struct slice text, struct buffer *out)
{
    return remove_from_text(text, IN_PROSE, out);
}

bool credentials_has_private_key(struct slice text)
{
    static const char mark[] = "PRIVATE KEY-----";

    while (text.length > 0) {
        const char *at = memmem(text.at, text.length, mark, strlen(mark));
        if (at == NULL)
            return false;
        text = skip_any(slice_skip(text, (size_t)(at - text.at) + strlen(mark)), " \r\n");
        if (take_until(text, " \r\n\"'.").length >= RANDOM_RUN_MIN && isalnum((uint8_t)text.at[0]))
            return true;
    }
    return false;
}

/* Where in a document a value stands. */
struct place {
    const char *group;  /* the name of the object that holds it */
    const char *name;   /* for an item, that of its list */
    const char *option; /* the item before it, or NULL */
};

static bool is_credential(struct place place, struct slice value)
{
    const struct slice name = slice_of(place.name);
    const struct slice group = slice_of(place.group);

    if (is_reference(value))
        return false;
    if (credentials_has_private_key(value))
        return true;
    if (place.option != NULL && place.option[0] == '-' && is_telling(slice_of(place.option)))
        return value.at[0] != '-';
    if (is_among(group, header_groups))
        return !is_among(name, harmless_headers);
    /* Codex's env_http_headers holds the names of variables. */
    if (!is_telling(name) || slice_starts(group, "env_"))
        return false;
    return is_among(group, variable_groups) || looks_random(value) || !is_among(name, vague_names);
}

static enum suspicion suspicion_at(struct place place, struct slice value)
{
    const struct slice name = slice_of(place.name);

    if (is_among(slice_of(place.group), variable_groups))
        return is_among(last_word(name), public_endings) || slice_ends(name, "BASE_URL")
                   ? IN_SETTING
                   : IN_ARGUMENT;
    if (is_among(name, arguments))
        return IN_ARGUMENT;
    return slice_has(value, '\n') ? IN_PROSE : IN_SETTING;
}

static void clean_string(struct credentials_filter *filter, json_t *string, struct place place)
{
    AUTO_BUFFER struct buffer cleaned = {0};
    const struct slice value = slice_of(json_string_value(string));
    const char *passed = list_variable(filter->passed, place.name);
    const char *stand_in = list_variable(filter->stand_ins, place.name);

    if (passed != NULL && slice_is(value, passed))
        return;
    if (is_credential(place, value))
        buffer_add_text(&cleaned, stand_in != NULL ? stand_in : CREDENTIALS_LEFT_OUT);
    else if (!remove_from_text(value, suspicion_at(place, value), &cleaned))
        return;
    if (stand_in == NULL)
        list_add(&filter->left_out, buffer_slice(&filter->member));
    filter->left_out.failed |=
        cleaned.failed || json_string_set_nocheck(string, buffer_text(&cleaned)) != 0;
}

static void clean_value(struct credentials_filter *filter, json_t *value, struct place place)
{
    const size_t length = filter->member.length;
    const char *name = NULL;
    json_t *inner = NULL;

    if (json_is_string(value))
        clean_string(filter, value, place);
    for (size_t i = 0; i < json_array_size(value); i++) {
        buffer_printf(&filter->member, "[%zu]", i);
        clean_value(filter, json_array_get(value, i), place);
        place.option = json_string_value(json_array_get(value, i));
        buffer_truncate(&filter->member, length);
    }
    json_object_foreach(value, name, inner)
    {
        buffer_printf(&filter->member, "%s%s", length > 0 ? "." : "", name);
        clean_value(filter, inner, (struct place){.group = place.name, .name = name});
        buffer_truncate(&filter->member, length);
    }
}

bool credentials_remove_from_document(struct credentials_filter *filter, json_t *root)
{
    clean_value(filter, root, (struct place){.group = "", .name = ""});

    const bool is_done = !filter->member.failed && !filter->left_out.failed;
    buffer_free(&filter->member);
    return is_done;
}
