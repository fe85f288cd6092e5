#include "policy/files/origin.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "policy/base/path.h"

void origin_show(const struct policy *policy, struct origin origin, struct buffer *text)
{
    path_show(text, origin.file != NULL ? origin.file : "default", policy->places.home);
    if (origin.line > 0)
        buffer_printf(text, ":%" PRIu32, origin.line);
}

void origin_warn(const struct policy *policy, struct origin origin, struct list *warnings,
                 const char *text)
{
    AUTO_BUFFER struct buffer warning = {0};

    origin_show(policy, origin, &warning);
    buffer_printf(&warning, ": %s", text);
    warnings->failed |= warning.failed;
    if (!list_has(warnings, buffer_text(&warning)))
        list_add(warnings, buffer_slice(&warning));
}

bool origin_refuse(const struct policy *policy, struct origin origin, struct fault *fault,
                   const char *format, ...)
{
    AUTO_BUFFER struct buffer where = {0};
    char text[FAULT_MAX];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    origin_show(policy, origin, &where);
    return fault_set(fault, "%s: %s", buffer_text(&where), text);
}
