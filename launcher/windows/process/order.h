/*
 * Starts postern inside a sandbox, as init or as the probe, and tells it what to do. The order and
 * the answer share one piece of memory, so neither side can make the other wait.
 */
#pragma once

#include "launcher/windows/identity.h"
#include "policy/base/windows/named_pipe.h"

enum {
    ORDER_STREAMS = 3
};

/* Whatever the process writes here, any other process inside could have written. */
struct order {
    enum {
        ORDER_INIT,
        ORDER_PROBE,
    } kind;
    char proxy_pipe[NAMED_PIPE_NAME_SIZE]; /* empty if there is no proxy to reach */
    HANDLE streams[ORDER_STREAMS];         /* inherited; NULL stands for the console */

    uint64_t passed;  /* from the probe: a bit for each check */
    struct fault why; /* from init: why the command did not start */

    size_t length;
    char packed[]; /* the rest of the order: see policy/base/pack.h */
};

struct order_request {
    struct identity *identity;
    HANDLE job;
    HPCON console;       /* NULL for none */
    bool opens_network;  /* for tier = open */
    const char *program; /* a copy of postern that the sandbox may read */
    const struct order *order;
    struct slice packed;
};

/* Zero is none. */
struct order_process {
    HANDLE process;
    DWORD id;
    const volatile struct order *answer;
};

/* The process is in the job and in the container from its first instruction. */
bool order_start(const struct order_request *request, struct order_process *started,
                 struct fault *fault);

/* Copies `why` out of the answer. False if that is empty. */
bool order_read_why(const struct order_process *started, struct fault *why);

void order_release(struct order_process *started);

/* In that process. NULL if it was not started so. */
struct order *order_receive(void);
