/* The user's real terminal: opening it, its modes, and writing to it within a bounded time. */
#pragma once

#include <termios.h>

#include "policy/base/slice.h"

struct device {
    int fd; /* -1 when there is none */
    bool is_raw;
    struct termios saved, raw;
};

/* Opens the terminal behind a standard stream, or with -1 the controlling terminal. */
bool device_open(struct device *device, int stream);

bool device_in_foreground(const struct device *device);

/* In the foreground, and no other program has set it up to read keys or a password. */
bool device_is_free(const struct device *device);

/* May be repeated, as it must be after a stop, when the shell has put its own modes back. */
bool device_make_raw(struct device *device);

/* Undoes device_make_raw, and drops unread input so that none of it reaches the next reader. */
void device_restore(struct device *device);

bool device_has_hung_up(const struct device *device);

/* False while its output is stopped, as by Ctrl-S. */
bool device_has_room(const struct device *device);

bool device_write(const struct device *device, struct slice bytes);

void device_close(struct device *device);
