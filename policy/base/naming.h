/*
 * How this system spells paths. On Linux there is one spelling, and these do nothing. On macOS most
 * volumes ignore letter case and some do not, so postern keeps the spelling that is on disk.
 *
 * Windows has many, so postern keeps one: "C:/Users/me". A drive's root is "C:", and "/" is a
 * folder that holds the drives. Any other path that starts with a slash names nothing there.
 */
#pragma once

#include <limits.h>

#include "policy/base/buffer.h"
#include "policy/base/fault.h"

/* Between the folders of PATH. */
extern const char naming_list_separator;

/* Whether names that differ only in the case of ASCII letters count as the same. */
extern const bool naming_ignores_case;

/* Whether a program that opens ".git" may get a file that is listed as ".GIT". */
extern const bool naming_may_ignore_case;

/* The length of the "C:" that starts a path, or 0. */
size_t naming_drive_length(const char *path);

/* Whether a program is named by a path, and so is not looked for in PATH. */
bool naming_has_folder(const char *name);

/* Turns backslashes into slashes. */
void naming_use_slashes(char *path);

/*
 * Respells a path or a pattern that a person wrote, or says why it is refused: it is on no drive,
 * or names a device or a file's stream, or Windows would open a file of another name.
 */
bool naming_accept(struct buffer *path, struct fault *fault);

/*
 * Respells any path as the file that a program would open by it, so without a stream's name or the
 * dots at a name's end. False with errno set if it is on no drive.
 */
bool naming_simplify(char *path);

/* Gives the last name of a path that exists the case and the long form that it has on disk. */
bool naming_match_disk(char real[PATH_MAX]);

/* Adds an ending such as ".exe", if that makes the path a program's. False if it is none. */
bool naming_find_program(char path[PATH_MAX]);
