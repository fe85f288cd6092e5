#include "policy/net/pattern.h"

#include <stdlib.h>
#include <string.h>

#include "policy/net/domain.h"

enum {
    UNICODE_NAME_MAX = 4 * (HOST_MAX + 1)
};

static const struct {
    const char *name;
    uint16_t port;
} schemes[] = {
    {"https", PORT_HTTPS}, {"http", PORT_HTTP}, {"wss", PORT_HTTPS},
    {"ws", PORT_HTTP},     {"ssh", PORT_SSH},   {"git", 9418},
};

/* Cuts a URL down to its authority, and leaves anything else as it is. */
static bool strip_url(struct slice *text, uint16_t *port, struct slice *path, struct fault *fault)
{
    struct slice rest = *text;
    struct slice scheme;
    size_t known = 0;
    size_t end = 0;

    if (!slice_cut(&rest, ':', &scheme) || !slice_starts(rest, "//"))
        return true;
    while (known < COUNT_OF(schemes) && !slice_is_nocase(scheme, schemes[known].name))
        known++;
    if (known == COUNT_OF(schemes))
        return fault_set(fault, "the port of \"%.*s://\" is not known: write HOST:PORT",
                         SLICE_ARGS(scheme));
    rest = slice_skip(rest, 2);
    while (end < rest.length && rest.at[end] != '/' && rest.at[end] != '?' && rest.at[end] != '#')
        end++;
    *port = schemes[known].port;
    *text = (struct slice){rest.at, end};
    *path = slice_skip(rest, end);
    return true;
}

static bool parse_ports(struct slice text, struct port_range *ports)
{
    struct slice head;
    uint64_t first = 1;
    uint64_t last = UINT16_MAX;

    if (!slice_is(text, "*")) {
        const bool is_range = slice_cut(&text, '-', &head);
        if (!slice_number(head, UINT16_MAX, &first) ||
            !slice_number(is_range ? text : head, UINT16_MAX, &last))
            return false;
    }
    *ports = (struct port_range){(uint16_t)first, (uint16_t)last};
    return first > 0 && first <= last;
}

/* Moves the ports out of `host`. A bare IPv6 address has none, unless they follow its /BITS. */
static bool split_ports(struct slice *host, struct slice *ports)
{
    const char *last = host->length > 0 ? memrchr(host->at, ':', host->length) : NULL;

    if (last == NULL)
        return false;

    const struct slice before = {host->at, (size_t)(last - host->at)};
    if (slice_has(before, ':') && !slice_has(before, ']') && !slice_has(before, '/'))
        return false;
    *ports = slice_skip(*host, before.length + 1);
    *host = before;
    return true;
}

static bool is_ascii(struct slice text)
{
    for (size_t i = 0; i < text.length; i++)
        if ((uint8_t)text.at[i] >= 0x80)
            return false;
    return true;
}

static bool parse_name(struct slice text, char out[HOST_MAX + 1])
{
    return target_copy_name(text, out) ||
           (!is_ascii(text) && !slice_has(text, '\0') && text.length <= UNICODE_NAME_MAX &&
            domain_to_ascii(text, out));
}

/* Reads ADDRESS, [ADDRESS], and either with /BITS. `bits` keeps its value if there are none. */
static bool parse_address(struct slice text, struct address *address, uint64_t *bits)
{
    const bool all_in_brackets = slice_starts(text, "[") && slice_ends(text, "]");
    struct slice host;

    if (all_in_brackets)
        text = (struct slice){text.at + 1, text.length - 2};

    const bool has_bits = slice_cut(&text, '/', &host);
    const bool is_six = slice_has(host, ':');
    if (is_six && !all_in_brackets && slice_starts(host, "[") && slice_ends(host, "]"))
        host = (struct slice){host.at + 1, host.length - 2};
    if ((all_in_brackets && !is_six) || !address_parse(address, host))
        return false;
    if (!has_bits)
        return true;

    const uint64_t offset = is_six ? 0 : ADDRESS_IPV4_OFFSET;
    if (!slice_number(text, ADDRESS_BITS - offset, bits))
        return false;
    *bits += offset;
    return true;
}

static bool set_range(struct pattern *pattern, const struct address *address, uint8_t bits,
                      struct slice text, struct fault *fault)
{
    AUTO_BUFFER struct buffer meant = {0};

    pattern->kind = PATTERN_RANGE;
    pattern->name[0] = '\0';
    pattern->range = address_range_of(address, bits);
    if (memcmp(&pattern->range.first, address, sizeof(*address)) == 0)
        return true;
    pattern_format(pattern, &meant);
    return fault_set(fault,
                     "\"%.*s\" is not the start of its range: write %s, or the address alone",
                     SLICE_ARGS(text), buffer_text(&meant));
}

static bool refuse_path(struct slice host, struct fault *fault)
{
    return fault_set(fault,
                     "a host rule cannot have a path, since a tunnel shows only its host: write "
                     "\"%.*s\", and limit paths in an [inspect] section",
                     SLICE_ARGS(host));
}

static bool explain_bad_host(struct slice whole, struct slice name, struct fault *fault)
{
    struct slice rest = whole;
    struct slice head;
    struct address address;
    const char *why = "is not a host name, an address or a range";

    if (slice_cut(&rest, '/', &head) && head.length > 0) {
        if (!address_parse(&address, head) && !slice_has(head, '['))
            return refuse_path(head, fault);
        why = "is not a range: write one like 10.1.0.0/16 or 2001:db8::/32";
    } else if (slice_has(name, '*')) {
        why = "has a misplaced *: write *.example.com, or a range like 10.1.0.0/16";
    } else if (slice_has(name, '#') || slice_has(name, ';')) {
        why = "is not a host: put a space before a comment, and spaces or commas between hosts";
    }
    return fault_set(fault, "\"%.*s\" %s", SLICE_ARGS(whole), why);
}

static bool parse_host(struct pattern *pattern, struct slice text, struct fault *fault)
{
    struct slice name = text;
    struct address address;
    uint64_t bits = ADDRESS_BITS;

    if (text.length == 1 && text.at[0] == '*') {
        pattern->kind = PATTERN_ANY;
        return true;
    }
    if (text.length > 1 && text.at[0] == '.') {
        pattern->kind = PATTERN_DOMAIN;
        name = slice_skip(text, 1);
    } else if (text.length > 1 && text.at[0] == '*' && text.at[1] == '.') {
        pattern->kind = PATTERN_BELOW;
        name = slice_skip(text, 2);
    }

    if (parse_name(name, pattern->name))
        return true;
    if (parse_address(text, &address, &bits))
        return set_range(pattern, &address, (uint8_t)bits, text, fault);
    return explain_bad_host(text, name, fault);
}

static bool parse_authority(struct pattern *pattern, struct slice text, uint16_t port,
                            struct fault *fault)
{
    struct slice ports;
    struct slice head;

    *pattern = (struct pattern){.ports = {port, port}};
    if (slice_has(text, '@'))
        return fault_set(fault, "a host has no user name or password: remove what ends with @");
    if (split_ports(&text, &ports) && !parse_ports(ports, &pattern->ports)) {
        if (slice_cut(&ports, '/', &head))
            return refuse_path((struct slice){text.at, text.length + 1 + head.length}, fault);
        return fault_set(fault,
                         "\"%.*s:%.*s\" has a bad port: write one from 1 to 65535, a range like "
                         "8000-8100, or *",
                         SLICE_ARGS(text), SLICE_ARGS(head));
    }
    return parse_host(pattern, text, fault);
}

bool pattern_parse(struct pattern *pattern, struct slice text, struct fault *fault)
{
    struct slice path = {0};
    uint16_t port = 0;

    if (!strip_url(&text, &port, &path, fault))
        return false;
    if (port == 0 && text.length > 1 && slice_ends(text, "/"))
        text.length--;
    /* A password with a slash in it has ended the authority early. */
    if (slice_has(path, '@') && !slice_starts(path, "/@"))
        return fault_set(fault,
                         "a host rule has no user name, password or path: write the host alone");
    if (!parse_authority(pattern, text, port, fault))
        return false;
    return path.length == 0 || slice_is(path, "/") || refuse_path(text, fault);
}

bool pattern_parse_target(struct target *target, struct slice text, uint16_t default_port,
                          struct fault *fault)
{
    struct pattern pattern;
    struct slice path;

    if (!strip_url(&text, &default_port, &path, fault) ||
        !parse_authority(&pattern, text, default_port, fault))
        return false;

    const uint16_t port = pattern.ports.first;
    if (port == 0)
        return fault_set(fault, "\"%.*s\" needs a port: write HOST:PORT", SLICE_ARGS(text));
    if (port == pattern.ports.last && pattern.kind == PATTERN_NAME)
        return target_from_host(target, slice_of(pattern.name), port);
    if (port != pattern.ports.last || pattern.range.prefix_bits != ADDRESS_BITS)
        return fault_set(fault, "\"%.*s\" is a pattern: name one host and one port",
                         SLICE_ARGS(text));
    target_from_address(target, &pattern.range.first, port);
    return true;
}

static void format_range(const struct address_range *range, struct buffer *out)
{
    const int offset = address_is_ipv4(&range->first) ? ADDRESS_IPV4_OFFSET : 0;
    char text[TARGET_TEXT_SIZE];
    struct target target;

    target_from_address(&target, &range->first, 0);
    buffer_add_text(out, target_format(&target, text));
    if (range->prefix_bits != ADDRESS_BITS)
        buffer_printf(out, "/%d", range->prefix_bits - offset);
}

void pattern_format(const struct pattern *pattern, struct buffer *out)
{
    static const char *const prefixes[] = {
        [PATTERN_NAME] = "", [PATTERN_BELOW] = "*.", [PATTERN_DOMAIN] = ".", [PATTERN_ANY] = "*"};
    const struct port_range ports = pattern->ports;

    if (pattern->kind == PATTERN_RANGE)
        format_range(&pattern->range, out);
    else
        buffer_printf(out, "%s%s", prefixes[pattern->kind], pattern->name);

    if (ports.first == 1 && ports.last == UINT16_MAX)
        buffer_add_text(out, ":*");
    else if (ports.first != ports.last)
        buffer_printf(out, ":%u-%u", ports.first, ports.last);
    else if (ports.first != 0)
        buffer_printf(out, ":%u", ports.first);
}
