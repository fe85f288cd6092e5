/*
 * mbedTLS never sees a full socket: what it sends goes to `unsent`, and is flushed from there. So
 * a read never has to wait for writability, and no record is encrypted twice.
 */
#include "proxy/tls/tls.h"

#include <errno.h>
#include <mbedtls/net_sockets.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/tls/holdings.h"
#include "proxy/tls/library.h"
#include "proxy/tls/peer.h"

enum {
    WRITE_MAX = 64 * 1024,   /* encrypted for one call of send */
    UNSENT_MAX = 256 * 1024, /* reached only by a peer that provokes alerts and reads none */
    RECEIVES_PER_TURN = 64,  /* two for each record */
    PROBLEM_SIZE = 256,
    PEER_NAME_SIZE = 65,
};

struct tls {
    mbedtls_ssl_context ssl;
    mbedtls_ssl_config config;
    const char *protocols[2];
    struct chain *own, *roots;
    struct target target;
    bool is_client;

    int fd;
    struct tls *outer;
    struct buffer early, unsent;
    size_t owed;     /* the caller's bytes that are in `unsent`, but were answered with EAGAIN */
    bool is_starved; /* the carrier had nothing to give, last time */

    size_t receives; /* from the socket, since the caller was last told to wait */
    bool is_established, has_ended, has_notified;
    bool is_end_untold; /* the last read returned bytes, and met the end or an error after them */
    int error;          /* not 0 once the session has failed */
    uint32_t verify_flags;
    char problem[PROBLEM_SIZE];
    char wrong_name[HOST_MAX + 1];
    char peer_name[PEER_NAME_SIZE];
};

/* The first cause is the one that is kept. */
static void fail(struct tls *tls, int error, const char *problem)
{
    if (tls->error == 0) {
        tls->error = error;
        (void)slice_copy(slice_of(problem), tls->problem, sizeof(tls->problem));
    }
    errno = tls->error;
}

static void fail_in_library(struct tls *tls, int result)
{
    char problem[PROBLEM_SIZE];

    if (result == MBEDTLS_ERR_X509_CERT_VERIFY_FAILED && tls->verify_flags == 0)
        tls->verify_flags = MBEDTLS_X509_BADCERT_OTHER;
    if (tls->verify_flags != 0) {
        fail(tls, EPROTO, peer_explain_flags(tls->verify_flags, tls->is_client));
        return;
    }
    peer_explain_error(result, !tls->is_established, tls->is_client, problem, sizeof(problem));
    fail(tls, EPROTO, problem);
}

static void fail_in_carrier(struct tls *tls)
{
    const int error = errno;

    fail(tls, error, tls->outer != NULL ? tls_problem(tls->outer) : strerror(error));
}

static int on_receive(void *context, unsigned char *out, size_t size)
{
    struct tls *tls = context;

    if (tls->early.length > 0) {
        const size_t count = size < tls->early.length ? size : tls->early.length;
        memcpy(out, tls->early.at, count);
        buffer_consume(&tls->early, count);
        return (int)count;
    }
    /*
     * mbedTLS reads on for as long as records that it ignores keep coming, and a busy peer would
     * keep the loop to itself. What is left stays in the socket, which wakes the caller again.
     */
    if (tls->outer == NULL && ++tls->receives > RECEIVES_PER_TURN) {
        tls->is_starved = true;
        return MBEDTLS_ERR_SSL_WANT_READ;
    }
    const ssize_t got =
        tls->outer != NULL ? tls_read(tls->outer, out, size) : recv(tls->fd, out, size, 0);
    if (got >= 0)
        return (int)got;
    if (errno != EAGAIN && errno != EINTR) {
        fail_in_carrier(tls);
        return MBEDTLS_ERR_NET_RECV_FAILED;
    }
    tls->is_starved = errno == EAGAIN;
    return MBEDTLS_ERR_SSL_WANT_READ;
}

static int on_send(void *context, const unsigned char *bytes, size_t length)
{
    struct tls *tls = context;

    if (tls->unsent.length + length > UNSENT_MAX)
        return MBEDTLS_ERR_NET_SEND_FAILED;
    buffer_add(&tls->unsent, (struct slice){(const char *)bytes, length});
    return tls->unsent.failed ? MBEDTLS_ERR_SSL_ALLOC_FAILED : (int)length;
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each layer of TLS, of which there are two at most */
static enum tls_step flush(struct tls *tls)
{
    while (tls->unsent.length > 0) {
        const ssize_t sent = tls->outer != NULL
                                 ? tls_write(tls->outer, tls->unsent.at, tls->unsent.length)
                                 : send(tls->fd, tls->unsent.at, tls->unsent.length, MSG_NOSIGNAL);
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

static int on_certificate(void *context, mbedtls_x509_crt *certificate, int depth, uint32_t *flags)
{
    struct tls *tls = context;

    if (tls->is_client && depth == 0 && tls->target.is_address &&
        !peer_has_address(certificate, &tls->target.address))
        *flags |= MBEDTLS_X509_BADCERT_CN_MISMATCH;
    tls->verify_flags |= *flags;
    return 0;
}

static int on_server_name(void *context, mbedtls_ssl_context *ssl, const unsigned char *bytes,
                          size_t length)
{
    struct tls *tls = context;
    struct target name;

    (void)ssl;
    if (!target_from_host(&name, (struct slice){(const char *)bytes, length}, tls->target.port)) {
        fail(tls, EPROTO, "the server name in its TLS hello is malformed");
        return -1;
    }
    if (strcmp(name.host, tls->target.host) == 0)
        return 0;
    memcpy(tls->wrong_name, name.host, sizeof(tls->wrong_name));
    fail(tls, EPROTO, "its TLS hello names another host");
    return -1;
}

static bool configure(struct tls *tls)
{
    mbedtls_ssl_config *config = &tls->config;

    if (mbedtls_ssl_config_defaults(config,
                                    tls->is_client ? MBEDTLS_SSL_IS_CLIENT : MBEDTLS_SSL_IS_SERVER,
                                    MBEDTLS_SSL_TRANSPORT_STREAM, MBEDTLS_SSL_PRESET_DEFAULT) != 0)
        return false;
    library_choose_protocols(config);
    mbedtls_ssl_conf_rng(config, library_random, NULL);
    mbedtls_ssl_conf_session_tickets(config, MBEDTLS_SSL_SESSION_TICKETS_DISABLED);
    if (tls->roots != NULL) {
        /* A client of ours may have a password instead; `establish` judges what it did show. */
        mbedtls_ssl_conf_authmode(config, tls->is_client ? MBEDTLS_SSL_VERIFY_REQUIRED
                                                         : MBEDTLS_SSL_VERIFY_OPTIONAL);
        mbedtls_ssl_conf_ca_chain(config, &tls->roots->certificates, NULL);
        mbedtls_ssl_conf_verify(config, on_certificate, tls);
    }
    if (!tls->is_client && tls->target.host[0] != '\0')
        mbedtls_ssl_conf_sni(config, on_server_name, tls);
    if (tls->own != NULL &&
        mbedtls_ssl_conf_own_cert(config, &tls->own->certificates, &tls->own->key) != 0)
        return false;
    tls->protocols[0] = "http/1.1";
    if (mbedtls_ssl_conf_alpn_protocols(config, tls->protocols) != 0 ||
        mbedtls_ssl_setup(&tls->ssl, config) != 0)
        return false;
    mbedtls_ssl_set_bio(&tls->ssl, tls, on_send, on_receive, NULL);
    /* An address is no server name: on_certificate matches it. */
    return !tls->is_client || mbedtls_ssl_set_hostname(
                                  &tls->ssl, tls->target.is_address ? NULL : tls->target.host) == 0;
}

/* Takes over both chains. With none of its own, the session is a client's. */
static struct tls *begin(struct tls_carrier carrier, const struct target *target, struct chain *own,
                         struct chain *roots, struct fault *fault)
{
    struct tls *tls = calloc(1, sizeof(*tls));

    if (tls == NULL) {
        chain_release(&own);
        chain_release(&roots);
        fault_format(fault, 0, "out of memory");
        return NULL;
    }
    mbedtls_ssl_init(&tls->ssl);
    mbedtls_ssl_config_init(&tls->config);
    tls->own = own;
    tls->roots = roots;
    tls->is_client = own == NULL;
    tls->fd = carrier.fd;
    tls->outer = carrier.outer;
    if (target != NULL)
        tls->target = *target;
    buffer_add(&tls->early, carrier.early);
    if (tls->early.failed || !configure(tls)) {
        tls_free(tls);
        fault_format(fault, 0, "out of memory");
        return NULL;
    }
    return tls;
}

struct tls *tls_connect(struct tls_context *context, struct tls_carrier carrier,
                        const struct target *target, struct fault *fault)
{
    struct chain *roots = holdings_roots(context, fault);

    return roots != NULL ? begin(carrier, target, NULL, roots, fault) : NULL;
}

struct tls *tls_accept_as(struct tls_context *context, struct tls_carrier carrier,
                          const struct target *target, struct fault *fault)
{
    struct chain *leaf = holdings_leaf(context, target, fault);

    return leaf != NULL ? begin(carrier, target, leaf, NULL, fault) : NULL;
}

struct tls *tls_accept(struct tls_context *context, struct tls_carrier carrier, struct fault *fault)
{
    struct chain *own = holdings_listener(context);

    if (own == NULL) {
        fault_format(fault, 0, "the listener has no certificate");
        return NULL;
    }
    return begin(carrier, NULL, own, holdings_client_roots(context), fault);
}

static void establish(struct tls *tls)
{
    const mbedtls_x509_crt *shown = mbedtls_ssl_get_peer_cert(&tls->ssl);

    if (tls->is_client || shown != NULL)
        tls->verify_flags |= mbedtls_ssl_get_verify_result(&tls->ssl);
    if (tls->verify_flags != 0)
        fail_in_library(tls, MBEDTLS_ERR_X509_CERT_VERIFY_FAILED);
    else if (!tls->is_client && shown != NULL &&
             !peer_name(shown, tls->peer_name, sizeof(tls->peer_name)))
        fail(tls, EPROTO, "its certificate needs one common name, of at most 64 ASCII characters");
    else
        tls->is_established = true;
    if (tls->early.length == 0)
        buffer_free(&tls->early);
}

enum tls_step tls_handshake(struct tls *tls)
{
    tls->receives = 0;
    tls->is_starved = false;
    while (tls->error == 0 && !tls->is_established && !tls->is_starved) {
        const int result = mbedtls_ssl_handshake(&tls->ssl);
        if (result == 0)
            establish(tls);
        else if (!library_asks_again(result))
            fail_in_library(tls, result);
    }
    /* After a failure too: the alert tells the peer why. */
    const enum tls_step step = flush(tls);
    if (step == TLS_FAILED)
        fail_in_carrier(tls);
    if (tls->error != 0)
        return TLS_FAILED;
    return step == TLS_DONE && !tls->is_established ? TLS_WANTS_READ : step;
}

ssize_t tls_read(struct tls *tls, void *out, size_t size)
{
    size_t got = 0;

    if (!tls->is_established)
        fail(tls, ENOTCONN, "the TLS handshake is not complete");
    tls->is_starved = false;
    /* Bounded by `size` in rounds too, for a peer that sends records with no data in them. */
    for (size_t round = 0; round < size && got < size; round++) {
        if (tls->error != 0 || tls->has_ended || tls->is_starved)
            break;
        const int result = mbedtls_ssl_read(&tls->ssl, (unsigned char *)out + got, size - got);
        if (result > 0)
            got += (size_t)result;
        else if (result == 0 || result == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY ||
                 result == MBEDTLS_ERR_SSL_CONN_EOF)
            tls->has_ended = true; /* many peers send no close_notify; HTTP has its own framing */
        else if (!library_asks_again(result))
            fail_in_library(tls, result);
    }
    /* The peer may be waiting for an alert. What does not go now goes with the next write. */
    if (tls->unsent.length > 0 && tls->owed == 0)
        (void)flush(tls);
    if (tls->is_starved && got == 0)
        tls->receives = 0;
    tls->is_end_untold = got > 0 && (tls->has_ended || tls->error != 0);
    if (got > 0 || tls->has_ended)
        return (ssize_t)got;
    errno = tls->error != 0 ? tls->error : EAGAIN;
    return -1;
}

bool tls_has_pending(const struct tls *tls)
{
    for (; tls != NULL; tls = tls->outer) {
        if (tls->is_end_untold)
            return true;
        if (tls->has_ended || tls->error != 0 || tls->is_starved)
            return false;
        if (tls->early.length > 0 || mbedtls_ssl_check_pending(&tls->ssl) != 0)
            return true;
    }
    return false;
}

static bool encrypt_some(struct tls *tls, const unsigned char *bytes, size_t length)
{
    while (tls->owed < length && tls->owed < WRITE_MAX) {
        const int result = mbedtls_ssl_write(&tls->ssl, bytes + tls->owed, length - tls->owed);
        if (result < 0) {
            fail_in_library(tls, result);
            return false;
        }
        tls->owed += (size_t)result;
    }
    return true;
}

/* A failure to send does not fail the session: the peer's last words may still be read. */
/* NOLINTNEXTLINE(misc-no-recursion): see flush */
ssize_t tls_write(struct tls *tls, const void *bytes, size_t length)
{
    if (!tls->is_established)
        fail(tls, ENOTCONN, "the TLS handshake is not complete");
    if (tls->owed > length)
        fail(tls, EINVAL, "an unfinished write was withdrawn");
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
    if (tls->error != 0 || (!tls->has_notified && mbedtls_ssl_close_notify(&tls->ssl) != 0))
        return TLS_FAILED;
    tls->has_notified = true;
    return flush(tls);
}

const char *tls_problem(const struct tls *tls)
{
    return tls->error != 0 ? tls->problem : "the connection was lost";
}

const char *tls_wrong_name(const struct tls *tls)
{
    return tls->wrong_name[0] != '\0' ? tls->wrong_name : NULL;
}

const char *tls_peer_name(const struct tls *tls)
{
    return tls->is_established && tls->peer_name[0] != '\0' ? tls->peer_name : NULL;
}

bool tls_peer_holds(const struct tls *tls, struct tls_context *context)
{
    AUTO_CHAIN struct chain *roots = holdings_client_roots(context);
    uint32_t flags = 0;

    if (tls->is_client || tls->roots == NULL || roots == NULL || chain_equal(tls->roots, roots))
        return true;
    if (!tls->is_established)
        return false;

    /* The library changes nothing in it, but asks for a pointer that is not const. */
    const mbedtls_x509_crt *shown = mbedtls_ssl_get_peer_cert(&tls->ssl);
    mbedtls_x509_crt first = shown != NULL ? *shown : (mbedtls_x509_crt){0};
    return shown == NULL || mbedtls_x509_crt_verify(&first, &roots->certificates, NULL, NULL,
                                                    &flags, NULL, NULL) == 0;
}

void tls_free(struct tls *tls)
{
    if (tls == NULL)
        return;
    mbedtls_ssl_free(&tls->ssl);
    mbedtls_ssl_config_free(&tls->config);
    chain_release(&tls->own);
    chain_release(&tls->roots);
    buffer_free(&tls->early);
    buffer_free(&tls->unsent);
    free(tls);
}
