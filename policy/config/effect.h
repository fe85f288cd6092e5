/* What a workspace's file does, whatever its spelling, and whether one version does more. */
#pragma once

#include "policy/config/loader.h"

/* How a version compares with the one that was trusted. A later value outweighs an earlier one. */
enum effect {
    EFFECT_NO_WIDER,
    /* It names a path beneath a trusted one. That may lift a guard, which only a view can tell. */
    EFFECT_NARROWS_PATHS,
    EFFECT_WIDER,
};

/*
 * Reads a version by itself, as the file of `workspace`, into a policy that is good only for its
 * settings. Each preset is replaced by its hosts. NULL if the text has a fault.
 */
struct policy *effect_read(const struct policy *policy, const char *workspace, struct slice text);

/*
 * `loader` has read the layers before the workspace's. Unless `changes` is NULL, it gets a line for
 * each value that is new or gone.
 */
enum effect effect_compare(const struct loader *loader, const struct policy *trusted,
                           const struct policy *current, struct list *changes);
