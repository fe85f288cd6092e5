/* Applies lines of configuration to a policy that is being built. */
#pragma once

#include "policy/config/internal.h"
#include "policy/config/keys.h"
#include "policy/net/table.h"

enum {
    PRESET_DEPTH_MAX = 8,
    PRESETS_READ_MAX = 10000,
};

/* Where the line that is being applied stands. Saved and restored round a preset. */
struct position {
    struct origin origin;
    struct origin named_at;
    const char *folder; /* where relative file names start; NULL for the current folder */
    enum section section;
    const char *argument; /* of the section, or NULL */
    size_t subject;       /* the index of its secret or client */
    const struct key *key;
    bool has_command; /* the file has a [command] section for the program that is run */
    bool in_command;  /* the line, or the one that named its preset, is in that section */
    bool needs_trust; /* the line counts only because the workspace is trusted */
    const struct key *hosts_for; /* if set, a preset gives only its hosts, and to this key */
    const char *presets[PRESET_DEPTH_MAX]; /* the files of those being read */
    size_t preset_depth;
};

/* What a key of one value has been set to so far. */
struct key_state {
    struct origin origin;
    const char *argument;
    bool in_command;
    const char *text;
    uint64_t looseness, floor;
    bool is_ranked;
    struct origin floor_origin; /* its file is NULL when there is no floor */
};

struct loader {
    struct policy *policy;
    const struct policy *old; /* on a reload */
    struct fault *fault;
    unsigned options; /* a set of enum load_option */
    bool explains, before_init, as_trusted;
    const char *other_root; /* the earlier workspace whose file is being read; else NULL */
    struct position at;
    struct key_state states[KEYS_MAX];
    struct origin lock, yolo_ban, system_denial; /* each has a NULL file until there is one */
    struct origin tier_origin, unlisted_origin, last_warned;
    size_t presets_read;
    bool has_upstream, has_otlp; /* a layer has spoken, so the caller's variables do not count */

    /* An `apply` may set these to say what `postern config` shows of its value. */
    bool shows_nothing;
    const char *shows;
    uint64_t looseness; /* set by floors_admit_rank */
};

/* Applies a whole file. */
bool loader_read(struct loader *loader, struct slice text, const char *name);

/* Enters a section. */
bool loader_open(struct loader *loader, struct slice name, struct slice argument);

/* Applies a value, as it would stand in a file, to a key of the section that is open. */
bool loader_set(struct loader *loader, const struct key *key, struct slice value);

/* Applies one value or item, already unquoted. */
bool loader_apply(struct loader *loader, const struct key *key, struct slice value);

/* Warns that the current line is not applied, and why. Always true: loading goes on. */
bool loader_skip(struct loader *loader, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* FILE:LINE, lasting as long as the policy. */
const char *loader_where(struct loader *loader, const struct origin *origin);

/* The field that the current key's offset names. */
void *loader_field(const struct loader *loader);

/* Stores a rule, with the origin of the current line. */
bool loader_add_rule(struct loader *loader, const struct pattern *pattern, struct rule_draft draft);
