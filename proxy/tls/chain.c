#include "proxy/tls/chain.h"

#include <stdlib.h>
#include <string.h>

#include "policy/net/roots.h"
#include "proxy/tls/library.h"

struct chain *chain_new(struct fault *fault)
{
    if (!library_start()) {
        fault_format(fault, 0, "mbedTLS cannot be initialised");
        return NULL;
    }
    struct chain *chain = calloc(1, sizeof(*chain));
    if (chain == NULL) {
        fault_format(fault, 0, "out of memory");
        return NULL;
    }
    chain->holders = 1;
    mbedtls_x509_crt_init(&chain->certificates);
    mbedtls_x509_crt_init(&chain->constrained);
    mbedtls_pk_init(&chain->key);
    return chain;
}

static int pass_over_extension(void *context, const mbedtls_x509_crt *certificate,
                               const mbedtls_x509_buf *oid, int is_critical,
                               const unsigned char *start, const unsigned char *end)
{
    (void)context;
    (void)certificate;
    (void)oid;
    (void)is_critical;
    (void)start;
    (void)end;
    return 0;
}

/* They are never verified against. They are kept so that a failure can name its true cause. */
static void keep_constrained(struct chain *chain, struct slice pem)
{
    /* In DER: the identifier of nameConstraints, and then "critical". */
    static const char marker[] = "\x06\x03\x55\x1d\x1e\x01\x01\xff";
    AUTO_BUFFER struct buffer der = {0};

    while (roots_next_certificate(&pem, &der))
        if (memmem(der.at, der.length, marker, strlen(marker)) != NULL)
            (void)mbedtls_x509_crt_parse_der_with_ext_cb(&chain->constrained,
                                                         (const unsigned char *)der.at, der.length,
                                                         1, pass_over_extension, NULL);
}

static bool parse_certificates(struct chain *chain, struct slice pem, bool need_all,
                               struct fault *fault)
{
    AUTO_WIPE struct buffer text = {0};

    buffer_add(&text, pem);
    if (text.failed)
        return fault_memory(fault);
    const int unread = mbedtls_x509_crt_parse(&chain->certificates, (const unsigned char *)text.at,
                                              text.length + 1);
    if (unread != 0)
        keep_constrained(chain, pem);
    if (unread == 0 || (unread > 0 && !need_all))
        return true;
    return fault_set(fault, "%s",
                     chain->constrained.raw.len > 0
                         ? "a certificate " CHAIN_CONSTRAINED
                         : "expected RSA or ECDSA certificates in PEM form");
}

static bool parse_key(struct chain *chain, struct slice pem, struct fault *fault)
{
    AUTO_WIPE struct buffer text = {0};

    buffer_add(&text, pem);
    if (text.failed)
        return fault_memory(fault);
    if (library_parse_key(&chain->key, &text) != 0)
        return fault_set(fault, "expected an RSA or ECDSA key in PEM form, with no passphrase");
    if (library_check_pair(&chain->certificates.pk, &chain->key) != 0)
        return fault_set(fault, "the key does not belong to the first certificate");
    return true;
}

struct chain *chain_of_roots(struct slice pem, struct fault *fault)
{
    struct chain *chain = chain_new(fault);

    if (chain != NULL && !parse_certificates(chain, pem, false, fault))
        chain_release(&chain);
    return chain;
}

bool chain_has_constrained_issuer(const struct chain *roots, const mbedtls_x509_crt *certificate)
{
    const mbedtls_x509_buf *issuer = &certificate->issuer_raw;

    for (const mbedtls_x509_crt *root = &roots->constrained; root != NULL; root = root->next)
        if (root->raw.len > 0 && root->subject_raw.len == issuer->len &&
            memcmp(root->subject_raw.p, issuer->p, issuer->len) == 0)
            return true;
    return false;
}

struct chain *chain_with_key(struct slice certificates, struct slice key, struct fault *fault)
{
    struct chain *chain = chain_new(fault);

    if (chain != NULL &&
        !(parse_certificates(chain, certificates, true, fault) && parse_key(chain, key, fault)))
        chain_release(&chain);
    return chain;
}

bool chain_equal(const struct chain *one, const struct chain *other)
{
    const mbedtls_x509_crt *left = &one->certificates;
    const mbedtls_x509_crt *right = &other->certificates;

    for (; left != NULL && right != NULL; left = left->next, right = right->next)
        if (left->raw.len != right->raw.len ||
            memcmp(left->raw.p, right->raw.p, left->raw.len) != 0)
            return false;
    return left == right;
}

struct chain *chain_hold(struct chain *chain)
{
    if (chain != NULL)
        chain->holders++;
    return chain;
}

void chain_release(struct chain **chain)
{
    struct chain *held = *chain;

    *chain = NULL;
    if (held == NULL || --held->holders > 0)
        return;
    mbedtls_x509_crt_free(&held->certificates);
    mbedtls_x509_crt_free(&held->constrained);
    mbedtls_pk_free(&held->key);
    free(held);
}
