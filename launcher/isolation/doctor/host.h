/* Tries each kernel mechanism by itself, and names the fix for one that is lacking. */
#pragma once

#include "launcher/isolation/doctor/chart.h"

void host_examine(struct chart *chart);
