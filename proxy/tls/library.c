#include "proxy/tls/library.h"

#include <mbedtls/aes.h>
#include <mbedtls/entropy.h>
#include <mbedtls/version.h>
#include <unistd.h>

#include "proxy/threads/thread.h"

#ifdef MBEDTLS_THREADING_C

bool library_is_thread_safe(void)
{
    return true;
}

void library_lock(void)
{
}

void library_unlock(void)
{
}

#else

/* These two builds use the shared keys after the handshake too. */
#if defined(MBEDTLS_USE_PSA_CRYPTO) || MBEDTLS_VERSION_NUMBER == 0x03060000
#error "postern uses threads, so this mbedTLS must be built with MBEDTLS_THREADING_C"
#endif

/* A global, as the state that it guards is the library's own. */
static pthread_mutex_t handshake_lock = PTHREAD_MUTEX_INITIALIZER;

bool library_is_thread_safe(void)
{
    return false;
}

void library_lock(void)
{
    (void)thread_lock(&handshake_lock);
}

void library_unlock(void)
{
    thread_unlock(&(pthread_mutex_t *){&handshake_lock});
}

#endif

/* mbedTLS fills these tables at first use, with no lock. */
static bool fill_tables(void)
{
    static const unsigned char key[16];
    mbedtls_aes_context aes;

    mbedtls_aes_init(&aes);

    const int result = mbedtls_aes_setkey_enc(&aes, key, 8 * sizeof(key));
    mbedtls_aes_free(&aes);
    return result == 0 && mbedtls_ssl_list_ciphersuites() != NULL;
}

int library_random(void *unused, unsigned char *out, size_t size)
{
    const size_t most = 256; /* that getentropy gives at once */

    (void)unused;
    for (size_t done = 0; done < size; done += most)
        if (getentropy(out + done, size - done < most ? size - done : most) != 0)
            return MBEDTLS_ERR_ENTROPY_SOURCE_FAILED;
    return 0;
}

bool library_digest(struct slice bytes, unsigned char out[DIGEST_SIZE])
{
    return mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), (const unsigned char *)bytes.at,
                      bytes.length, out) == 0;
}

#if MBEDTLS_VERSION_MAJOR >= 3

#include <psa/crypto.h>
#include <unistd.h>

bool library_start(void)
{
    return psa_crypto_init() == PSA_SUCCESS && fill_tables();
}

int library_parse_key(mbedtls_pk_context *key, const struct buffer *pem)
{
    return mbedtls_pk_parse_key(key, (const unsigned char *)buffer_text(pem), pem->length + 1, NULL,
                                0, library_random, NULL);
}

int library_check_pair(const mbedtls_pk_context *public_key, const mbedtls_pk_context *key)
{
    return mbedtls_pk_check_pair(public_key, key, library_random, NULL);
}

static int sign_digest(mbedtls_pk_context *key, const unsigned char *digest, unsigned char *out,
                       size_t *length)
{
    return mbedtls_pk_sign(key, MBEDTLS_MD_SHA256, digest, DIGEST_SIZE, out,
                           MBEDTLS_PK_SIGNATURE_MAX_SIZE, length, library_random, NULL);
}

void library_choose_protocols(mbedtls_ssl_config *config)
{
    static const uint16_t groups[] = {
        MBEDTLS_SSL_IANA_TLS_GROUP_SECP256R1, MBEDTLS_SSL_IANA_TLS_GROUP_X25519,
        MBEDTLS_SSL_IANA_TLS_GROUP_SECP384R1, MBEDTLS_SSL_IANA_TLS_GROUP_SECP521R1,
        MBEDTLS_SSL_IANA_TLS_GROUP_NONE,
    };

    mbedtls_ssl_conf_min_tls_version(config, MBEDTLS_SSL_VERSION_TLS1_2);
    mbedtls_ssl_conf_groups(config, groups);
}

bool library_asks_again(int result)
{
    return result == MBEDTLS_ERR_SSL_WANT_READ ||
           result == MBEDTLS_ERR_SSL_RECEIVED_NEW_SESSION_TICKET;
}

const char *library_mismatch(void)
{
    return "postern speaks TLS 1.2 and 1.3, and HTTP/1.1";
}

#else

bool library_start(void)
{
    return fill_tables();
}

int library_parse_key(mbedtls_pk_context *key, const struct buffer *pem)
{
    return mbedtls_pk_parse_key(key, (const unsigned char *)buffer_text(pem), pem->length + 1, NULL,
                                0);
}

int library_check_pair(const mbedtls_pk_context *public_key, const mbedtls_pk_context *key)
{
    return mbedtls_pk_check_pair(public_key, key);
}

static int sign_digest(mbedtls_pk_context *key, const unsigned char *digest, unsigned char *out,
                       size_t *length)
{
    return mbedtls_pk_sign(key, MBEDTLS_MD_SHA256, digest, DIGEST_SIZE, out, length, library_random,
                           NULL);
}

void library_choose_protocols(mbedtls_ssl_config *config)
{
    static const mbedtls_ecp_group_id curves[] = {
        MBEDTLS_ECP_DP_SECP256R1, MBEDTLS_ECP_DP_CURVE25519, MBEDTLS_ECP_DP_SECP384R1,
        MBEDTLS_ECP_DP_SECP521R1, MBEDTLS_ECP_DP_NONE,
    };

    mbedtls_ssl_conf_min_version(config, MBEDTLS_SSL_MAJOR_VERSION_3, MBEDTLS_SSL_MINOR_VERSION_3);
    mbedtls_ssl_conf_curves(config, curves);
}

bool library_asks_again(int result)
{
    return result == MBEDTLS_ERR_SSL_WANT_READ;
}

const char *library_mismatch(void)
{
    return "this build speaks only TLS 1.2 and HTTP/1.1; TLS 1.3 needs one with mbedTLS 3.6";
}

#endif

bool library_sign(mbedtls_pk_context *key, struct slice bytes, struct buffer *out)
{
    unsigned char digest[DIGEST_SIZE];
    unsigned char signature[MBEDTLS_PK_SIGNATURE_MAX_SIZE];
    size_t length = 0;

    if (!library_digest(bytes, digest) || sign_digest(key, digest, signature, &length) != 0)
        return false;
    buffer_add(out, (struct slice){(const char *)signature, length});
    return !out->failed;
}
