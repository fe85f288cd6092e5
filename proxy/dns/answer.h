/* Decides the reply to one DNS message, and what the log is told of it. Touches no socket. */
#pragma once

#include "proxy/dns/names.h"
#include "proxy/dns/stub.h"

enum {
    ANSWER_RECENT = 32,
    ANSWER_LOOKUP_MS = 2000, /* refused queries for one name within it are logged as one */
};

struct recent_refusal {
    char host[HOST_MAX + 1];
    int64_t time_ms;
};

/* Zero but for `events` at first. */
struct answerer {
    struct stub_events events;
    struct names names;
    struct recent_refusal recent[ANSWER_RECENT];
    size_t next_recent;
    bool has_refused; /* the name in the last message */
};

/* Appends the reply, if the message gets one. False for a malformed message. */
bool answer_message(struct answerer *answerer, struct slice message, struct buffer *out);

void answer_log_malformed(struct answerer *answerer, const char *detail);
