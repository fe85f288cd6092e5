/* Answers postern inside the sandbox: `log`, `check` and `escalate`. Its input is hostile. */
#pragma once

#include "launcher/supervisor/supervisor.h"

struct inquiries;

/* Takes `listener`, whatever the result. */
struct inquiries *inquiries_new(struct supervisor *supervisor, const struct plan *plan,
                                int listener);

void inquiries_free(struct inquiries *inquiries);
