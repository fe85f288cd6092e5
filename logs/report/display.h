/* Fits text to where it is shown: its width, and whether it has colour and Unicode. */
#pragma once

#include "policy/base/buffer.h"

struct display {
    size_t width; /* 0 for no limit */
    bool colour;
    bool unicode;
};

/* That of standard output, by the terminal, NO_COLOR, COLUMNS and the locale. */
struct display display_of_output(void);

/* The columns that UTF-8 text takes. */
size_t display_width(struct slice text);

/* `colour` is the parameter of an SGR sequence, or NULL for none. */
void display_paint(const struct display *display, const char *colour, struct slice text,
                   struct buffer *out);

/* Breaks lines at blanks where it can. Nothing is left out, since a fix is there to be copied. */
void display_wrap(const struct display *display, const char *colour, struct slice text,
                  size_t indent, struct buffer *out);

/* Cuts text that is wider than `width`, and marks the cut. */
void display_shorten(const struct display *display, struct slice text, size_t width, bool keep_end,
                     struct buffer *out);
