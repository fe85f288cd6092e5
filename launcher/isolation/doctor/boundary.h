/* Describes the boundary that a policy gets on this host, from a trial of it. */
#pragma once

#include "launcher/isolation/doctor/chart.h"
#include "policy/files/plan.h"

void boundary_examine(struct chart *chart, const struct policy *policy, const struct plan *plan);
