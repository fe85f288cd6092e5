/* Where clients look for the roots that they trust. */
#pragma once

#include "policy/text/list.h"

/* The first of the usual paths of the system's bundle that exists, or NULL. */
const char *roots_system_bundle(void);

/* Points clients at `bundle`, which replaces their roots and so must hold the system's too. */
void roots_set_variables(struct list *variables, const char *bundle);
