/* The one table of sections and keys. It drives parsing, layering and `postern config`. */
#pragma once

#include "policy/config/policy.h"

struct loader;

enum section {
    SECTION_NETWORK,
    SECTION_SANDBOX,
    SECTION_FILESYSTEM,
    SECTION_ENVIRONMENT,
    SECTION_LIMITS,
    SECTION_APPROVAL,
    SECTION_INSPECT,
    SECTION_SECRET,
    SECTION_TLS,
    SECTION_LOG,
    SECTION_TELEMETRY,
    SECTION_PROXY,
    SECTION_CLIENT,
    SECTION_AGENT,
    SECTION_COMMAND, /* has no keys of its own: it takes those of the sections up to [approval] */
    SECTION_KINDS,
};

enum shape {
    SHAPE_ONE,   /* one value, which replaces an earlier layer's */
    SHAPE_WORDS, /* the same, but it is split later, so it keeps its quotes */
    SHAPE_ITEMS, /* a list: each item is applied by itself */
    SHAPE_LINES, /* a list of whole lines */
};

/* What .postern.ini may do with a key. */
enum scope {
    SCOPE_NEVER,
    SCOPE_USER,    /* never either; and its lines loosen, so --only leaves them out */
    SCOPE_TRUSTED, /* set it once the file is trusted; its lines loosen too */
    SCOPE_ALWAYS,  /* it only tightens, or its `apply` asks the floors whether this value does */
};

struct key {
    enum section section;
    const char *name;
    enum shape shape;
    enum scope scope;
    bool (*apply)(struct loader *loader, struct slice value);
    /* Of the field in struct policy or struct agent, for an `apply` that serves several keys. */
    size_t offset;
};

struct section_kind {
    const char *name;
    const char *argument; /* what must follow the name in a heading, or NULL */
    enum scope scope;
    bool (*open)(struct loader *loader, struct slice argument);
};

enum {
    KEYS_MAX = 96
};

const struct section_kind *keys_section(enum section section);

/* Its place in the table, which is the order that `postern config` shows. */
size_t keys_index(const struct key *key);

/* The key at that place, or NULL past the last. */
const struct key *keys_at(size_t index);

/* Whether a running postern keeps the value that it started with. */
bool keys_needs_launch(const struct key *key);

bool keys_is_single(const struct key *key);

/* Whether each of its values gives a command something. */
bool keys_loosens(const struct key *key);

bool keys_takes_hosts(const struct key *key);

/* Whether its hosts may be reached, or be given a secret. */
bool keys_grants_hosts(const struct key *key);

/* Case, "-" and "_" make no difference. The fault gives the nearest spelling. */
bool keys_find_section(struct slice name, enum section *section, struct fault *fault);

/* With SECTION_KINDS, which stands for no heading yet, it always fails. */
const struct key *keys_find(enum section section, struct slice name, struct fault *fault);
