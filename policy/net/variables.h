/* The variables that point clients at a proxy. */
#pragma once

#include "policy/text/list.h"

/* Sets them in a list of NAME=VALUE. Only loopback is exempt: all else needs the proxy. */
void variables_for_proxy(struct list *variables, const char *url);
