#include "policy/net/rules.h"

#include <string.h>

#include "policy/net/table.h"

/* What a search found. Of several rules that would do, the first one written is named. */
struct finding {
    const struct rules *rules;
    uint16_t port;
    enum address_class class;       /* a rule counts only if it opens this class */
    const struct rule *match;       /* covers the host and the port */
    const struct rule *range_match; /* likewise, and is an address or a range */
    const struct rule *other_port;  /* covers the host alone */
    const struct rule *too_wide;    /* covers both, and does not open the class */
    bool opens_private;
};

/* Wildcards, and ranges that reach beyond the class, were not written with it in mind. */
static bool opens(const struct rules *rules, const struct rule *rule, enum address_class class)
{
    if (class == ADDRESS_PUBLIC)
        return true;
    if (class == ADDRESS_PRIVATE && rule->opens_private)
        return true;
    if (rule->kind != PATTERN_RANGE)
        return class == ADDRESS_LOOPBACK && rule->kind != PATTERN_ANY;

    const struct address_range range = table_range(rules, rule);
    return range.prefix_bits == ADDRESS_BITS ||
           (class != ADDRESS_METADATA && address_range_is_all(&range, class));
}

static void note(void *context, const struct rule *rule)
{
    struct finding *finding = context;
    const bool covers_port = table_covers_port(rule, finding->port);

    if (!opens(finding->rules, rule, finding->class)) {
        if (covers_port)
            table_keep_first(&finding->too_wide, rule);
    } else if (covers_port) {
        table_keep_first(&finding->match, rule);
        if (rule->kind == PATTERN_RANGE)
            table_keep_first(&finding->range_match, rule);
        finding->opens_private |= rule->opens_private != 0;
    } else {
        table_keep_first(&finding->other_port, rule);
    }
}

/* Searches the common rules of a role, and those of `scope` if there is one. */
static struct finding find(const struct rules *rules, enum role role, const char *scope,
                           const struct target *target, enum address_class class)
{
    struct finding finding = {.rules = rules, .port = target->port, .class = class};
    struct search search = {.role = role, .visit = note, .context = &finding};

    table_search(rules, &search, target);
    search.scope = scope;
    if (scope != NULL)
        table_search(rules, &search, target);
    return finding;
}

static const struct rule *find_match(const struct rules *rules, enum role role, const char *scope,
                                     const struct target *target)
{
    return rules->has_role[role] ? find(rules, role, scope, target, ADDRESS_PUBLIC).match : NULL;
}

static const struct rule *find_denial(const struct rules *rules, const char *client,
                                      const struct target *target)
{
    const struct rule *denial = find_match(rules, ROLE_DENY, client, target);
    struct target inner = {.port = target->port, .is_address = true};

    if (denial == NULL && target->is_address && address_unwrap(&target->address, &inner.address))
        denial = find_match(rules, ROLE_DENY, client, &inner);
    return denial;
}

/* Refuses a host that no rule allows. The system file may forbid adding one. */
static struct verdict refuse_unlisted(const struct rules *rules, const struct target *target,
                                      const struct rule *near, enum reason reason)
{
    const struct rule *lock = find_match(rules, ROLE_LOCK, NULL, target);

    if (lock == NULL)
        lock = find_match(rules, ROLE_ONLY, NULL, target);
    return table_verdict(rules, lock != NULL ? lock : near, OUTCOME_REFUSE, reason);
}

static struct verdict refuse_class(const struct rules *rules, const struct target *target,
                                   enum address_class class)
{
    struct verdict verdict = refuse_unlisted(rules, target, NULL, REASON_ADDRESS);

    verdict.address_class = class;
    return verdict;
}

struct verdict rules_judge(const struct rules *rules, const char *client,
                           const struct target *target)
{
    const struct rule *denial = find_denial(rules, client, target);
    enum address_class class = table_is_localhost(target) ? ADDRESS_LOOPBACK : ADDRESS_PUBLIC;

    if (denial != NULL)
        return table_verdict(rules, denial, OUTCOME_REFUSE, REASON_DENIED);
    if (target->is_address)
        class = address_classify(&target->address);

    const struct finding allowed = find(rules, ROLE_ALLOW, client, target, class);
    if (allowed.match != NULL)
        return table_verdict(rules, allowed.match, OUTCOME_ALLOW, REASON_UNLISTED);

    const enum reason reason = allowed.other_port != NULL ? REASON_PORT : REASON_UNLISTED;
    struct verdict verdict = refuse_unlisted(rules, target, allowed.other_port, reason);
    if (class == ADDRESS_PUBLIC) {
        if (rules->unlisted != OUTCOME_ASK || !rules_mute(rules, target))
            verdict.outcome = rules->unlisted;
        return verdict;
    }
    /* No answer and no learning gets past the address check, so it refuses at once. */
    const bool would_pass = allowed.too_wide != NULL || rules->unlisted != OUTCOME_REFUSE;
    if (reason == REASON_PORT || (!target->is_address && !would_pass))
        return verdict;
    return refuse_class(rules, target, class);
}

static enum address_class class_of(const struct address *address, bool is_own)
{
    const enum address_class class = address_classify(address);

    return is_own && class != ADDRESS_LOOPBACK && class != ADDRESS_METADATA ? ADDRESS_OWN : class;
}

struct verdict rules_judge_address(const struct rules *rules, const char *client,
                                   const struct target *target, const struct address *address,
                                   bool is_own)
{
    const struct target literal = {.port = target->port, .is_address = true, .address = *address};
    const struct rule *denial = find_denial(rules, client, &literal);
    const enum address_class class = class_of(address, is_own);

    if (denial != NULL)
        return table_verdict(rules, denial, OUTCOME_REFUSE, REASON_DENIED);
    if (class == ADDRESS_PUBLIC)
        return table_verdict(rules, NULL, OUTCOME_ALLOW, REASON_UNLISTED);

    /* A rule for localhost opens loopback to that host alone, not to names that lead there. */
    const struct finding naming = find(rules, ROLE_ALLOW, client, &literal, class);
    const struct rule *opener = table_is_localhost(target) ? naming.match : naming.range_match;
    if (opener == NULL && class == ADDRESS_PRIVATE && !target->is_address) {
        const struct finding named = find(rules, ROLE_ALLOW, client, target, ADDRESS_PUBLIC);
        opener = named.opens_private ? named.match : NULL;
    }
    if (opener == NULL)
        return refuse_class(rules, target, class);
    return table_verdict(rules, opener, OUTCOME_ALLOW, REASON_UNLISTED);
}

bool rules_inspect(const struct rules *rules, const struct target *target)
{
    return find_match(rules, ROLE_INSPECT, NULL, target) != NULL ||
           find_match(rules, ROLE_SECRET, NULL, target) != NULL;
}

bool rules_inspect_any(const struct rules *rules)
{
    return rules->has_role[ROLE_INSPECT] || rules->has_role[ROLE_SECRET];
}

bool rules_secret_applies(const struct rules *rules, const char *name, const struct target *target)
{
    struct finding finding = {.rules = rules, .port = target->port};
    const struct search search = {ROLE_SECRET, name, note, &finding};

    table_search(rules, &search, target);
    return finding.match != NULL;
}

bool rules_mute(const struct rules *rules, const struct target *target)
{
    return find_match(rules, ROLE_MUTE, NULL, target) != NULL;
}

bool rules_bypass_upstream(const struct rules *rules, const struct target *target)
{
    /* To an upstream, loopback would mean its own. */
    return table_is_localhost(target) ||
           (target->is_address && address_is_loopback(&target->address)) ||
           find_match(rules, ROLE_BYPASS, NULL, target) != NULL;
}

static bool names_loopback(const struct rules *rules, const struct rule *rule)
{
    if (rule->kind == PATTERN_RANGE) {
        const struct address_range range = table_range(rules, rule);
        return address_range_is_all(&range, ADDRESS_LOOPBACK);
    }
    return rule->kind != PATTERN_BELOW && strcmp(table_text(rules, rule->key), "localhost") == 0;
}

enum {
    PORT_WORDS = (UINT16_MAX + 1) / 64
};

static void mark_ports(uint64_t marks[PORT_WORDS], unsigned first, unsigned last)
{
    for (unsigned word = first / 64; word <= last / 64; word++) {
        const uint64_t from = word == first / 64 ? UINT64_MAX << first % 64 : UINT64_MAX;
        marks[word] |= word == last / 64 ? from & UINT64_MAX >> (63 - last % 64) : from;
    }
}

static size_t list_marked(const uint64_t marks[PORT_WORDS], struct port_range *out, size_t most)
{
    size_t count = 0;
    unsigned follower = 0; /* the port that would extend the last range */

    for (unsigned word = 0; word < PORT_WORDS; word++) {
        for (uint64_t left = marks[word]; left != 0; left &= left - 1) {
            const unsigned port = word * 64 + (unsigned)__builtin_ctzll(left);
            if ((count == 0 || port != follower) && ++count <= most)
                out[count - 1].first = (uint16_t)port;
            if (count <= most)
                out[count - 1].last = (uint16_t)port;
            follower = port + 1;
        }
    }
    return count;
}

size_t rules_ports(const struct rules *rules, bool loopback, struct port_range *out, size_t most)
{
    uint64_t marks[PORT_WORDS] = {0};

    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->at[i];
        if (rule->role != ROLE_ALLOW || rule->scope != 0 || names_loopback(rules, rule) != loopback)
            continue;
        if (rule->ports.first != 0) {
            mark_ports(marks, rule->ports.first, rule->ports.last);
        } else {
            mark_ports(marks, PORT_HTTP, PORT_HTTP);
            mark_ports(marks, PORT_HTTPS, PORT_HTTPS);
        }
    }
    return list_marked(marks, out, most);
}
