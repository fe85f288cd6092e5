/*
 * The settings of package managers. Their files mix safety settings, such as ignore-scripts, with
 * tokens, so a sandbox gets a copy that has only the keys that are listed as harmless.
 */
#pragma once

#include "policy/base/buffer.h"

enum {
    SETTINGS_SIZE_MAX = 64 << 10
};

enum settings_syntax {
    SYNTAX_LINES, /* one setting a line */
    SYNTAX_INI,   /* an indented line continues a value, and a key means the same in any section */
    SYNTAX_TOML,
    SYNTAX_YAML, /* only the keys at the top level are told apart */
};

struct settings_file {
    const char *name; /* in home */
    enum settings_syntax syntax;
    /* Patterns with blanks between them. Case, "-" and "_" do not count, and "." joins sections. */
    const char *keys;
    const char *prefix;   /* of the variables that set the same keys, or NULL */
    const char *moved_by; /* a variable that names the file, or NULL */
};

/* In tools.c. It ends with a NULL name. */
extern const struct settings_file settings_files[];

/* NULL if that name in home is no such file. */
const struct settings_file *settings_find(const char *name);

/* Appends the settings of `text` that have a listed key and no URL. Comments are left out. */
void settings_filter(const struct settings_file *file, struct slice text, struct buffer *out);

/*
 * Appends `copy`, which a sandbox may have edited, with the settings in `wanted` in force. The keys
 * in `earlier`, which is what was wanted last time, are taken out, and all others are kept.
 */
void settings_merge(const struct settings_file *file, struct slice copy, struct slice earlier,
                    struct slice wanted, struct buffer *out);

/* Whether a variable sets a listed key, as npm_config_ignore_scripts does, and has no URL. */
bool settings_passes_variable(const char *name, const char *value);
