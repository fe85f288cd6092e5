/* Prints a review: as a patch, a table, JSON, a page, or the list that `apply` asks about. */
#pragma once

#include <stdio.h>

#include "launcher/workspace/changes/patch.h"

struct show_style {
    bool is_read; /* by a person, so content is made safe for a terminal and is not exact */
    bool has_colour;
};

bool show_patch(struct review *review, struct show_style style, FILE *out, struct fault *fault);
bool show_stat(struct review *review, struct show_style style, FILE *out, struct fault *fault);
bool show_json(struct review *review, FILE *out, struct fault *fault);
bool show_html(struct review *review, FILE *out, struct fault *fault);

/* On standard output: what is named and not done yet. */
bool show_plan(struct review *review, bool with_history, struct fault *fault);

/* Appends what a file's patch does not say, such as "mode 644 to 600"; or nothing. */
void show_describe_file(const struct patch_file *file, struct buffer *text);

/* Appends "draft default" or "run-3". */
void show_title(const struct changeset *set, struct buffer *text);
