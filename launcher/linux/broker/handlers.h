/*
 * Inside the broker process: its state, and a handler for each kind of call.
 *
 * A caller can change its memory and its descriptors at any time, so whatever is judged is copied
 * first, and the broker then acts on the copy. A call goes on in the kernel only where no outcome
 * of it could do harm. The parts of the state last as long as the process, and are never freed.
 */
#pragma once

#include <event2/event.h>
#include <sys/stat.h>

#include "launcher/linux/broker/call.h"
#include "launcher/linux/broker/protocol.h"
#include "policy/base/buffer.h"
#include "policy/base/list.h"

enum {
    BROKER_TRACED_SLOTS = 1 << 17
};

struct broker {
    struct guards guards;
    uint16_t proxy_port;
    uint8_t host_ports[sizeof((struct order){0}.ports)];
    struct list writable, blocked; /* both are empty with namespaces */
    struct list file_copies;       /* as broker_name_copy makes it */
    struct event_base *base;
    struct event *calls;
    struct copies *copies;   /* NULL with namespaces, where sockets are borrowed */
    struct servers *servers; /* those that listen inside */
    struct front *front;     /* NULL unless the broker is the way to the proxy */
    size_t connects_waiting;
    struct buffer outbox; /* reports that the supervisor has yet to take */
    size_t outbox_sent;
    struct event *outbox_room;
    uint64_t *traced; /* hashes of the attempts that were reported; NULL unless it traces */
    bool has_lost_attempts;
};

/* A connect that the broker makes for the command. */
struct connect_order {
    struct call call;
    int socket, family, type;
    int file; /* what `address` names through /proc, or -1 */
    struct sockaddr_storage address;
    socklen_t length;
};

/* Each returns a result for call_answer. */
int broker_socket(struct broker *broker, const struct call *call);
int broker_bind(struct broker *broker, const struct call *call);
int broker_listen(struct broker *broker, const struct call *call);
int broker_connect(struct broker *broker, const struct call *call);
int broker_set_linger(struct broker *broker, const struct call *call);
int broker_signal(struct broker *broker, const struct call *call);
int broker_open_terminal(struct broker *broker, const struct call *call);

/* chmod, chown, utimensat and their kin, which Landlock does not see. */
bool broker_handles_metadata(int number);
int broker_change_metadata(struct broker *broker, const struct call *call);

/* Adds what tells a private copy of the file at `path` from other files: its name and inode. */
void broker_name_copy(const char *path, const struct stat *status, struct list *copies);

/* Handles the calls that remove or create a file, if there are such copies. False for any other. */
bool broker_replace_copy(const struct broker *broker, const struct call *call, int *result);

/* For the fallback: whether an open file lies where the command may write. */
bool broker_may_write(const struct broker *broker, int fd);

/* Reports the paths that a call names. False if it is none of traced_calls. */
bool broker_trace(struct broker *broker, const struct call *call);

/*
 * Decides where a connect may go: to a server inside, to the proxy, or nowhere. Returns 0, with the
 * address to use in place of the one that was asked for, or an errno.
 */
int broker_route(struct broker *broker, struct connect_order *order);

/* Queues a report, and takes `fd`, which may be -1. False if too many are waiting. */
bool broker_report(struct broker *broker, struct report report, const char *text, int fd);
