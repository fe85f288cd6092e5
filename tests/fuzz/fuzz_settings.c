/* The settings of a tool, which a sandbox writes too. A merge stays in proportion to them. */
#include <stdlib.h>

#include "policy/files/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {".npmrc", ".yarnrc.yml", ".pip/pip.conf",
                                        ".cargo/config.toml"};
    const struct slice input = {(const char *)data, size};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_BUFFER struct buffer wanted = {0};
        AUTO_BUFFER struct buffer merged = {0};
        settings_filter(settings_find(names[i]), input, &wanted);
        settings_merge(settings_find(names[i]), input, input, buffer_slice(&wanted), &merged);
        if (merged.length > 4 * size + 8)
            abort();
    }
    return 0;
}
