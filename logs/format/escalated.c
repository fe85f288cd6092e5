/* An escalated command as the log holds it: one line, with each URL cut to its host. */
#include <string.h>

#include "logs/record.h"

static struct slice without_user(struct slice authority)
{
    const char *user_end = memrchr(authority.at, '@', authority.length);

    return slice_skip(authority, user_end != NULL ? (size_t)(user_end - authority.at) + 1 : 0);
}

/* Whether the text is [USER@]HOST[:PORT], and could not as well be the name of a folder. */
static bool is_plainly_host(struct slice text)
{
    struct target target;

    text = without_user(text);
    return target_parse(&target, text, PORT_HTTPS) &&
           (target.is_address || strchr(target.host, '.') != NULL ||
            strcmp(target.host, "localhost") == 0 || memchr(text.at, ':', text.length) != NULL);
}

/* Finds the authority of a word's first URL. curl and others take one with no scheme too. */
static bool find_authority(const char *word, struct slice *authority, bool *has_scheme)
{
    static const char ends[] = "/?#\\ \t\n'\"";
    const char *mark = strstr(word, "://");

    for (const char *at = word; *at != '\0' && (mark == NULL || at < mark); at++) {
        const bool starts = at == word || strchr(" \t\n'\"=", at[-1]) != NULL;
        const size_t length = starts ? strcspn(at, ends) : 0;

        *authority = (struct slice){at, length};
        if (length > 0 && (at[length] == '/' || at[length] == '?') && at + length - 1 != mark &&
            is_plainly_host(*authority))
            return true;
    }
    *has_scheme = mark != NULL;
    if (*has_scheme)
        *authority = (struct slice){mark + strlen("://"), strcspn(mark + strlen("://"), ends)};
    return *has_scheme;
}

/*
 * Appends a word with its URL cut after the scheme, host and port. All the rest of the word is
 * dropped, since a path may hold blanks. A mark shows where more than a URL may be missing.
 */
static void add_without_url(struct buffer *out, const char *word)
{
    struct slice authority;
    struct target target;
    bool has_scheme = false;

    if (!find_authority(word, &authority, &has_scheme)) {
        buffer_add_text(out, word);
        return;
    }
    const char *rest = authority.at + authority.length;
    const char *at_sign = strchr(rest, '@');
    const struct slice host = without_user(authority);
    /* In user:123/456@host the password holds a slash, and "123" would be logged as a port. */
    const bool may_be_password = host.at == authority.at && at_sign != NULL && at_sign[-1] != '/' &&
                                 memchr(host.at, ':', host.length) != NULL;

    buffer_add(out, (struct slice){word, (size_t)(authority.at - word)});
    if (!may_be_password && target_parse(&target, host, PORT_HTTPS))
        buffer_add(out, host);
    if (!has_scheme || strpbrk(rest, " \t\n") != NULL)
        buffer_add_text(out, "/...");
}

void record_set_escalated(struct record *record, char *const *words)
{
    static const char cut[] = " ...";
    AUTO_BUFFER struct buffer line = {0};
    AUTO_BUFFER struct buffer word = {0};

    for (size_t i = 0; words[i] != NULL && line.length < sizeof(record->escalated); i++) {
        buffer_truncate(&word, 0);
        add_without_url(&word, words[i]);
        buffer_add_text(&line, i > 0 ? " " : "");
        buffer_add_shell_word(&line, buffer_text(&word));
    }
    if (!slice_copy(buffer_slice(&line), record->escalated, sizeof(record->escalated)))
        memcpy(record->escalated + sizeof(record->escalated) - sizeof(cut), cut, sizeof(cut));
}
