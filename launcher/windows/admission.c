#include "launcher/windows/admission.h"

#include "policy/files/view.h"

#define WEAK "isolation = token "

static bool check_weak(const struct policy *policy, struct list *notices, struct fault *fault)
{
    if (policy->network.tier == TIER_NONE || policy->network.locked)
        return fault_set(fault, WEAK "does not confine the network, which %s asks for: remove one",
                         policy->network.locked ? "locked = true" : "tier = none");
    if (policy->sandbox.mode == MODE_STRICT || policy->filesystem.minimal_system)
        return fault_set(fault, WEAK "does not confine reading, which %s asks for: remove one",
                         policy->filesystem.minimal_system ? "system = minimal" : "mode = strict");
    if (policy->secret_count > 0)
        return fault_set(fault,
                         WEAK "cannot keep the command from reading the secret %s in "
                              "postern's memory: remove one",
                         policy->secrets[0].name);
    list_add(notices,
             slice_of(WEAK
                      "is weaker: the command can go round the proxy, read other programs' "
                      "memory, and read or write whatever every user can. Shells are refused"));
    return true;
}

void admission_check_rules(const struct rules *rules, struct list *notices)
{
    struct port_range first;

    if (rules_ports(rules, true, &first, 1) > 0)
        list_add(notices,
                 slice_of("on Windows an allowed port of localhost is reached only through "
                          "the proxy: tell the client to use it, as curl --noproxy \"\" does"));
}

bool admission_check(const struct sandbox_request *request, struct list *notices,
                     struct fault *fault)
{
    const struct policy *policy = request->policy;
    const enum isolation isolation = policy->sandbox.isolation;

    if (isolation != ISOLATION_AUTO && isolation != ISOLATION_TOKEN)
        return fault_set(fault,
                         "that isolation is for Linux: set isolation = auto under [sandbox]");
    if (request->events.on_attempt != NULL)
        return fault_set(fault, "--trace is not possible on Windows: ask about a path with "
                                "\"postern check\"");
    if (isolation == ISOLATION_TOKEN)
        return check_weak(policy, notices, fault);
    if (policy->network.publish_count > 0)
        return fault_set(fault, "no port can be published on Windows: run the server outside");
    if (policy->network.tier == TIER_OPEN)
        list_add(notices, slice_of("tier = open: on Windows this host's own ports stay closed"));
    else
        admission_check_rules(policy->network.rules, notices);
    return true;
}
