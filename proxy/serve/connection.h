/*
 * One connection from a client. It passes through phases, each in a file of its own:
 *
 *   front -+- socks ---+- opening -+- tunnel
 *          +- session -+           +- plain - session             and from any of them, closing
 *                                  +- inspection -+- session
 *                                                 +- multiplex
 *
 * A function that enters another phase or closes the connection frees its caller's state, so the
 * caller returns at once.
 */
#pragma once

#include "proxy/gate/gate.h"

enum {
    CONNECTION_HEAD_MS = 30000,               /* to say what it wants, handshakes included */
    CONNECTION_SILENCE_MS = 24 * 3600 * 1000, /* with nothing moving in either direction */
    CONNECTION_GRACE_MS = 2000, /* after which one that has not asked yet may lose its place */
    CONNECTION_SWEEP_MS = 60 * 1000,
    CONNECTION_OPEN_CHECK_MS = 200,
};

struct connection;

/* Only `on_ready` is required. */
struct phase {
    void (*on_ready)(struct connection *connection);    /* a stream of its own can get further */
    void (*on_deadline)(struct connection *connection); /* otherwise it is closed */
    bool (*review)(struct connection *connection);      /* after a reload; false cuts it off */
    bool (*record_open)(struct connection *connection); /* as permit_record_open */
    bool (*is_resting)(const struct connection *connection); /* closing it would lose nothing */
    struct stream *(*far_stream)(const struct connection *connection); /* to a host, or NULL */
    void (*release)(struct connection *connection); /* frees what `state` holds */
};

/* Of the answer to a password, after wrong ones from the same address. */
enum hold {
    HOLD_NONE,
    HOLD_WAITING,
    HOLD_OVER,
};

struct connection {
    struct worker *worker;
    LIST_ENTRY(connection) link;
    struct stream *stream;
    const struct phase *phase;
    void *state;
    struct event *timer;  /* only while there is a deadline */
    uint32_t accepted_ms; /* wraps */
    uint16_t silent_sweeps;
    bool is_admitted;
    uint8_t hold : 2, held_admission : 2; /* an enum hold, and the enum admission that it keeps */
    struct identity identity;
    struct gate_program program;
};

/*
 * Takes one of the places that max_connections limits, unless `most` are taken over all workers.
 * A place stands for two descriptors: a client's connection, and one to a host.
 */
bool connections_reserve(struct worker *worker, size_t most);
void connections_release(struct worker *worker);

/*
 * Takes the socket, a place, and its count in the worker's load, whatever the result. The caller
 * enters a phase or closes it.
 */
struct connection *connection_new(struct worker *worker, int fd);

/*
 * Leaves the last phase, and returns zeroed state of that size for the next. Out of memory, closes
 * the connection and is NULL. Any deadline goes on running.
 */
void *connection_enter(struct connection *connection, const struct phase *phase, size_t size);

/* The handler for any stream that a phase holds; its context is the connection. */
void connection_on_ready(void *context);

/* One of the fixed limits, or 0 for none. */
void connection_set_deadline(struct connection *connection, int64_t ms);

/* Has the phase's `record_open` called until it has no more to come. */
void connection_expect_open(struct connection *connection);

/* The name of its [client] section, or NULL. */
const char *connection_client(const struct connection *connection);

struct requester connection_requester(const struct connection *connection);

/*
 * Adds what its TLS handshake proved to `shown`, and has the client named and counted. After
 * ADMISSION_LATER the phase consumes nothing and returns. Its `on_ready` then runs when the wait is
 * over, and asks again.
 */
enum admission connection_admit(struct connection *connection, struct credentials shown);

/* The limits allow for one connection to a host. Each further one counts as a client's would. */
bool connection_count_extra(struct connection *connection);
void connection_drop_extra(struct connection *connection);

/*
 * For a connection whose request waits for a person: whether the client has given up. One that
 * has said all it has to say, and waits for the answer, has not.
 */
bool connection_is_abandoned(struct connection *connection, bool may_be_half_closed);

void connection_close(struct connection *connection);

/* Closes with a reset: what the client has had is not the whole. */
void connection_cut(struct connection *connection);

/* For all of one worker's connections. */
void connections_review(struct worker *worker);
void connections_close_resting(struct worker *worker);
void connections_close(struct worker *worker);

/* Closes the oldest, of any worker, that has had time to ask for something and has not. */
bool connections_evict(struct worker *first);
