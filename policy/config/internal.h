/* What a policy owns and remembers of its loading, so that it can be explained and read again. */
#pragma once

#include <sys/stat.h>

#include "policy/config/keys.h"

/* What one of the policy's sources held. */
struct snapshot {
    struct buffer content;
    struct stat status; /* zero if it was missing */
    bool is_outdated;   /* it is frozen, and policy_frozen_change has reported a change */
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
    bool in_command;    /* it comes from the program's [command] section */
    uint64_t looseness; /* for a key whose values are ordered */
};

/* How the workspace's file stands to its pin. */
struct trust {
    bool holds;
    bool narrows_paths;    /* it holds only on the word of LOAD_NARROWED_PATHS */
    const char *pinned_in; /* the workspace itself, or its repository; NULL if there is no pin */
    struct list changes;   /* since then; only with LOAD_EXPLAINED */
};

struct policy_internal {
    struct list strings;
    struct override *overrides;
    size_t override_count;
    bool names_user_file; /* the request did, so the file must exist */
    struct list grants;
    struct items left_out_sets; /* the values of `set` that --only left out */
    struct list other_roots;    /* see root_choose */
    struct list commands;       /* the name of each [command] section, once */
    struct snapshot *snapshots; /* one for each source */
    const char *pin_file;       /* the copy of .postern.ini that was trusted */
    const char *workspace_file;
    struct trust trust;
    bool workspace_trusted;   /* the trust holds, or did at launch, or LOAD_AS_TRUSTED was given */
    struct origin lock;       /* of `locked = true`; its file is NULL if there is none */
    struct setting *settings; /* only with LOAD_EXPLAINED */
    size_t setting_count;
    uint64_t digests[KEYS_MAX]; /* of the values of each key for which keys_needs_launch holds */
    bool (*could_write)(const void *context, const char *path); /* from policy_freeze, or NULL */
    const void *context;
};

/* An empty policy, or NULL. */
struct policy *policy_new(void);

/* A copy that lasts as long as the policy. Out of memory it is "": see policy_out_of_memory. */
const char *policy_keep(struct policy *policy, struct slice text);
const char *policy_printf(struct policy *policy, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
bool policy_out_of_memory(const struct policy *policy);

/* Makes room for one more item in an array that only ever grows through here. NULL on failure. */
void *policy_grow_array(void *array, size_t count, size_t item_size);

bool policy_add_item(struct policy *policy, struct items *items, struct slice text,
                     struct origin origin);

void policy_free_agent(struct agent *agent);
