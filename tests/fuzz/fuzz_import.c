/* Whatever is imported comes out as INI that loads, with no key smuggled in. */
#include "policy/import/import.h"
#include "tests/unit/policy_fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_IMPORT struct import import = {0};
    AUTO_BUFFER struct buffer ini = {0};
    struct fault fault;

    if (!import_read(&import, (struct slice){(const char *)data, size}, &fault))
        return 0;
    import_format(&import, &ini);

    AUTO_POLICY struct policy *policy =
        fixture_load((struct layer_texts){.user = buffer_text(&ini)}, &fault);
    if (policy == NULL || policy->network.tier != TIER_PROXY_ONLY ||
        policy->filesystem.write.count > import.items[IMPORT_WRITE].count)
        abort();
    return 0;
}
