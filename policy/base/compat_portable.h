/*
 * Functions of the GNU C library that macOS lacks, or has in another form. They get names of their
 * own, so that they clash with nothing in a later macOS, and so that Linux can test them.
 */
#pragma once

#include <stdlib.h>
#include <string.h>

#define explicit_bzero compat_explicit_bzero
#define memrchr compat_memrchr
#define qsort_r compat_qsort_r
#define reallocarray compat_reallocarray
#define strchrnul compat_strchrnul
#define strverscmp compat_strverscmp
#define tdestroy compat_tdestroy

void explicit_bzero(void *bytes, size_t size);
const void *memrchr(const void *bytes, int byte, size_t size);
void qsort_r(void *items, size_t count, size_t size,
             int (*compare)(const void *one, const void *other, void *context), void *context);
void *reallocarray(void *items, size_t count, size_t size);
const char *strchrnul(const char *text, int byte);
/* Unlike GNU's, it gives leading zeros no meaning of their own. */
int strverscmp(const char *one, const char *other);
void tdestroy(void *root, void (*free_key)(void *key));
