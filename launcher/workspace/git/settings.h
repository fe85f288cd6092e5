/*
 * git's settings, as git itself reads them from a config file. A setting is "KEY\nVALUE", or a bare
 * "KEY". The first and last parts of a key are in lower case.
 */
#pragma once

#include "launcher/workspace/git_command.h"

enum {
    GIT_SETTINGS_FILE_MAX = 1 << 20,
    GIT_SETTINGS_MEMORY_MAX = 16 << 20,
    /* Each costs a process, and a sandbox can plant any number of config files. */
    GIT_SETTINGS_ASKS_MAX = 256,
};

/* Remembers git's answers, so that a launch starts git only for a file that has changed. */
struct git_settings {
    const struct policy *policy;
    struct git git;
    size_t asks;
    struct buffer earlier; /* `answers` of an earlier launch, or empty. Any bytes are safe here */
    struct buffer answers;
};

/* Appends a regular file, with no link followed after `real` was resolved. Sets errno. */
bool git_settings_read(const char *real, struct buffer *config);

/* Adds the settings in `config`, without following its includes. ENOENT: there is no git. */
bool git_settings_ask(struct git_settings *reader, struct slice config, struct list *settings,
                      struct fault *fault);

/* Whether a setting may hold a credential, or says how to get one. */
bool git_settings_may_be_secret(const char *setting);

/* As git_settings_ask, from memory where possible, and without those that may hold a credential. */
bool git_settings_recall(struct git_settings *reader, struct slice config, struct list *settings,
                         struct fault *fault);

void git_settings_free(struct git_settings *reader);

/* The value of a setting whose key matches the shell pattern; else NULL. A bare key is "true". */
const char *git_settings_value(const char *setting, const char *pattern);

/* Appends one setting in the syntax of a config file. `value` is NULL for a bare key. */
void git_settings_write(struct slice key, const char *value, struct buffer *config);

/* Whether `config` has a word in it, in any case. No syntax can split the name of a key. */
bool git_settings_mention(struct slice config, const char *word);

/* Whether a header or a URL in it plainly holds a password or a token. */
bool git_settings_hold_credential(struct slice config);
