/*
 * How the user's other commands find and reach a running postern, with no daemon: each supervisor
 * listens on a socket named after its run, in the state folder. No sandbox can see that folder,
 * and none can connect to a socket that was made outside it.
 */
#pragma once

#include <jansson.h>

#include "logs/record.h"
#include "policy/base/list.h"

#define AUTO_RUNS_REPLY __attribute__((cleanup(runs_reply_free)))

/* The first byte of a request. A reply is one byte of exit status, then what is named here. */
enum runs_request {
    RUNS_DESCRIBE = 'D', /* a JSON object, as `postern ps --json` prints it */
    RUNS_ENTER = 'E',    /* a session's descriptor; after that, the run's messages, one a packet */
    RUNS_PUBLISH = 'P',  /* takes a struct port_mapping */
    RUNS_STOP = 'S',     /* the connection then stays open until the run has ended */
    RUNS_REVIEW = 'R',   /* see review_socket.h */
};

enum {
    RUNS_REPLY_MAX = 128 * 1024
};

struct runs_reply {
    struct buffer body;
    int fd; /* the descriptor that came with it, or -1 */
};

/* Opens the folder of sockets, making it if need be. -1 on failure. */
int runs_open(const char *state_folder, struct fault *fault);

/* The supervisor's side. */

int runs_listen(int folder, const char *run, struct fault *fault);

/* With a `fault`, the reply is a failure and holds its text. `fd` may be -1. */
bool runs_answer(int connection, struct slice body, int fd, const struct fault *fault);

/*
 * A suspended supervisor cannot answer, so it leaves its description in a file. That counts while
 * the descriptor that this returns is open. -1 on failure.
 */
int runs_mark_suspended(int folder, const char *run, struct slice description);

void runs_remove(int folder, const char *run);

/* The caller's side. */

/* The names in the folder, some of which may be of runs that have died. */
bool runs_list(int folder, struct list *runs, struct fault *fault);

/* Returns the connection, or -1. Clears a dead run away, and then sets errno to ECONNREFUSED. */
int runs_send(int folder, const char *run, enum runs_request request, struct slice body,
              struct fault *fault);

/* Waits for a bounded time. False too if the reply is a failure. */
bool runs_receive(int connection, const char *run, struct runs_reply *reply, struct fault *fault);
void runs_reply_free(struct runs_reply *reply);

/* An array with the description of each live sandbox, oldest first. NULL on failure. */
json_t *runs_describe_all(int folder, struct fault *fault);
