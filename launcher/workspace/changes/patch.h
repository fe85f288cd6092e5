/*
 * Turns a review's changes into patches, one file at a time, with the guarded files first. git
 * compares numbered copies, so it never sees a name, a link or an attribute of the command's.
 */
#pragma once

#include <stdio.h>

#include "launcher/workspace/changes/review.h"

#define AUTO_PATCH __attribute__((cleanup(patch_free)))

enum {
    PATCH_FILE_MAX = 32 << 20
};

struct patch_file {
    const struct change *change;
    struct buffer text;    /* for git apply; empty if git has no way to say it, or it is omitted */
    size_t added, removed; /* lines */
    bool is_binary;
    const char *omitted; /* why its content is not shown; or NULL */
};

/* Zero it, and set the first two members. */
struct patch {
    struct review *review;
    bool with_binary_data;
    struct patch_file file;
    size_t position; /* counts through the changes twice: for the guarded ones, then the rest */
    struct patch_slot *batch;
    size_t count, next;
    FILE *output; /* git's, for the batch */
    char *line;   /* the next line of that, or "" */
    size_t line_capacity, line_length;
    bool failed;
};

/* Valid until the next call. NULL at the end, and with `failed` and the fault set. */
const struct patch_file *patch_next(struct patch *patch, struct fault *fault);

void patch_free(struct patch *patch);

enum line_kind {
    LINE_HEADING,
    LINE_HUNK,
    LINE_CONTEXT,
    LINE_ADDED,
    LINE_REMOVED,
};

/* Takes the next line of a file's text. `*kind` starts as LINE_HEADING and is carried along. */
bool patch_cut_line(struct slice *rest, struct slice *line, enum line_kind *kind);

/* Appends a line so that it can only be read: as buffer_add_visible, but tabs stay. */
void patch_add_visible(struct buffer *text, struct slice line);
