/* A program that postern runs outside the sandbox: a hook, a secret's command or an escalation. */
#pragma once

#include <event2/event.h>

#include "policy/config/policy.h"

struct child_request {
    const struct policy *policy;
    const char *program; /* from outside_find */
    char *const *words;
    const char *folder;
    int streams[3];      /* -1 for /dev/null */
    bool keeps_terminal; /* so that it can ask for a passphrase; otherwise a session of its own */
    /* `status` is as a shell reports it. This may free the child. */
    void (*on_exit)(void *context, int status);
    void *context;
};

struct child;

/* It gets the caller's own environment, with a PATH in which no sandbox can write. */
struct child *child_start(struct event_base *base, const struct child_request *request,
                          struct fault *fault);

/* Ends it, with its process group if it has one, unless it has already ended. */
void child_free(struct child *child);
