/* What a request may ask for that Windows cannot give. Each is refused, or announced. */
#pragma once

#include "launcher/sandbox.h"

bool admission_check(const struct sandbox_request *request, struct list *notices,
                     struct fault *fault);

/* The part of that which a reload can change. */
void admission_check_rules(const struct rules *rules, struct list *notices);
