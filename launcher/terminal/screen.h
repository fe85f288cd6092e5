/* Follows a program's output far enough to know what state it has left the terminal in. */
#pragma once

#include "policy/base/buffer.h"

enum screen_state {
    SCREEN_TEXT,
    SCREEN_ESCAPE,
    SCREEN_CONTROL,
    SCREEN_STRING
};

/* Zero is a terminal as a shell leaves it. */
struct screen {
    enum screen_state state;
    char parameters[48]; /* of the control sequence being read; longer ones are cut */
    size_t parameter_length;
    uint32_t changed_modes; /* a bit for each row of the table of modes */
    bool within_line;
};

void screen_follow(struct screen *screen, struct slice output);

bool screen_is_alternate(const struct screen *screen);

/* Appends what undoes the program's modes, and what sets them again. */
void screen_undo(const struct screen *screen, struct buffer *out);
void screen_redo(const struct screen *screen, struct buffer *out);

/* Append what opens a blank page with plain text and keys, in any state, and what ends it. */
void screen_open_page(const struct screen *screen, struct buffer *out);
void screen_close_page(const struct screen *screen, struct buffer *out);
