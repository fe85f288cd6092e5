/* Reads lists of hosts, one or more a line, and the dstdomain lists of a squid.conf. */
#include <stdio.h>
#include <string.h>

#include "policy/config/ini.h"
#include "policy/import/import.h"

enum {
    WHERE_SIZE = 32,
    ACCESS_NAMES_MAX = 1024,
};

/* What a squid.conf's http_access lines do with each named list. */
struct access {
    bool any;
    bool closed; /* "deny all" was seen, after which squid reads no line */
    struct list allowed, denied;
    struct list outright; /* the allowed ones that some line allows with no other condition */
};

static void access_free(struct access *access)
{
    list_free(&access->allowed);
    list_free(&access->denied);
    list_free(&access->outright);
}

struct cursor {
    struct slice rest;
    char ending;
    unsigned number;
    char where[WHERE_SIZE];
    struct buffer *joined; /* holds the current line */
};

static struct cursor begin(struct slice text, struct buffer *joined)
{
    return (struct cursor){.rest = text, .ending = ini_line_ending(text), .joined = joined};
}

/* A line that ends in a backslash goes on. Read alone, the next would pass for allowed hosts. */
static struct slice join_lines(struct cursor *cursor)
{
    struct slice part;
    struct slice whole;

    buffer_truncate(cursor->joined, 0);
    for (bool goes_on = true; goes_on && cursor->rest.length > 0; cursor->number++) {
        (void)slice_cut(&cursor->rest, cursor->ending, &whole);
        whole.length -= slice_ends(whole, "\r");
        const bool has_comment = slice_cut(&whole, '#', &part);
        part = slice_trim(part);
        if (has_comment && part.length == 0 && cursor->joined->length > 0)
            continue;
        goes_on = slice_ends(part, "\\");
        buffer_printf(cursor->joined, "%.*s ", (int)part.length - goes_on, part.at);
    }
    return slice_trim(buffer_slice(cursor->joined));
}

/* The next line that says something, with no comment. */
static bool next_line(struct cursor *cursor, struct slice *line)
{
    while (cursor->rest.length > 0) {
        (void)snprintf(cursor->where, sizeof(cursor->where), "line %u", cursor->number + 1);
        *line = join_lines(cursor);
        if (line->length > 0 && line->at[0] != ';')
            return true;
    }
    return false;
}

static bool has_name(const struct list *names, struct slice name)
{
    for (size_t i = 0; i < names->count; i++)
        if (slice_is(name, names->at[i]))
            return true;
    return false;
}

static bool add_name(struct list *names, struct slice name)
{
    if (has_name(names, name))
        return true;
    list_add(names, name);
    return names->count <= ACCESS_NAMES_MAX;
}

/* False past the limit. A denial that was dropped could turn its list into allowed hosts. */
static bool read_access(struct slice line, struct access *access)
{
    struct slice word;

    if (!ini_next_item(&line, false, &word) || !slice_is(word, "http_access") ||
        !ini_next_item(&line, false, &word))
        return true;

    const bool denies = slice_is(word, "deny");
    size_t conditions = 0;
    struct slice last = {0};

    access->any = true;
    while (ini_next_item(&line, false, &word)) {
        const bool negated = slice_starts(word, "!");
        if (slice_is(word, "all"))
            continue;
        conditions++;
        last = word;
        if (!add_name(denies != negated ? &access->denied : &access->allowed,
                      slice_skip(word, negated)))
            return false;
    }
    access->closed |= denies && conditions == 0;
    if (access->closed || conditions != 1 || denies != slice_starts(last, "!"))
        return true;
    return add_name(&access->outright, slice_skip(last, denies));
}

static bool is_about_destination(struct slice type)
{
    return slice_starts(type, "dst") || slice_starts(type, "url") ||
           slice_starts(type, "ssl::server_name");
}

/* `line` starts after the word "acl". */
static void read_acl(struct import *import, struct slice line, const struct access *access,
                     const char *where)
{
    struct slice name = {"", 0};
    struct slice word = {"", 0};

    if (!ini_next_item(&line, false, &name) || !ini_next_item(&line, false, &word) ||
        !slice_is(word, "dstdomain")) {
        import->lost[IMPORT_DENY] |= is_about_destination(word) && has_name(&access->denied, name);
        list_printf(&import->notes, "%s: not carried over: acl %.*s is not a dstdomain list", where,
                    SLICE_ARGS(name));
        return;
    }

    const bool denied = access->any ? has_name(&access->denied, name) : import->list_denies;
    if (access->any && !denied && !has_name(&access->allowed, name)) {
        list_printf(&import->notes, "%s: not carried over: no http_access line uses acl %.*s",
                    where, SLICE_ARGS(name));
        return;
    }

    const enum import_key key = denied ? IMPORT_DENY : IMPORT_ALLOW;
    const bool is_conditional = access->any && !denied && !has_name(&access->outright, name);
    while (ini_next_item(&line, false, &word)) {
        if (slice_starts(word, "\"")) {
            import->lost[key] = true;
            list_printf(&import->notes, "%s: not carried over: import the file %.*s by itself%s",
                        where, SLICE_ARGS(word), denied ? ", with --deny" : "");
        } else if (!slice_starts(word, "-")) {
            struct import_rule *rule = import_add(import, key, word, where);
            if (rule != NULL && is_conditional)
                rule->why = "squid allows it only under a further condition, or never";
        }
    }
}

static bool is_host_like(struct slice word)
{
    return slice_has(word, '.') || slice_has(word, ':') || slice_is_nocase(word, "localhost");
}

/* A title, a column's heading or a directive would otherwise pass for hosts with short names. */
static bool is_all_hosts(struct slice line)
{
    struct slice word;

    while (ini_next_item(&line, true, &word) && word.at[0] != ';')
        if (!is_host_like(word))
            return false;
    return true;
}

/* The addresses to which a block list in the form of /etc/hosts sends its names. */
static bool is_sink(struct slice word)
{
    return slice_is(word, "0.0.0.0") || slice_is(word, "127.0.0.1") || slice_is(word, "::") ||
           slice_is(word, "::1");
}

static void read_hosts(struct import *import, struct slice line, const char *where)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct slice names = line;
    struct slice word;

    if (ini_next_item(&names, true, &word) && names.length > 0 && is_sink(word)) {
        if (!import->list_denies) {
            import_leave(import, where, "it is a line of a block list: import it with --deny");
            return;
        }
        line = names;
        if (ini_next_item(&names, true, &word) && slice_is_nocase(word, "localhost")) {
            import_leave(import, where, "it gives localhost its address, and blocks nothing");
            return;
        }
    }
    if (!is_all_hosts(line)) {
        list_printf(&import->notes,
                    "%s: not carried over: the line that starts \"%.*s\" is not "
                    "a list of full host names",
                    where, SLICE_ARGS(word));
        return;
    }
    while (ini_next_item(&line, true, &word) && word.at[0] != ';') {
        (void)ini_unquote(&word, &scratch); /* an open quote makes it no host */
        (void)import_add(import, import->list_denies ? IMPORT_DENY : IMPORT_ALLOW, word, where);
    }
}

bool import_read_lines(struct import *import, struct slice text, struct fault *fault)
{
    __attribute__((cleanup(access_free))) struct access access = {0};
    AUTO_BUFFER struct buffer joined = {0};
    struct cursor cursor = begin(text, &joined);
    struct slice line;
    struct slice word;

    while (next_line(&cursor, &line))
        if (!read_access(line, &access))
            return fault_set(
                fault,
                "%u: http_access allows or denies more than %d lists: import the file in parts",
                cursor.number, ACCESS_NAMES_MAX);
    for (cursor = begin(text, &joined); next_line(&cursor, &line);) {
        struct slice rest = line;
        (void)ini_next_item(&rest, false, &word);
        if (slice_is(word, "acl"))
            read_acl(import, rest, &access, cursor.where);
        else if (slice_is(word, "http_access"))
            import_leave(import, cursor.where,
                         "the order and conditions of http_access; in postern a deny always wins");
        else
            read_hosts(import, line, cursor.where);
    }
    import->notes.failed |=
        joined.failed || access.allowed.failed || access.denied.failed || access.outright.failed;
    return true;
}
