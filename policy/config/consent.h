/* Asks the user before a command changes their policy. */
#pragma once

#include "policy/command/command.h"
#include "policy/text/fault.h"

/* True with --yes, or if the user says so. With no terminal to ask on, the answer is no. */
bool consent_ask(const struct arguments *arguments, const char *question, struct fault *fault);
