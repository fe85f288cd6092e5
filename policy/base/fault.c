#include "policy/base/fault.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "policy/base/buffer.h"

void fault_format(struct fault *fault, int error, const char *format, ...)
{
    const int saved = errno;
    struct fault made; /* the old text may be one of the values */
    va_list values;

    va_start(values, format);
    (void)vsnprintf(made.text, sizeof(made.text), format, values);
    va_end(values);
    if (error != 0) {
        const size_t used = strlen(made.text);
        (void)snprintf(made.text + used, sizeof(made.text) - used, ": %s",
                       strerror(error < 0 ? saved : error));
    }
    *fault = made;
    errno = saved;
}

void fault_say(const char *format, ...)
{
    AUTO_BUFFER struct buffer line = {0};
    char text[4 * FAULT_MAX];
    va_list values;

    va_start(values, format);
    (void)vsnprintf(text, sizeof(text), format, values);
    va_end(values);
    buffer_add_visible(&line, slice_of(text));
    (void)fprintf(stderr, "postern: %s\n", line.failed ? "out of memory" : buffer_text(&line));
}
