/*
 * The view: what a sandbox may do with each path. It is a pure function of a policy and a manifest.
 * `check`, `config`, `doctor`, hints and every back end read this one list.
 */
#pragma once

#include "policy/base/path.h"
#include "policy/files/access.h"

/* It holds at its path and beneath it, down to the next entry. */
struct entry {
    const char *path;
    const char *source; /* the host's file or folder that is found at `path` instead; or NULL */
    enum access access;
    enum access replaced; /* where `access` replaces a file: the guard that it took over from */
    enum file_reason reason;
    struct origin origin;
    mode_t type; /* as in struct fact, like the next */
    size_t named_length;
    bool required; /* a back end that cannot enforce it must refuse, and not merely announce that */
    bool redundant;            /* it explains a verdict, but the entries above it do its work */
    const struct entry *above; /* the nearest entry over it that is not redundant; NULL for "/" */
};

struct view {
    const struct policy *policy;
    const struct manifest *manifest;
    struct entry *entries; /* one for a path, in the order of path_compare, starting with "/" */
    size_t count;
    struct list sockets;  /* the outside Unix sockets that may be reached */
    struct list warnings; /* for the user at launch: the manifest's, and lines with no effect */
    struct list sources;  /* owns the entries' sources in a draft */
    bool git_writable;    /* some repository is */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared here. */
#define VIEW_EACH(name, view)                                                                  \
    for (const struct entry *name = (view)->entries; (name) < (view)->entries + (view)->count; \
         (name)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The policy and the manifest, which has a fact for "/", outlive the view and stay unchanged. */
struct view *view_build(const struct policy *policy, const struct manifest *manifest,
                        struct fault *fault);
void view_free(struct view *view);

/* The entry that decides on a path with no links in it. Never NULL. */
const struct entry *view_find(const struct view *view, const char *real);

/* Whether the host's file at such a path can be read, or written. */
bool view_allows(const struct view *view, const char *real, bool write);

/* Whether any entry that is not redundant lies beneath this one. */
bool view_has_children(const struct view *view, const struct entry *entry);
