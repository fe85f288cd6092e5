/* Shows the log in a terminal: a summary as a table, and a single record as a line. */
#pragma once

#include "logs/report/summary.h"

struct display {
    size_t width; /* 0 for no limit */
    bool colour;
    bool unicode;
};

/* That of standard output, by the terminal, NO_COLOR, COLUMNS and the locale. */
struct display table_display(void);

/* Prints a judged summary, with the host seen last nearest the prompt. False when out of memory. */
bool table_print(const struct summary *summary, const struct display *display);

/* Prints text of postern's own, wrapped and dim. */
void table_print_note(const char *text, const struct display *display);

/* Appends one record as a line, with its newline. */
void table_add_record(const struct record *record, const struct display *display,
                      struct buffer *out);
