/* Accepts connections on a named pipe that the sandbox may open, and mails each one. */
#pragma once

#include "launcher/windows/identity.h"
#include "launcher/windows/process/mailbox.h"
#include "policy/base/windows/named_pipe.h"

struct pipe_server;

/* Fails if another process has the name. The mailbox outlives the server. */
struct pipe_server *pipe_server_new(const char *name, struct identity *identity,
                                    struct mailbox *mailbox, enum mail_topic topic,
                                    struct fault *fault);

/* Lets one more connection through. Call it for each that was mailed. */
void pipe_server_resume(struct pipe_server *server);

void pipe_server_free(struct pipe_server *server);
