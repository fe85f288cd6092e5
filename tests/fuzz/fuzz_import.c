/* Whatever is imported comes out as INI that loads, with no key smuggled in. */
#include "policy/import/import.h"
#include "tests/unit/policy_fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_IMPORT struct import import = {0};
    AUTO_BUFFER struct buffer ini = {0};
    struct fault fault;
    size_t writes = 0;

    if (!import_read(&import, (struct slice){(const char *)data, size}, &fault))
        return 0;
    import_format(&import, &ini);
    for (size_t i = 0; i < import.count; i++)
        writes += import.rules[i].key == IMPORT_WRITE && import.rules[i].why == NULL;

    AUTO_POLICY struct policy *policy =
        fixture_load((struct layer_texts){.user = buffer_text(&ini)}, &fault);
    if (policy == NULL || policy->network.tier != TIER_PROXY_ONLY ||
        policy->filesystem.write.count > writes || policy->filesystem.sockets.count > 0)
        abort();
    return 0;
}
