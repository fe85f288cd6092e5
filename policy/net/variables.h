/* The variables that point clients at a proxy. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/list.h"

/* Sets them in a list of NAME=VALUE. Only loopback is exempt: all else needs the proxy. */
void variables_for_proxy(struct list *variables, const char *url);

/* The same inside a sandbox, where each of its names for itself is exempt too. */
void variables_for_sandbox(struct list *variables, const char *url);

/* Appends those names with `separator` before each: the host's, whole and short, and aliases. */
void variables_add_own_names(struct buffer *text, char separator);
