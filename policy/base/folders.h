/* Where this system keeps programs' settings and state, unless a variable says otherwise. */
#pragma once

#include <limits.h>
#include <stdbool.h>

enum folder_kind {
    FOLDER_CONFIG,
    FOLDER_STATE,
    FOLDER_SYSTEM, /* only an administrator can write it */
};

/* The folder in which postern has its own. False with errno set. */
bool folders_find(enum folder_kind kind, const char *home, char out[PATH_MAX]);
