/* Who may use `postern proxy`: source ranges, passwords, certificate names and a cap for each. */
#pragma once

#include "logs/record.h"
#include "policy/config/policy.h"

enum {
    CLIENTS_DIGEST_SIZE = 32
};

/* The other end of one connection. Starts as zero. */
struct identity {
    struct address address;
    char name[RECORD_NAME_SIZE]; /* of its [client] section; empty while it has none */
    bool by_password;
    unsigned char digest[CLIENTS_DIGEST_SIZE]; /* the digest of that password */
    struct tally *tally;                       /* where it is counted */
};

enum admission {
    ADMISSION_UNKNOWN, /* 407, with CLIENTS_CHALLENGE; the connection may try again */
    ADMISSION_FULL,    /* 503: the client is at its cap */
    ADMISSION_GRANTED,
    ADMISSION_LATER, /* only from connection_admit */
};

#define CLIENTS_CHALLENGE "Proxy-Authenticate: Basic realm=\"postern\", charset=\"UTF-8\"\r\n"

/* What a client has shown. Any of it may be missing. */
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

/* For a run's proxy, before its first connection: admits only those whose password this is. */
bool clients_require_token(struct clients *clients, struct slice token);

/* At start and on reload. Counts of open connections carry over. */
bool clients_load(struct clients *clients, struct slice bytes, struct fault *fault);

/* Whether [proxy] clients covers a source address. */
bool clients_cover(const struct clients *clients, const struct address *source);

/* Whether a client with only this much must still give a password: for SOCKS's choice of method. */
bool clients_need_password(const struct clients *clients, const char *certificate_name);

/*
 * For every request. Names the client and counts its connection, once. After wrong passwords from
 * its address, the client must not learn the result for `delay_ms`: see guesses.h.
 */
enum admission clients_admit(struct clients *clients, struct identity *identity,
                             const struct credentials *credentials, int64_t *delay_ms);

/* Counts one more connection against an admitted client, unless that would pass its cap. */
bool clients_count_extra(struct clients *clients, const struct identity *identity);
void clients_drop_extra(struct clients *clients, const struct identity *identity);

/* After a reload: whether an admitted client's address, name and password still hold. */
bool clients_still_admit(const struct clients *clients, const struct identity *identity);

/* When the connection closes, admitted or not. */
void clients_leave(struct clients *clients, struct identity *identity);

void clients_free(struct clients *clients);
