/*
 * Brings news from Windows and from threads into the event loop, which can only watch sockets. They
 * post to a completion port, and one thread copies from there to a socket.
 */
#pragma once

#include <event2/event.h>

#include "launcher/windows/handle.h"

enum mail_topic {
    MAIL_CLOSING,
    MAIL_JOB,        /* `kind` is a JOB_OBJECT_MSG_ number, and `value` a process's id */
    MAIL_ENDED,      /* the process that mailbox_watch was given */
    MAIL_CONNECTION, /* `value` is the handle of a pipe, which the callee owns */
    MAIL_REQUEST,    /* likewise */
};

struct mail {
    enum mail_topic topic;
    DWORD kind;
    void *value;
};

struct mailbox;

/* `on_mail` may free the mailbox. */
struct mailbox *mailbox_new(struct event_base *base,
                            void (*on_mail)(void *context, const struct mail *mail), void *context,
                            struct fault *fault);

bool mailbox_follow_job(struct mailbox *mailbox, HANDLE job);

/* For one process, whose handle outlives the mailbox. A job's own messages can get lost. */
bool mailbox_watch(struct mailbox *mailbox, HANDLE process);

/* From any thread. */
bool mailbox_post(struct mailbox *mailbox, enum mail_topic topic, void *value);

void mailbox_free(struct mailbox *mailbox);
