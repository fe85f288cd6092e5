#include "policy/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_CAPACITY = 64
};

bool buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (buffer->failed || extra > SIZE_MAX / 4 - buffer->length) {
        buffer->failed = true;
        return false;
    }
    const size_t needed = buffer->length + extra + 1;
    if (buffer->at != NULL && needed <= buffer->capacity)
        return true;

    size_t capacity = buffer->capacity > 0 ? buffer->capacity * 2 : FIRST_CAPACITY;
    if (capacity < needed)
        capacity = needed;
    char *grown = realloc(buffer->at, capacity);
    if (grown == NULL) {
        buffer->failed = true;
        return false;
    }
    grown[buffer->length] = '\0';
    buffer->at = grown;
    buffer->capacity = capacity;
    return true;
}

void buffer_add(struct buffer *buffer, struct slice bytes)
{
    if (!buffer_reserve(buffer, bytes.length) || bytes.length == 0)
        return;
    memcpy(buffer->at + buffer->length, bytes.at, bytes.length);
    buffer->length += bytes.length;
    buffer->at[buffer->length] = '\0';
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, slice_of(text));
}

void buffer_add_byte(struct buffer *buffer, char byte)
{
    buffer_add(buffer, (struct slice){&byte, 1});
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    const int length = vsnprintf(NULL, 0, format, values);
    va_end(values);
    if (length < 0 || !buffer_reserve(buffer, (size_t)length)) {
        buffer->failed = true;
        return;
    }
    va_start(values, format);
    (void)vsnprintf(buffer->at + buffer->length, (size_t)length + 1, format, values);
    va_end(values);
    buffer->length += (size_t)length;
}

static bool is_visible(uint32_t code)
{
    static const struct {
        uint32_t first, last;
    } unseen[] = {
        {0x00, 0x1f},       {0x7f, 0xa0},          {0xad, 0xad},     {0x34f, 0x34f},
        {0x61c, 0x61c},     {0x115f, 0x1160},      {0x1680, 0x1680}, {0x17b4, 0x17b5},
        {0x180b, 0x180f},   {0x2000, 0x200f},      {0x2028, 0x202f}, {0x205f, 0x206f},
        {0x2800, 0x2800},   {0x3000, 0x3000},      {0x3164, 0x3164}, {0xd800, 0xdfff},
        {0xfe00, 0xfe0f},   {0xfeff, 0xfeff},      {0xffa0, 0xffa0}, {0xfff0, 0xffff},
        {0x1d173, 0x1d17a}, {0xe0000, UINT32_MAX},
    };

    for (size_t i = 0; i < COUNT_OF(unseen); i++)
        if (code >= unseen[i].first && code <= unseen[i].last)
            return false;
    return true;
}

/* The length of the visible character that `bytes` begins with, or 0. */
static size_t visible_length(struct slice bytes)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t lead = (uint8_t)bytes.at[0];

    if (lead < 0x80)
        return is_visible(lead) ? 1 : 0;
    if (lead < 0xc0 || lead >= 0xf8)
        return 0;

    const size_t length = 2U + (lead >= 0xe0) + (lead >= 0xf0);
    uint32_t code = lead & (0x7fU >> length);
    if (length > bytes.length)
        return 0;
    for (size_t i = 1; i < length; i++) {
        if (((uint8_t)bytes.at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | ((uint8_t)bytes.at[i] & 0x3fU);
    }
    return code >= smallest[length] && is_visible(code) ? length : 0;
}

void buffer_add_visible(struct buffer *buffer, struct slice bytes)
{
    while (bytes.length > 0) {
        const size_t length = visible_length(bytes);
        if (length > 0)
            buffer_add(buffer, (struct slice){bytes.at, length});
        else
            buffer_printf(buffer, "\\x%02x", (uint8_t)bytes.at[0]);
        bytes = slice_skip(bytes, length > 0 ? length : 1);
    }
}

void buffer_add_shell_word(struct buffer *buffer, const char *word)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                "0123456789_-+=@%:,./";

    if (word[0] != '\0' && word[strspn(word, plain)] == '\0') {
        buffer_add_text(buffer, word);
        return;
    }
    buffer_add_byte(buffer, '\'');
    for (; *word != '\0'; word++) {
        if (*word == '\'')
            buffer_add_text(buffer, "'\\''");
        else
            buffer_add_byte(buffer, *word);
    }
    buffer_add_byte(buffer, '\'');
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->at != NULL ? buffer->at : "";
}

struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer_text(buffer), buffer->length};
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    if (length >= buffer->length)
        return;
    buffer->length = length;
    buffer->at[length] = '\0';
}

void buffer_consume(struct buffer *buffer, size_t count)
{
    const struct slice rest = slice_skip(buffer_slice(buffer), count);

    if (rest.length > 0)
        memmove(buffer->at, rest.at, rest.length);
    buffer_truncate(buffer, rest.length);
}

char *buffer_take(struct buffer *buffer)
{
    char *text = NULL;

    if (buffer_reserve(buffer, 0)) {
        text = buffer->at;
        buffer->at = NULL;
    }
    buffer_free(buffer);
    return text;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->at);
    *buffer = (struct buffer){0};
}

void buffer_wipe(struct buffer *buffer)
{
    if (buffer->at != NULL)
        explicit_bzero(buffer->at, buffer->capacity);
    buffer_free(buffer);
}
