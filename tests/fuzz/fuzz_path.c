/* No path that request rules pass leaves the allowed folder, or spells out the denied one. */
#include <string.h>

#include "policy/net/path.h"
#include "tests/unit/policy_fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char rules[] = "[inspect a.test]\nallow = GET /a/**\ndeny = * /a/**/b/*c";
    const struct target target = {.host = "a.test", .port = PORT_HTTPS};
    AUTO_BUFFER struct buffer decoded = {0};
    struct slice query = {(const char *)data, size};
    struct slice path;
    struct fault fault;
    AUTO_POLICY struct policy *policy = fixture_load((struct layer_texts){.user = rules}, &fault);

    if (rules_judge_request(policy->network.rules, &target, slice_of("GET"), query).outcome !=
        OUTCOME_ALLOW)
        return 0;
    (void)slice_cut(&query, '?', &path);
    buffer_add(&decoded, path);
    if (!path_decode(&decoded, 0) || slice_ends(buffer_slice(&decoded), "/b/c"))
        abort();
    buffer_add_byte(&decoded, '/');
    if (!slice_starts(buffer_slice(&decoded), "/a/") || strstr(decoded.at, "/../") != NULL)
        abort();
    return 0;
}
