/* How postern, run inside a sandbox, talks to the supervisor of that run. */
#pragma once

#include "logs/record.h"
#include "policy/config/policy.h"

/* Holds the path of a message socket. Each connection carries one request. */
#define INSIDE_VARIABLE POLICY_INSIDE_VARIABLE

enum {
    INSIDE_MESSAGE_MAX = 16384
};

/* The first byte of a request. */
enum inside_request {
    INSIDE_LOG = 'L',        /* answered with a descriptor that reads this run's records */
    INSIDE_CHECK = 'C',      /* then HOST[:PORT]; answered with the text of check_host */
    INSIDE_CHECK_READ = 'R', /* then an absolute path */
    INSIDE_CHECK_WRITE = 'W',
    INSIDE_RULES = 'U',    /* answered with a descriptor that reads rules_export */
    INSIDE_ESCALATE = 'E', /* then the reason and each word, NUL after each */
};

/* A reply is one byte of exit status, then text. */
struct inside_reply {
    uint8_t status;
    struct buffer text;
    int fd; /* or -1 */
};

bool inside_sandbox(void);

/* Sends a request, and returns the connection that the reply will come on, or -1. */
int inside_send(enum inside_request request, struct slice body, struct fault *fault);

/* Sends a request that waits on no person, and waits for the reply. */
bool inside_ask(enum inside_request request, struct slice body, struct inside_reply *reply,
                struct fault *fault);

void inside_reply_free(struct inside_reply *reply);
