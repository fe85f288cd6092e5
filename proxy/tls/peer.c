#include "proxy/tls/peer.h"

#include <mbedtls/error.h>
#include <mbedtls/oid.h>
#include <stdio.h>
#include <string.h>

#include "policy/net/wire.h"
#include "proxy/tls/library.h"

enum {
    HIGH_LEVEL_ERROR_BITS = 0xff80 /* mbedTLS adds the code of a lower layer in the others */
};

static struct slice slice_of_der(const mbedtls_x509_buf *der)
{
    return (struct slice){(const char *)der->p, der->len};
}

bool peer_has_address(const mbedtls_x509_crt *certificate, const struct address *address)
{
    const struct slice wanted = wire_address(address);

    for (const mbedtls_x509_sequence *name = &certificate->subject_alt_names; name != NULL;
         name = name->next)
        if (name->buf.tag == (MBEDTLS_ASN1_CONTEXT_SPECIFIC | MBEDTLS_X509_SAN_IP_ADDRESS) &&
            name->buf.len == wanted.length && memcmp(name->buf.p, wanted.at, wanted.length) == 0)
            return true;
    return false;
}

static bool copy_name(struct slice name, char *out, size_t size)
{
    for (size_t i = 0; i < name.length; i++)
        if (name.at[i] < ' ' || name.at[i] > '~')
            return false;
    return name.length > 0 && slice_copy(name, out, size);
}

bool peer_name(const mbedtls_x509_crt *certificate, char *out, size_t size)
{
    const mbedtls_x509_buf *found = NULL;

    for (const mbedtls_x509_name *part = &certificate->subject; part != NULL; part = part->next) {
        if (!slice_is(slice_of_der(&part->oid), MBEDTLS_OID_AT_CN))
            continue;
        if (found != NULL) /* whoever signed it may have checked only the other one */
            return false;
        found = &part->val;
    }
    for (const mbedtls_x509_sequence *name = &certificate->subject_alt_names;
         name != NULL && found == NULL; name = name->next)
        if (name->buf.tag == (MBEDTLS_ASN1_CONTEXT_SPECIFIC | MBEDTLS_X509_SAN_DNS_NAME))
            found = &name->buf;
    return found != NULL && copy_name(slice_of_der(found), out, size);
}

const char *peer_explain_flags(uint32_t flags, bool peer_is_server)
{
    static const struct {
        uint32_t flags;
        const char *text;
    } causes[] = {
        {MBEDTLS_X509_BADCERT_EXPIRED, "its certificate has expired"},
        {MBEDTLS_X509_BADCERT_FUTURE, "its certificate is not valid yet"},
        {MBEDTLS_X509_BADCERT_CN_MISMATCH, "its certificate is for another name"},
        {MBEDTLS_X509_BADCERT_BAD_MD | MBEDTLS_X509_BADCERT_BAD_PK | MBEDTLS_X509_BADCERT_BAD_KEY,
         "its certificate has a weak key or signature"},
        {MBEDTLS_X509_BADCERT_KEY_USAGE | MBEDTLS_X509_BADCERT_EXT_KEY_USAGE |
             MBEDTLS_X509_BADCERT_NS_CERT_TYPE,
         "its certificate was issued for another use"},
    };

    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (flags & causes[i].flags)
            return causes[i].text;
    if (!(flags & MBEDTLS_X509_BADCERT_NOT_TRUSTED))
        return "its certificate cannot be verified";
    return peer_is_server ? "its certificate is not signed by a trusted authority; if that is a "
                            "private one, name its file with \"ca\" under [tls]"
                          : "its certificate is not signed by an authority in [proxy] client_ca";
}

void peer_explain_error(int error, bool in_handshake, bool peer_is_server, char *out, size_t size)
{
    /* In TLS 1.3, OpenSSL rejects a certificate with a plain alert where a sealed one is due. */
    const bool broke_off = error == MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE ||
                           (error == MBEDTLS_ERR_SSL_INVALID_MAC && !peer_is_server) ||
                           error == MBEDTLS_ERR_SSL_CONN_EOF ||
                           error == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY;
    char text[128];

    mbedtls_strerror(error, text, sizeof(text));
    if (!in_handshake)
        (void)snprintf(out, size, "the TLS session failed (%s)", text);
    else if (error == MBEDTLS_ERR_SSL_INVALID_RECORD)
        (void)snprintf(out, size, "it does not speak TLS");
    else if (-(-error & HIGH_LEVEL_ERROR_BITS) == MBEDTLS_ERR_X509_INVALID_EXTENSIONS)
        (void)snprintf(out, size,
                       "a certificate that it sent has an extension that mbedTLS cannot take, "
                       "such as critical name constraints");
    else if (error == MBEDTLS_ERR_SSL_FEATURE_UNAVAILABLE ||
             error == MBEDTLS_ERR_SSL_BAD_INPUT_DATA)
        (void)snprintf(out, size,
                       "the TLS handshake failed (%s); its certificates or its hello may be over "
                       "16 KiB, which mbedTLS cannot take",
                       text);
    else if (!broke_off)
        (void)snprintf(out, size, "the TLS handshake failed (%s); %s", text, library_mismatch());
    else if (peer_is_server)
        (void)snprintf(out, size,
                       "it broke off the TLS handshake: it may want a client certificate or "
                       "another protocol (%s)",
                       library_mismatch());
    else
        (void)snprintf(out, size,
                       "the client broke off the TLS handshake: it may not trust postern's "
                       "certificate");
}
