/*
 * Windows gives a program one line of text, which the program splits into arguments. This writes
 * the line that splits into exactly the given words. Pure: the unit tests build it on any system.
 */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/fault.h"

/* In UTF-16 units, without the terminator. */
enum {
    QUOTING_LINE_MAX = 32766,
    QUOTING_BATCH_LINE_MAX = 8191,
};

/* Whether Windows would hand this file to cmd.exe, which splits and expands by its own rules. */
bool quoting_is_batch(const char *program);

/* Appends the line for a program. `words` ends with NULL, and its first is the program's name. */
bool quoting_for_program(char *const *words, struct buffer *line, struct fault *fault);

/*
 * Appends the line on which cmd.exe runs `script` with `arguments`. Refuses an argument that
 * cmd.exe would change, or take for a command, however it is quoted.
 */
bool quoting_for_batch(const char *script, char *const *arguments, struct buffer *line,
                       struct fault *fault);
