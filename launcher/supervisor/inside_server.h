/* Answers postern inside the sandbox: `log`, `check` and `escalate`. Its input is hostile. */
#pragma once

#include "launcher/supervisor/supervisor.h"

struct inside_server;

/* Takes `listener`, whatever the result. */
struct inside_server *inside_server_new(struct supervisor *supervisor, const struct view *view,
                                        int listener);

/* Call it after a reload, while the old policy still exists. Accepts NULL. */
void inside_server_reload(struct inside_server *inside);

void inside_server_free(struct inside_server *inside);
