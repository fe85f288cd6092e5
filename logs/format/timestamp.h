/* Times as milliseconds since 1970, and as the log's RFC 3339 text. Reads no time zone file. */
#pragma once

#include "policy/base/buffer.h"

enum {
    SECOND_MS = 1000,
    MINUTE_MS = 60 * SECOND_MS,
    HOUR_MS = 60 * MINUTE_MS,
    DAY_MS = 24 * HOUR_MS,
};

int64_t timestamp_now(void);

/* Appends "2026-12-25T11:19:04.123Z". A time outside the years 1970 to 9999 becomes the nearest. */
void timestamp_format(int64_t time_ms, struct buffer *out);

/* Reads that form, with any fraction or none, and "Z" or an offset such as "+01:00". */
bool timestamp_parse(struct slice text, int64_t *time_ms);
