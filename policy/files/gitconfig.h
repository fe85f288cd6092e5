/* Reads just enough of git's config syntax to find a few paths and to leave out credentials. */
#pragma once

#include "policy/text/buffer.h"
#include "policy/text/list.h"

enum {
    GITCONFIG_FILE_MAX = 1 << 20
};

/* Adds each value of `key` in sections whose name starts with `section`, as git reads it. */
void gitconfig_values(struct slice config, const char *section, const char *key,
                      struct list *values);

/* Appends the config without the settings, and the sections, that may hold a credential. */
void gitconfig_without_credentials(struct slice config, struct buffer *out);

/* Whether a header or a URL in it plainly holds a password or a token. */
bool gitconfig_holds_credential(struct slice config);
