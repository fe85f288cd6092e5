/* Between postern's UTF-8 and Windows' UTF-16, and from Windows' errors to errno. */
#pragma once

#include "policy/base/buffer.h"

/*
 * Half a surrogate pair, which a file's name may hold, comes back as it was. All of these terminate
 * what they write, and are false with errno set if it does not fit or is not UTF-8.
 */
bool wide_from_slice(struct slice text, wchar_t *out, size_t room, size_t *count);
bool wide_from_text(const char *text, wchar_t *out, size_t room);
bool wide_to_text(const wchar_t *wide, size_t count, char *out, size_t size);
void wide_add(struct buffer *text, const wchar_t *wide, size_t count);

/* Gives \\?\C:\Users\me, which Windows takes literally, at any length. `path` may be relative. */
bool wide_from_path(const char *path, wchar_t out[PATH_MAX]);

/* Gives C:\Users\me, for another program. "/" becomes the system's folder. */
bool wide_from_plain_path(const char *path, wchar_t out[PATH_MAX]);

/* Takes either form. */
bool wide_to_path(const wchar_t *wide, size_t count, char out[PATH_MAX]);

/* The errno for a value of GetLastError or WSAGetLastError. */
int wide_errno(DWORD error);

/* Sets errno from GetLastError, and returns -1. */
int wide_fail(void);
