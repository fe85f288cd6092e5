/* The variables that Windows' programs need, besides those that a sandbox has on any system. */
#pragma once

#include "launcher/backend/setup.h"

/* Also makes the folders in the private home that they name. */
bool environment_add_windows(struct setup *setup, const char *request_pipe, struct fault *fault);
