/* The folders that a sandbox can write, or once could. Nothing in them is believed outside. */
#pragma once

#include "policy/base/path.h"
#include "policy/config/policy.h"
#include "policy/config/root.h"
#include "policy/files/known.h"

#define AUTO_REACH __attribute__((cleanup(reach_free)))

/* In the state folder: one folder for each `state`. */
#define REACH_STATES "states"

/* All of its paths are real. */
struct reach {
    const struct policy *policy;
    char home[PATH_MAX];
    char config[PATH_MAX];
    char state[PATH_MAX];
    struct list roots;
};

/* False with errno set. */
bool reach_init(struct reach *reach, const struct policy *policy);
void reach_free(struct reach *reach);

/* Whether a real path lies in a workspace or a folder named as writable, past or present. */
bool reach_holds(const struct reach *reach, const char *real);

/* The first link on a route that a sandbox could have made, or NULL. */
const char *reach_doubtful_link(const struct reach *reach, const struct route *route);

/* Whether a sandbox could change what an absolute path leads to. True in doubt. */
bool reach_could_write(const struct reach *reach, const char *path);

/*
 * Where postern keeps what belongs to a workspace, which may be NULL. For any other path that a
 * sandbox could write, an empty folder there is the record of that. False with errno set.
 */
bool reach_workspace_folder(const struct reach *reach, const char *workspace, char out[PATH_MAX]);

/* Whether a `trust_caches` name covers a cache. */
bool reach_names_cache(const char *name, const struct known_cache *cache);
