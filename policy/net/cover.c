/* Compares two host rules: whether one covers the other. */
#include <string.h>

#include "policy/net/pattern.h"

static bool is_below(const char *name, const char *domain)
{
    const size_t length = strlen(name);
    const size_t suffix = strlen(domain);

    return length > suffix && name[length - suffix - 1] == '.' &&
           strcmp(name + length - suffix, domain) == 0;
}

static bool covers_hosts(const struct pattern *wide, const struct pattern *narrow)
{
    if (wide->kind == PATTERN_ANY || narrow->kind == PATTERN_ANY)
        return wide->kind == PATTERN_ANY;
    if (wide->kind == PATTERN_RANGE || narrow->kind == PATTERN_RANGE)
        return wide->kind == narrow->kind && wide->range.prefix_bits <= narrow->range.prefix_bits &&
               address_range_has(&wide->range, &narrow->range.first);
    if (strcmp(wide->name, narrow->name) == 0)
        return wide->kind == narrow->kind || wide->kind == PATTERN_DOMAIN;
    return wide->kind != PATTERN_NAME && is_below(narrow->name, wide->name);
}

static bool covers_ports(struct port_range wide, struct port_range narrow)
{
    return wide.first <= narrow.first && narrow.last <= wide.last;
}

static bool allows_ports(struct port_range wide, struct port_range narrow)
{
    if (narrow.first == 0)
        return wide.first == 0 || covers_ports(wide, (struct port_range){PORT_HTTP, PORT_HTTPS});
    if (wide.first == 0)
        return narrow.first == narrow.last &&
               (narrow.first == PORT_HTTP || narrow.first == PORT_HTTPS);
    return covers_ports(wide, narrow);
}

static bool is_localhost(const struct pattern *pattern)
{
    return strcmp(pattern->name, "localhost") == 0;
}

/*
 * An allow rule that names an address, or localhost, opens what a wider rule leaves to the address
 * check: one of the host's own addresses, say.
 */
static bool opens_more(const struct pattern *wide, const struct pattern *narrow)
{
    if (narrow->kind != PATTERN_RANGE)
        return is_localhost(narrow) && !is_localhost(wide);
    if (wide->kind == PATTERN_RANGE && wide->range.prefix_bits == narrow->range.prefix_bits)
        return false;
    return wide->kind != PATTERN_RANGE || narrow->range.prefix_bits == ADDRESS_BITS ||
           !address_range_is_all(&wide->range, ADDRESS_PRIVATE);
}

bool pattern_allows_all_of(const struct pattern *wide, const struct pattern *narrow)
{
    return covers_hosts(wide, narrow) && allows_ports(wide->ports, narrow->ports) &&
           !opens_more(wide, narrow);
}

bool pattern_denies_all_of(const struct pattern *wide, const struct pattern *narrow)
{
    const struct port_range all = {1, UINT16_MAX};

    return covers_hosts(wide, narrow) &&
           covers_ports(wide->ports.first != 0 ? wide->ports : all,
                        narrow->ports.first != 0 ? narrow->ports : all);
}

/* localhost, 127.0.0.1 and ::1 count as one host. */
static bool may_be_localhost(const struct pattern *pattern)
{
    return pattern->kind == PATTERN_RANGE || is_localhost(pattern);
}

bool pattern_hosts_meet(const struct pattern *one, const struct pattern *other)
{
    return covers_hosts(one, other) || covers_hosts(other, one) ||
           (may_be_localhost(one) && may_be_localhost(other));
}
