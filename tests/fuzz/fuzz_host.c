/* A target or a host rule that is taken has one spelling, which reads back as itself. */
#include <stdlib.h>
#include <string.h>

#include "policy/net/pattern.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_pattern(struct slice text)
{
    AUTO_BUFFER struct buffer first = {0};
    AUTO_BUFFER struct buffer second = {0};
    struct pattern pattern;
    struct fault fault;

    if (!pattern_parse(&pattern, text, &fault))
        return;
    pattern_format(&pattern, &first);
    if (!pattern_parse(&pattern, buffer_slice(&first), &fault))
        abort();
    pattern_format(&pattern, &second);
    if (strcmp(buffer_text(&first), buffer_text(&second)) != 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice text = {(const char *)data, size};
    char spelling[TARGET_TEXT_SIZE];
    struct target target;
    struct target again;
    struct fault fault;

    check_pattern(text);
    if ((target_parse(&target, text, PORT_HTTPS) ||
         pattern_parse_target(&target, text, PORT_HTTPS, &fault)) &&
        (!target_parse(&again, slice_of(target_format(&target, spelling)), 0) ||
         strcmp(again.host, target.host) != 0 || again.port != target.port))
        abort();
    return 0;
}
