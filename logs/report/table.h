/* Shows the log in a terminal: a summary as a table, and a single record as a line. */
#pragma once

#include "logs/report/display.h"
#include "logs/report/summary.h"

/* Prints a judged summary, with the host seen last nearest the prompt. False when out of memory. */
bool table_print(const struct summary *summary, const struct display *display);

/* Prints text of postern's own, wrapped and dim. */
void table_print_note(const char *text, const struct display *display);

/* Appends one record as a line, with its newline. */
void table_add_record(const struct record *record, const struct display *display,
                      struct buffer *out);
