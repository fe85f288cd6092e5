#include "policy/net/table.h"

#include <stdlib.h>
#include <string.h>

#include "policy/base/list.h"

struct export_head {
    uint32_t rule_size, rule_count, pool_size, unlisted;
};

static const struct address loopbacks[] = {{{[10] = 0xff, 0xff, 127, 0, 0, 1}}, {{[15] = 1}}};

struct rules *table_new(void)
{
    struct rules *rules = calloc(1, sizeof(*rules));

    if (rules != NULL)
        buffer_add_byte(&rules->pool, '\0');
    return rules;
}

void rules_free(struct rules *rules)
{
    if (rules == NULL)
        return;
    free(rules->at);
    free(rules->buckets);
    buffer_free(&rules->pool);
    free(rules);
}

const char *table_text(const struct rules *rules, uint32_t offset)
{
    return rules->pool.at + offset;
}

struct address_range table_range(const struct rules *rules, const struct rule *rule)
{
    struct address_range range;

    memcpy(&range, table_text(rules, rule->key), sizeof(range));
    return range;
}

static uint32_t store(struct rules *rules, struct slice bytes)
{
    const size_t offset = rules->pool.length;

    buffer_add(&rules->pool, bytes);
    buffer_add_byte(&rules->pool, '\0');
    return (uint32_t)offset;
}

/* Neighbouring rules mostly share their file and scope. */
static uint32_t store_or_share(struct rules *rules, const char *text, uint32_t likely)
{
    return !rules->pool.failed && strcmp(text, table_text(rules, likely)) == 0
               ? likely
               : store(rules, slice_of(text));
}

/* A key is mostly the end of its rule's text, which is already stored at `offset`. */
static uint32_t store_key(struct rules *rules, struct slice key, struct slice text, uint32_t offset)
{
    if (key.length > text.length ||
        memcmp(key.at, text.at + text.length - key.length, key.length) != 0)
        return store(rules, key);
    return offset + (uint32_t)(text.length - key.length);
}

bool table_add(struct rules *rules, const struct pattern *pattern, const struct rule_draft *draft)
{
    struct rule *grown = list_grow(rules->at, rules->count, &rules->capacity, sizeof(*grown));

    if (grown == NULL)
        return false;
    rules->at = grown;

    const struct rule last = rules->count > 0 ? grown[rules->count - 1] : (struct rule){0};
    const struct slice key =
        pattern->kind == PATTERN_RANGE
            ? (struct slice){(const char *)&pattern->range, sizeof(pattern->range)}
            : slice_of(pattern->name);
    struct rule rule = {
        .text = store(rules, draft->text),
        .key_length = (uint8_t)key.length,
        .line = draft->line,
        .ports = pattern->ports,
        .kind = (uint8_t)pattern->kind,
        .role = (uint8_t)draft->role,
        .author = (uint8_t)draft->author,
        .opens_private = draft->opens_private,
    };
    rule.key = store_key(rules, key, draft->text, rule.text);
    rule.file = store_or_share(rules, draft->file, last.file);
    if (draft->scope != NULL)
        rule.scope = store_or_share(rules, draft->scope, last.scope);
    if (rules->pool.failed || rules->pool.length > UINT32_MAX)
        return false;
    grown[rules->count++] = rule;
    return true;
}

/* FNV-1a. Clients choose only what is looked up, never what is stored, so they cannot flood it. */
static uint32_t mix(uint32_t hash, struct slice bytes)
{
    for (size_t i = 0; i < bytes.length; i++)
        hash = (hash ^ (uint8_t)bytes.at[i]) * 16777619U;
    return hash;
}

static uint32_t *bucket_of(const struct rules *rules, unsigned role, const char *scope,
                           struct slice key)
{
    const uint32_t basis = 2166136261U + role;
    const uint32_t hash = mix(scope[0] != '\0' ? mix(basis, slice_of(scope)) : basis, key);

    return &rules->buckets[(hash ^ hash >> 16) & rules->bucket_mask];
}

static struct slice key_of(const struct rules *rules, const struct rule *rule)
{
    return (struct slice){table_text(rules, rule->key), rule->key_length};
}

bool table_seal(struct rules *rules)
{
    size_t size = 16;

    while (size < rules->count)
        size *= 2;
    rules->buckets = calloc(size, sizeof(*rules->buckets));
    if (rules->buckets == NULL || rules->pool.failed)
        return false;
    rules->bucket_mask = size - 1;

    for (size_t i = 0; i < rules->count; i++) {
        struct rule *rule = &rules->at[i];
        uint32_t *bucket =
            bucket_of(rules, rule->role, table_text(rules, rule->scope), key_of(rules, rule));
        rule->next = *bucket;
        *bucket = (uint32_t)i + 1;
        rules->has_role[rule->role] = true;
        if (rule->kind != PATTERN_RANGE)
            continue;
        const uint8_t bits = table_range(rules, rule).prefix_bits;
        if (memchr(rules->prefixes, bits, rules->prefix_count) == NULL)
            rules->prefixes[rules->prefix_count++] = bits;
    }
    return true;
}

/* `kinds` has a bit for each kind of pattern that is wanted. */
static void search_key(const struct rules *rules, const struct search *search, struct slice key,
                       unsigned kinds)
{
    const char *scope = search->scope != NULL ? search->scope : "";

    if (!rules->has_role[search->role])
        return;
    for (uint32_t next = *bucket_of(rules, search->role, scope, key); next != 0;) {
        const struct rule *rule = &rules->at[next - 1];
        if (rule->role == search->role && (kinds >> rule->kind & 1) != 0 &&
            rule->key_length == key.length &&
            memcmp(table_text(rules, rule->key), key.at, key.length) == 0 &&
            strcmp(table_text(rules, rule->scope), scope) == 0)
            search->visit(search->context, rule);
        next = rule->next;
    }
}

static void search_name(const struct rules *rules, const struct search *search, const char *name)
{
    struct slice rest = slice_of(name);
    struct slice label;

    search_key(rules, search, rest, 1U << PATTERN_NAME | 1U << PATTERN_DOMAIN);
    while (slice_cut(&rest, '.', &label))
        search_key(rules, search, rest, 1U << PATTERN_BELOW | 1U << PATTERN_DOMAIN);
}

static void search_address(const struct rules *rules, const struct search *search,
                           const struct address *address)
{
    const uint8_t fewest = address_is_ipv4(address) ? ADDRESS_IPV4_OFFSET : 0;

    for (size_t i = 0; i < rules->prefix_count; i++) {
        const struct address_range range = address_range_of(address, rules->prefixes[i]);
        if (range.prefix_bits >= fewest)
            search_key(rules, search, (struct slice){(const char *)&range, sizeof(range)},
                       1U << PATTERN_RANGE);
    }
}

bool table_is_localhost(const struct target *target)
{
    if (!target->is_address)
        return strcmp(target->host, "localhost") == 0;
    return memcmp(&target->address, &loopbacks[0], sizeof(loopbacks[0])) == 0 ||
           memcmp(&target->address, &loopbacks[1], sizeof(loopbacks[1])) == 0;
}

void table_search(const struct rules *rules, const struct search *search,
                  const struct target *target)
{
    search_key(rules, search, slice_of(""), 1U << PATTERN_ANY);
    if (table_is_localhost(target)) {
        search_name(rules, search, "localhost");
        for (size_t i = 0; i < COUNT_OF(loopbacks); i++)
            search_address(rules, search, &loopbacks[i]);
    } else if (target->is_address) {
        search_address(rules, search, &target->address);
    } else {
        search_name(rules, search, target->host);
    }
}

bool table_covers_port(const struct rule *rule, uint16_t port)
{
    const struct port_range ports = rule->ports;

    if (port == 0)
        return rule->role != ROLE_DENY || ports.first == 0 ||
               (ports.first == 1 && ports.last == UINT16_MAX);
    if (ports.first != 0)
        return port >= ports.first && port <= ports.last;
    if (rule->role == ROLE_ALLOW)
        return port == PORT_HTTP || port == PORT_HTTPS;
    /* A token for a forge must not stop git from reaching the same host over ssh. */
    return rule->role != ROLE_SECRET || port != PORT_SSH;
}

struct verdict table_verdict(const struct rules *rules, const struct rule *rule,
                             enum outcome outcome, enum reason reason)
{
    struct verdict verdict = {.outcome = outcome, .reason = reason};

    if (rule != NULL) {
        verdict.rule = table_text(rules, rule->text);
        verdict.file = table_text(rules, rule->file);
        verdict.line = rule->line;
        verdict.locked = rule->author == AUTHOR_SYSTEM && rule->role != ROLE_ALLOW;
    }
    return verdict;
}

void table_keep_first(const struct rule **first, const struct rule *rule)
{
    if (*first == NULL || rule < *first)
        *first = rule;
}

void rules_export(const struct rules *rules, struct buffer *out)
{
    const struct export_head head = {sizeof(struct rule), (uint32_t)rules->count,
                                     (uint32_t)rules->pool.length, rules->unlisted};

    buffer_add(out, (struct slice){(const char *)&head, sizeof(head)});
    buffer_add(out, (struct slice){(const char *)rules->at, rules->count * sizeof(struct rule)});
    buffer_add(out, buffer_slice(&rules->pool));
}

static bool is_sound(const struct rules *rules, const struct rule *rule)
{
    const size_t size = rules->pool.length;

    if (rule->key >= size || rule->key_length >= size - rule->key || rule->scope >= size ||
        rule->text >= size || rule->file >= size || rule->kind > PATTERN_RANGE ||
        rule->role >= ROLE_KINDS || rule->author >= AUTHOR_KINDS)
        return false;
    return rule->kind != PATTERN_RANGE || (rule->key_length == sizeof(struct address_range) &&
                                           table_range(rules, rule).prefix_bits <= ADDRESS_BITS);
}

static bool import_into(struct rules *rules, struct slice bytes, struct fault *fault)
{
    static const char damaged[] = "the rules are damaged, or from another version of postern";
    struct export_head head = {0};

    if (bytes.length >= sizeof(head))
        memcpy(&head, bytes.at, sizeof(head));
    bytes = slice_skip(bytes, sizeof(head));

    const uint64_t rules_size = (uint64_t)head.rule_count * sizeof(struct rule);
    if (head.rule_size != sizeof(struct rule) || head.unlisted >= OUTCOME_ALLOW ||
        rules_size + head.pool_size != bytes.length)
        return fault_set(fault, damaged);
    rules->unlisted = (enum outcome)head.unlisted;
    rules->at = calloc(head.rule_count + 1, sizeof(struct rule));
    buffer_add(&rules->pool, slice_skip(bytes, (size_t)rules_size));
    if (rules->at == NULL || rules->pool.failed)
        return fault_memory(fault);
    memcpy(rules->at, bytes.at, (size_t)rules_size);
    rules->count = rules->capacity = head.rule_count;
    for (size_t i = 0; i < rules->count; i++)
        if (!is_sound(rules, &rules->at[i]))
            return fault_set(fault, damaged);
    return table_seal(rules) || fault_memory(fault);
}

struct rules *rules_import(struct slice bytes, struct fault *fault)
{
    struct rules *rules = calloc(1, sizeof(*rules));

    if (rules != NULL ? import_into(rules, bytes, fault) : fault_memory(fault))
        return rules;
    rules_free(rules);
    return NULL;
}
