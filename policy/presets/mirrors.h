/* Reads the registries that a tool is set to, and writes its settings again with no credential. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/list.h"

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

/*
 * Adds the URLs that `text` names, and appends the settings file that the tool needs inside, if
 * any. True if the first URL is the tool's main registry, which a variable then carries.
 */
typedef bool mirrors_reader(struct slice text, struct list *urls, struct buffer *settings);

/* Takes what "npm config list -l" or "pnpm config list --json" prints. */
mirrors_reader mirrors_of_npm;

/* They take .yarnrc, .yarnrc.yml, cargo's config.toml and Maven's settings.xml. */
mirrors_reader mirrors_of_yarn_classic, mirrors_of_yarn, mirrors_of_cargo, mirrors_of_maven;
