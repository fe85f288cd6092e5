/* Loads a policy whose trust may depend on what is on disk. */
#pragma once

#include "policy/config/policy.h"

/*
 * As policy_load. In addition, a trusted file stays so when it names paths beneath those that it
 * did, provided that its view then gives nothing that the pinned version's view does not.
 */
struct policy *load_policy_for_workspace(struct policy_request request, struct fault *fault);
