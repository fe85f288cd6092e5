#include "proxy/dns/answer.h"

#include <string.h>

#include "proxy/dns/query.h"

static const struct address loopback = {{[10] = 0xff, [11] = 0xff, [12] = 127, [15] = 1}};

void answer_log_malformed(struct answerer *answerer, const char *detail)
{
    struct record record;

    record_begin(&record, EVENT_REFUSED, VIA_DNS, NULL);
    record.reason = REASON_MALFORMED;
    (void)slice_copy(slice_of(detail), record.detail, sizeof(record.detail));
    answerer->events.on_record(answerer->events.context, &record);
}

/* One lookup is several queries: A, AAAA, and in glibc both again with the root as a suffix. */
static bool is_new_lookup(struct answerer *answerer, const struct record *refusal)
{
    for (size_t i = 0; i < ANSWER_RECENT; i++) {
        const int64_t age = refusal->time_ms - answerer->recent[i].time_ms;
        if (age >= 0 && age < ANSWER_LOOKUP_MS &&
            strcmp(answerer->recent[i].host, refusal->host) == 0)
            return false;
    }

    struct recent_refusal *recent = &answerer->recent[answerer->next_recent++ % ANSWER_RECENT];
    memcpy(recent->host, refusal->host, sizeof(recent->host));
    recent->time_ms = refusal->time_ms;
    return true;
}

static bool is_allowed(struct answerer *answerer, const struct target *name)
{
    const struct verdict verdict = answerer->events.judge(answerer->events.context, name);
    struct record record;

    if (verdict.outcome != OUTCOME_REFUSE)
        return true;
    answerer->has_refused = true;
    record_refusal(&record, VIA_DNS, name, &verdict, NULL);
    if (is_new_lookup(answerer, &record))
        answerer->events.on_record(answerer->events.context, &record);
    return false;
}

static void reply_with_address(struct answerer *answerer, const struct query *query,
                               const struct target *name, struct buffer *out)
{
    struct address address;
    struct record record;

    if (names_assign(&answerer->names, name->host, &address)) {
        query_reply(query, REPLY_OK, &address, out);
        return;
    }
    record_begin(&record, EVENT_FAILED, VIA_DNS, name);
    (void)slice_copy(slice_of("this run has looked up too many different names; start a new one"),
                     record.detail, sizeof(record.detail));
    answerer->events.on_record(answerer->events.context, &record);
    query_reply(query, REPLY_FAILURE, NULL, out);
}

/* A question about _https._tcp.example.com, as apt asks, is one about example.com. */
static struct slice host_asked_about(const struct query *query)
{
    struct slice host = slice_of(query->name);
    struct slice label;

    if (query->type != QUERY_TYPE_A && query->type != QUERY_TYPE_AAAA)
        while (slice_starts(host, "_"))
            (void)slice_cut(&host, '.', &label);
    return host;
}

static bool is_within(struct slice host, const char *domain)
{
    const size_t length = strlen(domain);

    if (host.length > length && host.at[host.length - length - 1] == '.')
        host = slice_skip(host, host.length - length);
    return slice_is_nocase(host, domain);
}

static bool answer_query(struct answerer *answerer, const struct query *query, struct buffer *out)
{
    const struct slice host = host_asked_about(query);
    const bool wants_ipv4 = query->type == QUERY_TYPE_A;
    struct target name;

    /* Reverse lookups are no attempt to reach anything, and no rule could allow them. */
    if (host.length == 0 || is_within(host, "in-addr.arpa") || is_within(host, "ip6.arpa")) {
        query_reply(query, REPLY_NO_SUCH_NAME, NULL, out);
        return true;
    }
    if (!target_from_host(&name, host, 0) || name.is_address) {
        answer_log_malformed(answerer, "a DNS query for something that is not a host name");
        query_reply(query, REPLY_NO_SUCH_NAME, NULL, out);
        return false;
    }
    if (is_within(host, "localhost")) /* RFC 6761 */
        query_reply(query, REPLY_OK, wants_ipv4 ? &loopback : NULL, out);
    else if (!is_allowed(answerer, &name))
        query_reply(query, REPLY_NO_SUCH_NAME, NULL, out);
    else if (wants_ipv4)
        reply_with_address(answerer, query, &name, out);
    else
        query_reply(query, REPLY_OK, NULL, out);
    return true;
}

bool answer_message(struct answerer *answerer, struct slice message, struct buffer *out)
{
    struct query query;

    answerer->has_refused = false;
    if (query_parse(&query, message))
        return answer_query(answerer, &query, out);
    answer_log_malformed(answerer, "not a well-formed DNS query");
    if (query.wants_reply)
        query_reply(&query, REPLY_FORMAT_ERROR, NULL, out);
    return false;
}
