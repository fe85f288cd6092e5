/*
 * Moves a session's bytes. mbedTLS never sees a socket: it reads from `received` and writes to
 * `unsent`, and only the loop fills the one and empties the other. So a turn costs no more than the
 * bytes that it was given, no record is encrypted twice, and another thread can do the computing.
 *
 * Two kinds of work go to other threads. A handshake always does, since its peer chooses what it
 * costs. Decrypting a long stream does while a core is free for it, so that it overlaps with the
 * loop's encrypting of the previous piece for the other side.
 */
#include "proxy/tls/tls.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/loop.h"
#include "proxy/tls/certificates.h"
#include "proxy/tls/library.h"
#include "proxy/tls/session.h"

enum {
    RECORD_PLAIN = 16 * 1024,
    RECORD_SEALED = RECORD_PLAIN + 32, /* with the framing of any AEAD cipher */
    TURN_RECORDS = 2,                  /* decrypted on the loop, at about 60 microseconds each */
    AHEAD_RECORDS = 3,                 /* decrypted by one job */
    WRITE_RECORDS = 4,                 /* encrypted for one call of send */
};

static void fail_in_carrier(struct tls *tls)
{
    const int error = errno;
    const struct tls *outer = tls->carrier.outer;

    session_fail(tls, error, outer != NULL ? tls_problem(outer) : strerror(error));
}

/* Reads the carrier once. False if that gave mbedTLS nothing to go on with. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each layer of TLS, of which there are two at most */
static bool receive(struct tls *tls, size_t records)
{
    const size_t room = records * RECORD_SEALED;
    struct buffer *received = &tls->received;

    if (!buffer_reserve(received, room)) {
        session_fail(tls, ENOMEM, "out of memory");
        return false;
    }

    char *end = received->at + received->length;
    const ssize_t got = tls->carrier.outer != NULL ? tls_read(tls->carrier.outer, end, room)
                                                   : recv(tls->carrier.fd, end, room, 0);
    if (got < 0 && errno != EAGAIN && errno != EINTR)
        fail_in_carrier(tls);
    received->length += got > 0 ? (size_t)got : 0;
    if (received->length == 0)
        buffer_free(received);
    tls->is_bulk = got == (ssize_t)room;
    tls->has_carrier_ended |= got == 0;
    tls->is_starved &= got < 0;
    return got >= 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): see receive */
static enum tls_step flush(struct tls *tls)
{
    while (tls->unsent.length > 0) {
        const ssize_t sent =
            tls->carrier.outer != NULL
                ? tls_write(tls->carrier.outer, tls->unsent.at, tls->unsent.length)
                : send(tls->carrier.fd, tls->unsent.at, tls->unsent.length, MSG_NOSIGNAL);
        if (sent >= 0) {
            buffer_consume(&tls->unsent, (size_t)sent);
        } else if (errno == EAGAIN) {
            return TLS_WANTS_WRITE;
        } else if (errno != EINTR) {
            return TLS_FAILED;
        }
    }
    buffer_free(&tls->unsent);
    return TLS_DONE;
}

static void on_job_done(evutil_socket_t fd, short what, void *context)
{
    struct tls *tls = context;

    (void)fd;
    (void)what;
    tls->pool = NULL;
    tls->carrier.on_idle(tls->carrier.context);
}

/* False if there is no thread for it, and the caller is to do the work. */
static bool start_job(struct tls *tls, struct pool *pool, void (*run)(void *), const char *group)
{
    if (tls->job.done == NULL)
        return false;
    tls->job.run = run;
    if (pool_submit(pool, &tls->job, group) == 0)
        tls->pool = pool;
    return tls->pool != NULL;
}

static void destroy(void *session)
{
    struct tls *tls = session;

    mbedtls_ssl_free(&tls->ssl);
    mbedtls_ssl_config_free(&tls->config);
    chain_release(&tls->own);
    chain_release(&tls->roots);
    buffer_free(&tls->received);
    buffer_free(&tls->unsent);
    buffer_free(&tls->plain);
    tls_context_free(tls->context);
    free(tls);
}

/* A job. An unfinished handshake has keys in the library's own store. */
static void clear_handshake(void *session)
{
    struct tls *tls = session;

    library_lock();
    mbedtls_ssl_free(&tls->ssl);
    library_unlock();
    mbedtls_ssl_init(&tls->ssl);
}

/* Where handshakes take a lock, the wait for it is left to another thread. */
static void discard(void *session)
{
    struct tls *tls = session;

    if (!tls->is_established && !library_is_thread_safe()) {
        tls->job = (struct job){.run = clear_handshake, .discard = destroy, .context = tls};
        if (pool_submit(tls_context_handshakes(tls->context), &tls->job, "") == 0)
            return;
        clear_handshake(tls);
    }
    destroy(tls);
}

static struct tls *begin(struct tls_context *context, struct tls_carrier carrier,
                         enum session_role role, const struct target *target, struct fault *fault)
{
    struct tls *tls = malloc(sizeof(*tls));

    if (tls == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    *tls = (struct tls){.context = tls_context_hold(context),
                        .role = role,
                        .target = *target,
                        .carrier = carrier,
                        .job = {.discard = discard, .context = tls}};
    mbedtls_ssl_init(&tls->ssl);
    mbedtls_ssl_config_init(&tls->config);
    if (carrier.early.length > 0)
        buffer_add(&tls->received, carrier.early);
    tls->carrier.early = slice_of("");
    if (carrier.base != NULL)
        tls->job.done = evtimer_new(carrier.base, on_job_done, tls);
    if (!tls->received.failed && (carrier.base == NULL || tls->job.done != NULL))
        return tls;
    tls_free(tls);
    (void)fault_memory(fault);
    return NULL;
}

struct tls *tls_connect(struct tls_context *context, struct tls_carrier carrier,
                        const struct target *target, struct fault *fault)
{
    return begin(context, carrier, SESSION_CLIENT, target, fault);
}

struct tls *tls_accept_as(struct tls_context *context, struct tls_carrier carrier,
                          const struct target *target, struct fault *fault)
{
    return begin(context, carrier, SESSION_INSPECTOR, target, fault);
}

struct tls *tls_accept(struct tls_context *context, struct tls_carrier carrier,
                       const struct address *client, struct fault *fault)
{
    struct target peer;

    if (!tls_context_listens(context)) {
        fault_format(fault, 0, "the listener has no certificate");
        return NULL;
    }
    target_from_address(&peer, client, 0);

    struct tls *tls = begin(context, carrier, SESSION_LISTENER, &peer, fault);
    if (tls != NULL) {
        tls->own = certificates_listener(context);
        tls->roots = certificates_client_roots(context);
    }
    return tls;
}

bool tls_is_busy(const struct tls *tls)
{
    while (tls != NULL && tls->pool == NULL)
        tls = tls->carrier.outer;
    return tls != NULL;
}

enum tls_step tls_handshake(struct tls *tls)
{
    if (tls->pool != NULL)
        return TLS_WANTS_READ;
    /* What mbedTLS has written goes out first, since the peer's next message depends on it. */
    if (tls->error == 0 && !tls->has_shaken_hands && flush(tls) == TLS_DONE &&
        (!tls->is_starved || receive(tls, TURN_RECORDS))) {
        if (start_job(tls, tls_context_handshakes(tls->context), session_shake_hands,
                      tls->target.host))
            return TLS_WANTS_READ;
        session_shake_hands(tls);
    }
    if (tls->error == 0 && tls->has_shaken_hands && !tls->is_established)
        session_establish(tls);

    /* After a failure too: the alert tells the peer why. */
    const enum tls_step step = flush(tls);
    if (step == TLS_FAILED)
        fail_in_carrier(tls);
    if (tls->error != 0)
        return TLS_FAILED;
    return step == TLS_DONE && !tls->is_established ? TLS_WANTS_READ : step;
}

static bool is_open(const struct tls *tls)
{
    return tls->error == 0 && !tls->has_ended;
}

/* Decrypts what has been received, as far as it fits. */
static size_t decrypt(struct tls *tls, char *out, size_t size)
{
    size_t got = 0;

    while (got < size && is_open(tls) && !tls->is_starved) {
        const int result = mbedtls_ssl_read(&tls->ssl, (unsigned char *)out + got, size - got);
        if (result > 0)
            got += (size_t)result;
        else if (result == 0 || result == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY ||
                 result == MBEDTLS_ERR_SSL_CONN_EOF)
            tls->has_ended = true; /* many peers send no close_notify; HTTP has its own framing */
        else if (!library_asks_again(result))
            session_fail_in_library(tls, result);
    }
    return got;
}

/* A job. There is room for one record more, which may have begun in an earlier read. */
static void decrypt_ahead(void *session)
{
    struct tls *tls = session;

    tls->plain.length = decrypt(tls, tls->plain.at, tls->plain.capacity - 1);
}

/* NOLINTNEXTLINE(misc-no-recursion): see receive */
static void read_ahead(struct tls *tls)
{
    struct pool *pool = tls_context_decrypters(tls->context);

    if (tls->job.done == NULL || !pool_has_room(pool) || !receive(tls, AHEAD_RECORDS) ||
        tls->received.length < RECORD_SEALED)
        return;
    if (!buffer_reserve(&tls->plain, (size_t)(AHEAD_RECORDS + 1) * RECORD_PLAIN) ||
        !start_job(tls, pool, decrypt_ahead, ""))
        buffer_free(&tls->plain);
}

static size_t take_plain(struct tls *tls, char *out, size_t size)
{
    const struct slice rest = slice_skip(buffer_slice(&tls->plain), tls->plain_taken);
    const size_t count = size < rest.length ? size : rest.length;

    memcpy(out, rest.at, count);
    tls->plain_taken += count;
    if (count == rest.length) {
        buffer_free(&tls->plain);
        tls->plain_taken = 0;
    }
    return count;
}

/* NOLINTNEXTLINE(misc-no-recursion): see receive */
ssize_t tls_read(struct tls *tls, void *out, size_t size)
{
    if (tls->pool != NULL) {
        errno = EAGAIN;
        return -1;
    }
    if (!tls->is_established)
        session_fail(tls, ENOTCONN, "the TLS handshake is not complete");

    size_t got = take_plain(tls, out, size);
    if (got == 0)
        got = decrypt(tls, out, size);
    if (got == 0 && is_open(tls) && receive(tls, TURN_RECORDS))
        got = decrypt(tls, out, size);
    /* The peer may be waiting for an alert. What does not go now goes with the next write. */
    if (tls->unsent.length > 0 && tls->owed == 0)
        (void)flush(tls);
    if (got == 0) {
        tls->is_end_untold = false;
        errno = tls->error != 0 ? tls->error : EAGAIN;
        return tls->has_ended ? 0 : -1;
    }
    if (tls->is_bulk && is_open(tls) && tls->received.length == 0 && tls->plain.length == 0)
        read_ahead(tls);
    tls->is_end_untold = true;
    return (ssize_t)got;
}

bool tls_has_pending(const struct tls *tls)
{
    if (tls_is_busy(tls))
        return false;
    for (; tls != NULL; tls = tls->carrier.outer) {
        if (!is_open(tls))
            return tls->is_end_untold;
        if (tls->plain.length > 0 || tls->received.length > 0 || tls->has_carrier_ended ||
            (!tls->is_starved && mbedtls_ssl_check_pending(&tls->ssl) != 0))
            return true;
    }
    return false;
}

static bool encrypt_some(struct tls *tls, const unsigned char *bytes, size_t length)
{
    if (length > (size_t)WRITE_RECORDS * RECORD_PLAIN)
        length = (size_t)WRITE_RECORDS * RECORD_PLAIN;
    /* In one piece, so that growing copies nothing. on_send notices a failure. */
    (void)buffer_reserve(&tls->unsent,
                         length + (size_t)WRITE_RECORDS * (RECORD_SEALED - RECORD_PLAIN));
    while (tls->owed < length) {
        const int result = mbedtls_ssl_write(&tls->ssl, bytes + tls->owed, length - tls->owed);
        if (result < 0) {
            session_fail_in_library(tls, result);
            return false;
        }
        tls->owed += (size_t)result;
    }
    return true;
}

/* A failure to send does not fail the session: the peer's last words may still be read. */
/* NOLINTNEXTLINE(misc-no-recursion): see receive */
ssize_t tls_write(struct tls *tls, const void *bytes, size_t length)
{
    if (tls->pool != NULL) {
        errno = EAGAIN;
        return -1;
    }
    if (!tls->is_established)
        session_fail(tls, ENOTCONN, "the TLS handshake is not complete");
    if (tls->owed > length)
        session_fail(tls, EINVAL, "an unfinished write was withdrawn");
    if (tls->error != 0) {
        errno = tls->error;
        return -1;
    }
    if ((tls->owed == 0 && !encrypt_some(tls, bytes, length)) || flush(tls) != TLS_DONE)
        return -1;

    const size_t sent = tls->owed;
    tls->owed = 0;
    return (ssize_t)sent;
}

enum tls_step tls_shutdown(struct tls *tls)
{
    if (tls->pool != NULL)
        return TLS_WANTS_WRITE;
    if (!tls->is_established || tls->error != 0 ||
        (!tls->has_notified && mbedtls_ssl_close_notify(&tls->ssl) != 0))
        return TLS_FAILED;
    tls->has_notified = true;
    return flush(tls);
}

void tls_free(struct tls *tls)
{
    if (tls == NULL)
        return;

    struct event *done = tls->job.done;
    if (tls->pool != NULL)
        pool_abandon(tls->pool, &tls->job);
    else
        discard(tls);
    loop_drop(&done);
}
