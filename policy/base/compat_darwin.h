/* Names that macOS's C library lacks or spells otherwise. The build includes this everywhere. */
#pragma once

/* Lets select take a descriptor above 1023. It must come before any header. */
#define _DARWIN_UNLIMITED_SELECT

#include <sys/types.h>

#include <sys/random.h> /* getentropy */

#include "policy/base/compat_portable.h"

#define st_atim st_atimespec
#define st_ctim st_ctimespec
#define st_mtim st_mtimespec
#define TCP_KEEPIDLE TCP_KEEPALIVE

extern char **environ;
