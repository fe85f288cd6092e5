/* The messages between the supervisor and init. The command holds neither socket. */
#pragma once

#include "launcher/linux/guards/limits.h"
#include "logs/message.h"
#include "policy/base/fault.h"

/* One side's ends. No wait on them is longer than CHANNEL_PATIENCE_S. */
struct channel {
    int orders;  /* to init, and its answers */
    int reports; /* from init, and from the command until it execs */
};

enum {
    CHANNEL_PATIENCE_S = 30
};

enum note_kind {
    NOTE_START, /* order, with the compiled filter and `rlimits` */
    NOTE_SIGNAL,
    NOTE_SIGNAL_ALL,
    NOTE_ENTER,    /* order, with a session's connection */
    NOTE_SOCKET,   /* order, and its answer with the socket */
    NOTE_READY,    /* with the handover */
    NOTE_LISTENER, /* with the filter's listener */
    NOTE_NOTICE,   /* a line for the user */
    NOTE_FAILED,
    NOTE_STOPPED,
    NOTE_ENDED, /* no process but init is left */
};

struct note {
    enum note_kind kind;
    union {
        uint64_t rlimits[LIMIT_KINDS];
        struct {
            int number;
            bool whole_group;
        } signal;
        struct {
            int family, type, protocol, error;
        } socket;
        struct {
            unsigned roles;
            pid_t init; /* in its own PID namespace */
            uint16_t proxy_port;
            bool own_proc;
        } ready;
        struct {
            int status;
            struct fault why;
        } failure;
        struct fault notice;
        struct ending ending;
    };
};

enum role {
    ROLE_TERMINAL,
    ROLE_INSIDE,
    ROLE_FRONT,
    ROLE_TRANSPARENT4,
    ROLE_TRANSPARENT6,
    ROLE_DNS_UDP,
    ROLE_DNS_TCP,
    ROLE_USER_NAMESPACE, /* for the broker to join */
    ROLE_BROKER,         /* a socket to the fallback's broker */
    ROLE_COUNT,
};

/* What init makes for the supervisor: a descriptor or -1 for each role. */
struct handover {
    int fds[ROLE_COUNT];
};

bool channel_open(struct channel *outer, struct channel *inner, struct fault *fault);
void channel_close(struct channel *channel);

/* Both are false with errno set. The caller closes what arrives in `fds`. */
bool channel_send(int socket, const struct note *note, const int *fds, size_t fd_count);
bool channel_receive(int socket, struct note *note, struct message_fds *fds);

/* Reports a failure, and exits with its status. */
_Noreturn void channel_fail(const struct channel *channel, int status, const struct fault *why);

void handover_init(struct handover *handover);
void handover_close(struct handover *handover);

/* Moves the descriptors to `fds`, and returns a bit for each role that had one; and back. */
unsigned handover_pack(struct handover *handover, struct message_fds *fds);
void handover_unpack(struct handover *handover, unsigned roles, struct message_fds *fds);
