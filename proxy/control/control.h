/*
 * The messages between the supervisor and the proxy. Each is one packet: a byte of kind, a 32-bit
 * number, and a body. The proxy parses hostile input, so the supervisor believes nothing of it that
 * these functions have not checked.
 */
#pragma once

#include "logs/message.h"
#include "logs/record.h"

enum {
    CONTROL_HEADER = 5,
    CONTROL_BODY_MAX = 60 * 1024,
    CONTROL_MESSAGE_MAX = CONTROL_HEADER + CONTROL_BODY_MAX,
};

enum control_sender {
    FROM_SUPERVISOR = 1,
    FROM_PROXY,
};

enum control_kind {
    /* From the supervisor. */
    CONTROL_ADOPT,   /* number: an enum proxy_socket; body: a token, or nothing; one descriptor */
    CONTROL_SERVE,   /* body: HOST:PORT, or empty; one descriptor */
    CONTROL_JOIN,    /* two descriptors */
    CONTROL_PART,    /* body: a piece of a longer message; number: 0 for the first */
    CONTROL_START,   /* those pieces are the start-up; once, before all else; answered */
    CONTROL_RELOAD,  /* they are new settings, to be put in force; answered */
    CONTROL_TRUST,   /* answered with the authority's certificate */
    CONTROL_ALLOW,   /* number: a question */
    CONTROL_REFUSE,  /* number: a question; body: why */
    CONTROL_EXPORT,  /* body: a record */
    CONTROL_LOGGED,  /* number: that of a CONTROL_FIRST_RECORD */
    CONTROL_PROGRAM, /* number: that of a CONTROL_WHICH_PROGRAM; body: the name, or empty */
    CONTROL_DRAIN,
    CONTROL_STOP,

    /* From the proxy. */
    CONTROL_DONE,   /* the answer to its start or to a request */
    CONTROL_FAILED, /* the other answer; body: the fault */
    CONTROL_RECORD,
    CONTROL_FIRST_RECORD, /* number: its serial; a client waits for CONTROL_LOGGED */
    CONTROL_QUESTION,     /* number: its id; body: HOST:PORT, program and client, with spaces */
    CONTROL_QUESTION_GONE,
    CONTROL_WHICH_PROGRAM, /* number: its id; body: a struct socket_ends */
    CONTROL_NOTICE,
    CONTROL_KINDS,
};

struct control {
    enum control_kind kind;
    uint32_t number;
    struct slice body;
};

/* Appends the packet. */
void control_encode(const struct control *message, struct buffer *out);

/* False unless that sender may send this kind, with this much and with that many descriptors. */
bool control_decode(struct control *message, struct slice packet, size_t fd_count,
                    enum control_sender sender);

/* Reads a record from the proxy, less all that only the supervisor may say. */
bool control_read_record(struct slice body, struct record *record);

bool control_read_question(struct slice body, struct target *target, char program[RECORD_NAME_SIZE],
                           char client[RECORD_NAME_SIZE]);

/* Whether the text is one PEM certificate and nothing else. */
bool control_is_certificate(struct slice body);
