/* Text that grows. A failed allocation sticks, so a run of appends is checked once, at its end. */
#pragma once

#include "policy/base/slice.h"

/* Zero is an empty buffer. Callers bound what they append. */
struct buffer {
    char *at; /* NUL-terminated, or NULL before the first append */
    size_t length;
    size_t capacity;
    bool failed;
};

#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))
#define AUTO_WIPE __attribute__((cleanup(buffer_wipe)))

/* The build zeroes every local. This spares a large array that is read only where it was filled. */
#if __has_attribute(uninitialized)
#define UNZEROED __attribute__((uninitialized))
#else
#define UNZEROED
#endif

void buffer_add(struct buffer *buffer, struct slice bytes);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_byte(struct buffer *buffer, char byte);
void buffer_printf(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/*
 * Appends untrusted bytes so that a terminal shows them and obeys none. Printable UTF-8 is kept;
 * controls, invisible and direction-changing characters and broken sequences become \xNN.
 */
void buffer_add_visible(struct buffer *buffer, struct slice bytes);

/* Appends one word, quoted where a POSIX shell would need it. */
void buffer_add_shell_word(struct buffer *buffer, const char *word);

/* Never NULL. */
const char *buffer_text(const struct buffer *buffer);
struct slice buffer_slice(const struct buffer *buffer);

/* Keeps the first `length` bytes, and the memory. */
void buffer_truncate(struct buffer *buffer, size_t length);

/* Removes the first `count` bytes. */
void buffer_consume(struct buffer *buffer, size_t count);

/* Makes room for `extra` more bytes, so that appending them moves nothing. */
bool buffer_reserve(struct buffer *buffer, size_t extra);

/* Hands the text to the caller, who frees it. NULL if an allocation failed. */
char *buffer_take(struct buffer *buffer);

void buffer_free(struct buffer *buffer);

/* As buffer_free, for a buffer that held a secret. */
void buffer_wipe(struct buffer *buffer);
