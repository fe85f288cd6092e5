/* Asks the user before a command changes their policy. */
#pragma once

#include "launcher/cli/command.h"
#include "policy/base/fault.h"

/* True with --yes, or if the user says so. With no terminal to ask on, the answer is no. */
bool consent_ask(const struct arguments *arguments, const char *question, struct fault *fault);
