/* An agent's settings file, in JSON (with comments) or TOML, as a tree of JSON values. */
#pragma once

#include <jansson.h>

#include "policy/base/buffer.h"
#include "policy/base/fault.h"

/* By the end of its name. */
bool document_is_named(const char *name);

/* An empty file is an empty object. NULL with a fault that starts with the line's number. */
json_t *document_read(const char *name, struct slice text, struct fault *fault);

/* JSON that may have comments and trailing commas. `flags` are jansson's; the fault is as above. */
json_t *document_read_json(struct slice text, size_t flags, struct fault *fault);

void document_write(const char *name, json_t *root, struct buffer *out);

/*
 * A member is named by its path, such as security.auth.selectedType. A part that is $WORKSPACE
 * stands for `workspace`. Getting gives a borrowed value or NULL.
 */
json_t *document_get(json_t *root, struct slice member, const char *workspace);

/* Stores a copy of `value`, making the objects above it. NULL removes. False without memory. */
bool document_set(json_t *root, struct slice member, const char *workspace, json_t *value);

/*
 * Brings into `copy` what changed from `old` to `new`, and keeps its own edits of the rest. But it
 * regains any member or list item of `new` that it has lost, such as a deny rule. `old` may be
 * NULL, and is `new` itself if nothing changed. False without memory.
 */
bool document_merge(json_t *copy, json_t *old, json_t *new);

/* Appends to `list` each item of `items` that it lacks. False without memory. */
bool document_add_items(json_t *list, json_t *items);

/* In every string, points the paths that lie in the folder `from` at the folder `to`. */
bool document_move_paths(json_t *root, const char *from, const char *to);
