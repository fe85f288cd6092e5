/* Reads the registries that a tool is set to, and writes its settings again with no credential. */
#pragma once

#include "policy/text/buffer.h"
#include "policy/text/list.h"

enum {
    MIRRORS_URLS_MAX = 64
};

/* Postern writes a file again only if it has this on its first line. */
#define MIRRORS_MARK "(written by postern init)"

/*
 * Adds an http or https URL without what may be a credential: a user and password, a query, and
 * for a `channel` conda's /t/TOKEN. Returns it as it was added, or NULL if it is left out.
 */
const char *mirrors_add_url(struct slice url, bool channel, struct list *urls);

/* Adds the URLs that `text` names. Appends the settings file that the tool needs inside, if any. */
typedef void mirrors_reader(struct slice text, struct list *urls, struct buffer *settings);

/* They take the output of "npm config list -l", cargo's config.toml and Maven's settings.xml. */
mirrors_reader mirrors_of_npm, mirrors_of_cargo, mirrors_of_maven;
