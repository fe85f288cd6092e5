/* Writes UTF-8 to a console, whatever its code page. */
#pragma once

#include "policy/base/slice.h"

/* As write(2). A character that is cut short is kept for the next call. */
ssize_t console_write_text(int fd, struct slice text);

/* Makes stdio pass bytes unchanged, and a console obey the sequences for colour. */
void console_prepare_streams(void);
