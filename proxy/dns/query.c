#include "proxy/dns/query.h"

#include <string.h>

#include "policy/net/wire.h"

enum {
    FLAG_IS_REPLY = 0x8000,
    FLAG_OPCODE = 0x7800,
    FLAG_AUTHORITATIVE = 0x0400,
    FLAG_WANTS_RECURSION = 0x0100,
    FLAG_HAS_RECURSION = 0x0080,
    OTHER_COUNTS_SIZE = 6,
    LABEL_MAX = 63,
    CLASS_INTERNET = 1,
    POINTER_TO_QUESTION = 0xc00c,
    IPV4_SIZE = 4,
    LIFETIME_SECONDS = 60,
};

/* A dot or a NUL inside a label would make the text name another host than the query does. */
static bool is_plain(struct slice label)
{
    for (size_t i = 0; i < label.length; i++)
        if (label.at[i] <= ' ' || label.at[i] > '~' || label.at[i] == '.')
            return false;
    return true;
}

/* The first name in a message has nothing to point back to, so compression is an error. */
static bool read_name(struct slice *rest, char name[HOST_MAX + 1])
{
    struct slice label;
    size_t length = 0;

    while (wire_vector(rest, 1, &label) && label.length <= LABEL_MAX && is_plain(label)) {
        if (label.length == 0)
            return true;
        if (length + (length > 0) + label.length > HOST_MAX)
            return false;
        if (length > 0)
            name[length++] = '.';
        memcpy(name + length, label.at, label.length);
        length += label.length;
    }
    return false;
}

bool query_parse(struct query *query, struct slice message)
{
    struct slice other_counts;
    size_t id = 0;
    size_t flags = 0;
    size_t questions = 0;
    size_t type = 0;
    size_t class = 0;

    *query = (struct query){0};
    if (!wire_number(&message, 2, &id) || !wire_number(&message, 2, &flags) ||
        !wire_number(&message, 2, &questions) ||
        !wire_bytes(&message, OTHER_COUNTS_SIZE, &other_counts) || (flags & FLAG_IS_REPLY) != 0)
        return false;
    query->wants_reply = true;
    query->id = (uint16_t)id;
    query->flags = (uint16_t)flags;

    const struct slice start = message;
    if ((flags & FLAG_OPCODE) != 0 || questions != 1 || !read_name(&message, query->name) ||
        !wire_number(&message, 2, &type) || !wire_number(&message, 2, &class) ||
        class != CLASS_INTERNET)
        return false;
    /* What follows, EDNS as a rule, is ignored: every reply fits in 512 bytes. */
    query->type = (uint16_t)type;
    query->question = (struct slice){start.at, start.length - message.length};
    return true;
}

static void add_words(struct buffer *out, const unsigned *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buffer_add_byte(out, (char)(words[i] >> 8));
        buffer_add_byte(out, (char)words[i]);
    }
}

void query_reply(const struct query *query, enum reply_code code, const struct address *answer,
                 struct buffer *out)
{
    const unsigned flags = FLAG_IS_REPLY | FLAG_AUTHORITATIVE | FLAG_HAS_RECURSION | code |
                           (query->flags & (FLAG_OPCODE | FLAG_WANTS_RECURSION));
    const unsigned head[] = {query->id, flags, query->question.length > 0, answer != NULL, 0, 0};
    static const unsigned record[] = {
        POINTER_TO_QUESTION, QUERY_TYPE_A, CLASS_INTERNET, 0, LIFETIME_SECONDS, IPV4_SIZE,
    };

    add_words(out, head, COUNT_OF(head));
    buffer_add(out, query->question);
    if (answer == NULL)
        return;
    add_words(out, record, COUNT_OF(record));
    buffer_add(out, wire_address(answer));
}
