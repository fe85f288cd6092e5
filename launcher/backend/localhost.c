#include "launcher/backend/localhost.h"

bool localhost_target(const struct rules *rules, const struct address *address, uint16_t port,
                      struct target *target)
{
    if (target_from_host(target, slice_of("localhost"), port) &&
        rules_judge(rules, NULL, target).outcome == OUTCOME_ALLOW)
        return true;
    target_from_address(target, address, port);
    return rules_judge(rules, NULL, target).outcome == OUTCOME_ALLOW;
}
