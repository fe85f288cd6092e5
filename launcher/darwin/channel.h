/*
 * The messages between the supervisor and init, and between init and the command's process until
 * its exec. The command itself holds neither socket.
 */
#pragma once

#include "launcher/backend/rlimits.h"
#include "launcher/darwin/probe.h"
#include "logs/message.h"

enum {
    CHANNEL_PATIENCE_S = 30
};

enum note_kind {
    /* Orders. */
    NOTE_PLAN, /* with descriptors; the plan follows in parts */
    NOTE_START,
    NOTE_SIGNAL,
    NOTE_SIGNAL_ALL,
    NOTE_KILL,
    NOTE_ENTER, /* with a session's connection */
    /* Reports. */
    NOTE_READY,
    NOTE_FAILED,
    NOTE_STOPPED,
    NOTE_ENDED,
};

struct note {
    enum note_kind kind;
    union {
        size_t plan_length;
        struct {
            int number;
            bool whole_group;
        } signal;
        struct probe_results results;
        struct {
            int status;
            struct fault why; /* may be empty */
            bool may_be_left; /* it is not sure that every process has ended */
        } end;                /* of NOTE_FAILED and NOTE_ENDED */
    };
};

/* Both are false with errno set. With `fds` NULL, none are accepted. */
bool channel_send(int socket, const struct note *note, const int *fds, size_t fd_count);
bool channel_receive(int socket, struct note *note, struct message_fds *fds);

/* Waits for NOTE_READY, for at most CHANNEL_PATIENCE_S. `who` is for the fault. */
bool channel_await_ready(int socket, const char *who, struct probe_results *results,
                         struct fault *fault);

/* Reports a failure, and exits with its status. */
_Noreturn void channel_fail(int socket, int status, const struct fault *why);
