/* Explains why Chromium does not start: its own sandbox is refused a user namespace. */
#pragma once

#include "launcher/linux/backend.h"

/* For a program of that name, which asked for one. True if there was something to say. */
bool nested_explain(const struct launch *launch, const char *program);

/* After a failure. With no broker to see the request, the command line has to tell. */
void nested_explain_failure(const struct launch *launch);
