/* Sets a session up, shakes hands and judges the peer. It touches buffers, and never a socket. */
#include <errno.h>
#include <mbedtls/net_sockets.h>
#include <string.h>

#include "proxy/tls/certificates.h"
#include "proxy/tls/library.h"
#include "proxy/tls/peer.h"
#include "proxy/tls/session.h"

enum {
    UNSENT_MAX = 256 * 1024 /* reached only by a peer that provokes alerts and reads none */
};

void session_fail(struct tls *tls, int error, const char *problem)
{
    if (tls->error == 0) {
        tls->error = error;
        (void)slice_copy(slice_of(problem), tls->problem, sizeof(tls->problem));
    }
    errno = tls->error;
}

void session_fail_in_library(struct tls *tls, int result)
{
    char problem[SESSION_PROBLEM_SIZE];

    if (result == MBEDTLS_ERR_X509_CERT_VERIFY_FAILED && tls->verify_flags == 0)
        tls->verify_flags = MBEDTLS_X509_BADCERT_OTHER;
    if (tls->has_constrained_root) {
        session_fail(tls, EPROTO, "the root of its certificate " CHAIN_CONSTRAINED);
        return;
    }
    if (tls->verify_flags != 0) {
        session_fail(tls, EPROTO,
                     peer_explain_flags(tls->verify_flags, tls->role == SESSION_CLIENT));
        return;
    }
    peer_explain_error(result, !tls->has_shaken_hands, tls->role == SESSION_CLIENT, problem,
                       sizeof(problem));
    session_fail(tls, EPROTO, problem);
}

static int on_receive(void *context, unsigned char *out, size_t size)
{
    struct tls *tls = context;
    const struct slice rest = slice_skip(buffer_slice(&tls->received), tls->received_taken);
    const size_t count = size < rest.length ? size : rest.length;

    if (count == 0) {
        tls->is_starved = !tls->has_carrier_ended;
        return tls->is_starved ? MBEDTLS_ERR_SSL_WANT_READ : 0;
    }
    memcpy(out, rest.at, count);
    tls->received_taken += count;
    if (count == rest.length) {
        buffer_free(&tls->received);
        tls->received_taken = 0;
    }
    return (int)count;
}

static int on_send(void *context, const unsigned char *bytes, size_t length)
{
    struct tls *tls = context;

    if (tls->unsent.length + length > UNSENT_MAX)
        return MBEDTLS_ERR_NET_SEND_FAILED;
    buffer_add(&tls->unsent, (struct slice){(const char *)bytes, length});
    return tls->unsent.failed ? MBEDTLS_ERR_SSL_ALLOC_FAILED : (int)length;
}

static int on_certificate(void *context, mbedtls_x509_crt *certificate, int depth, uint32_t *flags)
{
    struct tls *tls = context;

    if (tls->role == SESSION_CLIENT && depth == 0 && tls->target.is_address &&
        !peer_has_address(certificate, &tls->target.address))
        *flags |= MBEDTLS_X509_BADCERT_CN_MISMATCH;
    tls->has_constrained_root |= (*flags & MBEDTLS_X509_BADCERT_NOT_TRUSTED) != 0 &&
                                 chain_has_constrained_issuer(tls->roots, certificate);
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
        session_fail(tls, EPROTO, "the server name in its TLS hello is malformed");
        return -1;
    }
    if (strcmp(name.host, tls->target.host) == 0)
        return 0;
    memcpy(tls->wrong_name, name.host, sizeof(tls->wrong_name));
    session_fail(tls, EPROTO, "its TLS hello names another host");
    return -1;
}

static bool configure(struct tls *tls)
{
    mbedtls_ssl_config *config = &tls->config;

    if (mbedtls_ssl_config_defaults(
            config, tls->role == SESSION_CLIENT ? MBEDTLS_SSL_IS_CLIENT : MBEDTLS_SSL_IS_SERVER,
            MBEDTLS_SSL_TRANSPORT_STREAM, MBEDTLS_SSL_PRESET_DEFAULT) != 0)
        return false;
    library_choose_protocols(config);
    mbedtls_ssl_conf_rng(config, library_random, NULL);
    mbedtls_ssl_conf_session_tickets(config, MBEDTLS_SSL_SESSION_TICKETS_DISABLED);
    if (tls->roots != NULL) {
        /* A client of ours may have a password instead; session_establish judges what it shows. */
        mbedtls_ssl_conf_authmode(config, tls->role == SESSION_CLIENT
                                              ? MBEDTLS_SSL_VERIFY_REQUIRED
                                              : MBEDTLS_SSL_VERIFY_OPTIONAL);
        mbedtls_ssl_conf_ca_chain(config, &tls->roots->certificates, NULL);
        mbedtls_ssl_conf_verify(config, on_certificate, tls);
    }
    if (tls->role == SESSION_INSPECTOR)
        mbedtls_ssl_conf_sni(config, on_server_name, tls);
    if (tls->own != NULL &&
        mbedtls_ssl_conf_own_cert(config, &tls->own->certificates, &tls->own->key) != 0)
        return false;
    tls->protocols[0] = "h2";
    tls->protocols[1] = "http/1.1";
    if (mbedtls_ssl_conf_alpn_protocols(config, tls->protocols + !tls->offers_http2) != 0 ||
        mbedtls_ssl_setup(&tls->ssl, config) != 0)
        return false;
    mbedtls_ssl_set_bio(&tls->ssl, tls, on_send, on_receive, NULL);
    /* An address is no server name: on_certificate matches it. */
    return tls->role != SESSION_CLIENT ||
           mbedtls_ssl_set_hostname(&tls->ssl, tls->target.is_address ? NULL : tls->target.host) ==
               0;
}

/* Parsing the roots, or making a host's certificate, takes milliseconds: so it is done here. */
static void set_up(struct tls *tls)
{
    struct fault fault;

    tls->is_configured = true;
    if (tls->role == SESSION_CLIENT)
        tls->roots = certificates_roots(tls->context, &fault);
    if (tls->role == SESSION_INSPECTOR)
        tls->own = certificates_leaf(tls->context, &tls->target, &fault);
    if (tls->roots == NULL && tls->own == NULL)
        session_fail(tls, EPROTO, fault.text);
    else if (!configure(tls))
        session_fail(tls, ENOMEM, "out of memory");
}

void session_shake_hands(void *session)
{
    struct tls *tls = session;

    library_lock();
    if (!tls->is_configured)
        set_up(tls);
    while (tls->error == 0 && !tls->has_shaken_hands && !tls->is_starved) {
        const int result = mbedtls_ssl_handshake(&tls->ssl);

        tls->has_shaken_hands = result == 0;
        if (result != 0 && !library_asks_again(result))
            session_fail_in_library(tls, result);
    }
    library_unlock();
}

void session_establish(struct tls *tls)
{
    const mbedtls_x509_crt *shown = mbedtls_ssl_get_peer_cert(&tls->ssl);

    if (tls->role == SESSION_CLIENT || shown != NULL)
        tls->verify_flags |= mbedtls_ssl_get_verify_result(&tls->ssl);
    if (tls->verify_flags != 0)
        session_fail_in_library(tls, MBEDTLS_ERR_X509_CERT_VERIFY_FAILED);
    else if (tls->role != SESSION_CLIENT && shown != NULL &&
             !peer_name(shown, tls->peer_name, sizeof(tls->peer_name)))
        session_fail(tls, EPROTO,
                     "its certificate needs one common name, of at most 64 ASCII characters");
    else
        tls->is_established = true;
}

void tls_offer_http2(struct tls *tls)
{
    tls->offers_http2 = true;
}

bool tls_chose_http2(const struct tls *tls)
{
    const char *chosen = mbedtls_ssl_get_alpn_protocol(&tls->ssl);

    return chosen != NULL && strcmp(chosen, "h2") == 0;
}

const char *tls_problem(const struct tls *tls)
{
    return tls->pool == NULL && tls->error != 0 ? tls->problem : "the connection was lost";
}

const char *tls_wrong_name(const struct tls *tls)
{
    return tls->pool == NULL && tls->wrong_name[0] != '\0' ? tls->wrong_name : NULL;
}

const char *tls_peer_name(const struct tls *tls)
{
    return tls->is_established && tls->peer_name[0] != '\0' ? tls->peer_name : NULL;
}

bool tls_peer_holds(const struct tls *tls, struct tls_context *context)
{
    AUTO_CHAIN struct chain *roots = certificates_client_roots(context);
    uint32_t flags = 0;

    if (tls->role != SESSION_LISTENER || tls->roots == NULL || roots == NULL ||
        chain_equal(tls->roots, roots))
        return true;
    if (!tls->is_established)
        return false;

    /* The library changes nothing in it, but asks for a pointer that is not const. */
    const mbedtls_x509_crt *shown = mbedtls_ssl_get_peer_cert(&tls->ssl);
    if (shown == NULL)
        return true;

    mbedtls_x509_crt first = *shown;
    library_lock();
    const int result =
        mbedtls_x509_crt_verify(&first, &roots->certificates, NULL, NULL, &flags, NULL, NULL);
    library_unlock();
    return result == 0;
}
