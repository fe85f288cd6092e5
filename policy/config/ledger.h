/* What a policy owns and remembers of its loading, so that it can be explained and read again. */
#pragma once

#include <sys/stat.h>

#include "policy/config/keys.h"

/* What one of the policy's sources held. */
struct snapshot {
    struct buffer content;
    struct stat status; /* zero if it was missing */
    bool settling;      /* it has just become empty or missing, as in the middle of a save */
};

/* One value that was applied. */
struct setting {
    enum section section;
    const struct key *key; /* NULL for a heading that has an argument */
    const char *argument;  /* of its section, or NULL */
    const char *text;      /* holds no password */
    struct origin origin;
    struct origin named_at; /* the line that named its preset; zero if there is none */
    bool needs_trust;
};

struct ledger {
    struct list strings;
    struct list flags; /* each name, then its value */
    struct list grants;
    struct snapshot *snapshots; /* one for each source */
    const char *pin_file;       /* the copy of .postern.ini that was trusted */
    const char *workspace_file;
    bool workspace_pinned, workspace_trusted; /* they differ only with LOAD_AS_TRUSTED */
    struct origin lock;       /* of `locked = true`; its file is NULL if there is none */
    struct setting *settings; /* only with LOAD_EXPLAINED */
    size_t setting_count;
    bool (*could_write)(const void *context, const char *path); /* from policy_freeze, or NULL */
    const void *context;
};

/* An empty policy, or NULL. */
struct policy *ledger_new_policy(void);

/* A copy that lasts as long as the policy. Out of memory it is "", and ledger_failed says so. */
const char *ledger_keep(struct policy *policy, struct slice text);
const char *ledger_printf(struct policy *policy, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
bool ledger_failed(const struct policy *policy);

/* Makes room for one more item in an array that only ever grows through here. NULL on failure. */
void *ledger_grow(void *array, size_t count, size_t item_size);

bool ledger_add_item(struct policy *policy, struct items *items, struct slice text,
                     struct origin origin);
