/*
 * Evaluates as much of Seatbelt's profile language as postern writes. It checks the generator
 * against what others have reported of the language. It proves nothing about Apple's kernel.
 */
#pragma once

#include "policy/base/fault.h"
#include "policy/base/slice.h"

/* What a process tries. Whatever does not apply is zero. */
struct question {
    const char *operation;
    const char *path;     /* of a file or a Unix socket, with no link in it */
    const char *name;     /* of a service or a sysctl; a socket's domain; or a command's number */
    const char *protocol; /* "tcp" or "udp", with the next two */
    uint16_t port;        /* the far one for network-outbound, else the near one */
    bool is_elsewhere;    /* the address is not this machine's */
    bool is_same_sandbox; /* the process that is aimed at */
    bool is_own_terminal; /* it was made inside */
    bool ignores_case;    /* the volume does */
};

enum answer {
    ANSWER_DENY,
    ANSWER_ALLOW,
    /*
     * Reports differ on whether a rule for one operation outranks a later rule for its family, and
     * here that matters.
     */
    ANSWER_UNCLEAR,
};

struct evaluator;

/*
 * `parameters` is as in struct profile. Refuses a parameter that is missing, and any name that is
 * not in names.c.
 */
struct evaluator *evaluator_new(const char *text, char *const *parameters, struct fault *fault);
enum answer evaluator_ask(const struct evaluator *evaluator, struct question question);
void evaluator_free(struct evaluator *evaluator);

/* names.c: the operations and filters that are known to exist. Each ends with NULL. */
extern const char *const names_of_operations[], *const names_of_filters[];
