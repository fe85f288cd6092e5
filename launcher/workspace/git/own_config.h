/*
 * With `git = writable`, each repository's config is a private copy, since `push -u` and `branch
 * -m` must write it. What a command sets there stays there, but for which branch tracks which.
 */
#pragma once

#include "launcher/workspace/git/settings.h"
#include "policy/files/view.h"

struct own_config {
    const struct entry *entry;
    struct buffer host;  /* the host's file, as the copy last followed it */
    struct buffer copy;  /* the copy, as it was when its changes were last carried over */
    bool has_own_keys;   /* so it no longer follows the host's file */
    bool told_of_change; /* to the host's file, since then */
};

/* Start it as {.folder = -1}. */
struct own_configs {
    struct own_config *at;
    size_t count, capacity;
    int folder;       /* holds the copies, which runs in one workspace share; locked while in use */
    const char *path; /* of that folder */
    struct git_settings reader;
    struct list dropped; /* the first few keys that do not reach the host */
    bool dropped_more;
};

/* Makes the copies that the view asks for. */
bool own_config_prepare(struct own_configs *configs, const struct view *view, struct fault *fault);

/* Carries changes each way. For a timer, while the command runs. */
void own_config_follow(struct own_configs *configs, struct list *notices);

/* The same once no process is left inside, and names what was dropped. */
void own_config_finish(struct own_configs *configs, struct list *notices);

void own_config_free(struct own_configs *configs);
