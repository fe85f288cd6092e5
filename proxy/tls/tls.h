/* Non-blocking TLS sessions in both roles, read and written like sockets. */
#pragma once

#include <event2/event.h>
#include <sys/types.h>

#include "policy/net/target.h"
#include "proxy/tls/context.h"

enum {
    TLS_HANDSHAKE_BYTE = 0x16 /* the first byte that a TLS client sends */
};

/* What carries a session. Neither the socket nor the outer session becomes the session's own. */
struct tls_carrier {
    int fd;             /* non-blocking */
    struct tls *outer;  /* for TLS within TLS: used in place of `fd` */
    struct slice early; /* bytes already taken from the carrier; they are copied */

    /* A loop from thread_new_loop lets the session compute on other threads. It may be NULL. */
    struct event_base *base;
    void (*on_idle)(void *context); /* from that loop: the session is busy no more */
    void *context;
};

enum tls_step {
    TLS_FAILED,
    TLS_WANTS_READ,
    TLS_WANTS_WRITE,
    TLS_DONE,
};

struct tls;

/* As a client of `target`, whose chain, name and dates are always verified. */
struct tls *tls_connect(struct tls_context *context, struct tls_carrier carrier,
                        const struct target *target, struct fault *fault);

/* As the inspected host `target`. A hello that names another host fails the handshake. */
struct tls *tls_accept_as(struct tls_context *context, struct tls_carrier carrier,
                          const struct target *target, struct fault *fault);

/* As the listener of `postern proxy`. A certificate that the client shows must verify. */
struct tls *tls_accept(struct tls_context *context, struct tls_carrier carrier,
                       const struct address *client, struct fault *fault);

/* Before the handshake: prefers HTTP/2 to HTTP/1.1, which is otherwise the only offer. */
void tls_offer_http2(struct tls *tls);

/* After the handshake. */
bool tls_chose_http2(const struct tls *tls);

/*
 * Whether another thread is computing for it. Until `on_idle`, every call asks to be made again,
 * whatever the state of the socket. Accepts NULL.
 */
bool tls_is_busy(const struct tls *tls);

/* Call at once, then whenever the socket is as wanted. The caller keeps the deadline. */
enum tls_step tls_handshake(struct tls *tls);

/*
 * As recv: 0 at the end; -1 with errno EAGAIN (wait until readable) or another (see tls_problem).
 * It reads the socket once, so after EAGAIN that may be readable already.
 */
ssize_t tls_read(struct tls *tls, void *out, size_t size);

/* Whether tls_read may have more although the socket is not readable. Accepts NULL. */
bool tls_has_pending(const struct tls *tls);

/* As send. After EAGAIN, wait until writable and offer the same bytes again; more may follow. */
ssize_t tls_write(struct tls *tls, const void *bytes, size_t length);

/* Sends close_notify and leaves the carrier open. TLS_WANTS_WRITE asks for another call. */
enum tls_step tls_shutdown(struct tls *tls);

/* Why the session failed, as a clause: "its certificate has expired". Never NULL. */
const char *tls_problem(const struct tls *tls);

/* After tls_accept_as has failed: the other host that the hello named, or NULL. */
const char *tls_wrong_name(const struct tls *tls);

/* After tls_accept: the common name in the client's verified certificate, or NULL. */
const char *tls_peer_name(const struct tls *tls);

/* After a reload: false for a session from tls_accept whose client the new client_ca disowns. */
bool tls_peer_holds(const struct tls *tls, struct tls_context *context);

void tls_free(struct tls *tls);
