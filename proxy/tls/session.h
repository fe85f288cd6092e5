/* The inside of a TLS session, shared by tls.c, which moves its bytes, and handshake.c. */
#pragma once

#include <mbedtls/ssl.h>

#include "proxy/threads/pool.h"
#include "proxy/tls/chain.h"
#include "proxy/tls/tls.h"

enum {
    SESSION_PROBLEM_SIZE = 256,
    SESSION_PEER_NAME_SIZE = 65,
};

enum session_role {
    SESSION_CLIENT,
    SESSION_INSPECTOR, /* a server that stands in for `target` */
    SESSION_LISTENER,
};

struct tls {
    /* Constant once the handshake has begun. */
    struct tls_context *context;
    enum session_role role;
    struct target target; /* for a listener, its client's address */
    bool offers_http2;

    /* The loop's. */
    struct tls_carrier carrier;
    struct job job;
    struct pool *pool; /* the one that has the job, or NULL: the session is then not busy */
    size_t owed;       /* the caller's bytes that are in `unsent`, but were answered with EAGAIN */
    bool is_established, has_notified;
    bool is_bulk;       /* the last read of the carrier filled its room */
    bool is_end_untold; /* the last read returned bytes, and met the end or an error after them */
    char peer_name[SESSION_PEER_NAME_SIZE];

    /* The job's while the session is busy, and otherwise the loop's. */
    mbedtls_ssl_context ssl;
    mbedtls_ssl_config config;
    const char *protocols[3]; /* for ALPN, ending with NULL */
    struct chain *own, *roots;
    struct buffer received, unsent; /* ciphertext */
    struct buffer plain;            /* decrypted ahead of the caller */
    size_t received_taken, plain_taken;
    bool is_configured, has_shaken_hands;
    bool is_starved; /* mbedTLS wants more than was received */
    bool has_carrier_ended, has_ended;
    int error; /* not 0 once the session has failed */
    uint32_t verify_flags;
    bool has_constrained_root; /* which is why verifying failed */
    char problem[SESSION_PROBLEM_SIZE];
    char wrong_name[HOST_MAX + 1];
};

/* Both keep the first cause, and set errno. `result` is one of mbedTLS's. */
void session_fail(struct tls *tls, int error, const char *problem);
void session_fail_in_library(struct tls *tls, int result);

/* A job: takes the handshake as far as the bytes received allow. It may compute for seconds. */
void session_shake_hands(void *session);

/* After the handshake: judges what the peer showed, and sets `is_established` or fails. */
void session_establish(struct tls *tls);
