/* Who may use `postern proxy`: source ranges, passwords, certificate names and a cap for each. */
#pragma once

#include "logs/record.h"
#include "policy/config/policy.h"

enum {
    CLIENTS_PROOF_SIZE = 32
};

/* The other end of one connection. Starts as zero. */
struct caller {
    struct address address;
    char name[RECORD_NAME_SIZE]; /* of its [client] section; empty while it has none */
    bool by_password;
    unsigned char proof[CLIENTS_PROOF_SIZE]; /* the digest of that password */
    struct tally *tally;                     /* where it is counted */
};

enum admission {
    ADMISSION_UNKNOWN, /* 407, with CLIENTS_CHALLENGE; the connection may try again */
    ADMISSION_FULL,    /* 503: the client is at its cap */
    ADMISSION_GRANTED,
};

#define CLIENTS_CHALLENGE "Proxy-Authenticate: Basic realm=\"postern\", charset=\"UTF-8\"\r\n"

/* What a caller has shown. Any of it may be missing. */
struct credentials {
    const char *certificate_name; /* from tls_peer_name */
    struct slice authorization;   /* the value of Proxy-Authorization */
    struct slice user, password;  /* from SOCKS */
};

struct clients;

/*
 * For the supervisor: reads the passwords, and appends what clients_load takes. Refuses a policy
 * that would leave a listener beyond loopback open to all.
 */
bool clients_gather(const struct policy *policy, struct buffer *out, struct fault *fault);

/* Until it is loaded, it admits everyone with no cap, as a run's proxy does. */
struct clients *clients_new(void);

/* At start and on reload. Counts of open connections carry over. */
bool clients_load(struct clients *clients, struct slice bytes, struct fault *fault);

/* Whether [proxy] clients covers a source address. */
bool clients_cover(const struct clients *clients, const struct address *source);

/* Whether a caller with only this much must still give a password: for SOCKS's choice of method. */
bool clients_need_password(const struct clients *clients, const char *certificate_name);

/* For every request. Names the caller and counts its connection, once. */
enum admission clients_admit(struct clients *clients, struct caller *caller,
                             const struct credentials *credentials);

/* After a reload: whether an admitted caller's address, name and password still hold. */
bool clients_still_admit(const struct clients *clients, const struct caller *caller);

/* When the connection closes, admitted or not. */
void clients_leave(struct clients *clients, struct caller *caller);

void clients_free(struct clients *clients);
