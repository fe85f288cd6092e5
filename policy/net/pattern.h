/* One host rule, read from the way that a person writes it. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/fault.h"
#include "policy/net/address.h"

enum {
    PORT_SSH = 22,
    PORT_HTTP = 80,
    PORT_HTTPS = 443,
};

struct port_range {
    uint16_t first, last;
};

enum pattern_kind {
    PATTERN_NAME,   /* example.com */
    PATTERN_BELOW,  /* *.example.com */
    PATTERN_DOMAIN, /* .example.com */
    PATTERN_ANY,    /* * */
    PATTERN_RANGE,  /* an address, or a range of them */
};

struct pattern {
    enum pattern_kind kind;
    char name[HOST_MAX + 1]; /* as in a target; empty for PATTERN_ANY and PATTERN_RANGE */
    struct address_range range;
    struct port_range ports; /* zero when none are given */
};

/* Takes Unicode and pasted URLs too. The fault quotes no password and no URL's path. */
bool pattern_parse(struct pattern *pattern, struct slice text, struct fault *fault);

/* Appends the one canonical spelling. */
void pattern_format(const struct pattern *pattern, struct buffer *out);

/* Reads one HOST[:PORT] or URL as a person types it: Unicode is taken, and a path is ignored. */
bool pattern_parse_target(struct target *target, struct slice text, uint16_t default_port,
                          struct fault *fault);

/* Whether, as an allow rule, `wide` lets through all that `narrow` would. False in doubt. */
bool pattern_allows_all_of(const struct pattern *wide, const struct pattern *narrow);

/* The same for two deny rules, or two [inspect] headings. */
bool pattern_denies_all_of(const struct pattern *wide, const struct pattern *narrow);

/* Whether some host matches both, on any ports. True in doubt. */
bool pattern_hosts_meet(const struct pattern *one, const struct pattern *other);
