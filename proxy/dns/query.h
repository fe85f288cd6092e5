/* Reads a DNS query and writes its reply (RFC 1035). */
#pragma once

#include "policy/base/buffer.h"
#include "policy/net/target.h"

enum {
    QUERY_MAX = 4096, /* bytes in one message */
    QUERY_TYPE_A = 1,
    QUERY_TYPE_AAAA = 28,
};

enum reply_code {
    REPLY_OK = 0,
    REPLY_FORMAT_ERROR = 1,
    REPLY_FAILURE = 2,
    REPLY_NO_SUCH_NAME = 3,
};

struct query {
    bool wants_reply; /* false for a message too short to answer, and for one that is a reply */
    uint16_t id, flags, type;
    struct slice question;   /* as it came; empty unless the query was read whole */
    char name[HOST_MAX + 1]; /* printable ASCII with no trailing dot; empty for the root */
};

/* False for anything but a standard query with one question, of class IN. */
bool query_parse(struct query *query, struct slice message);

/* `answer` is an IPv4 address, or NULL for a reply with no record. */
void query_reply(const struct query *query, enum reply_code code, const struct address *answer,
                 struct buffer *out);
