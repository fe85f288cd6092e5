/* The calls that differ between mbedTLS 2.28 and 3.6. Those returning int give mbedTLS's codes. */
#pragma once

#include <mbedtls/ssl.h>

#include "policy/base/buffer.h"

enum {
    DIGEST_SIZE = 32
};

/* Before any other use of the library. For one thread at a time. */
bool library_start(void);

/*
 * An mbedTLS that was built without MBEDTLS_THREADING_C shares keys between handshakes, with no
 * lock. There these make handshakes take turns, and elsewhere they do nothing.
 */
bool library_is_thread_safe(void);
void library_lock(void);
void library_unlock(void);

/* Straight from the kernel, so that threads share no generator. */
int library_random(void *unused, unsigned char *out, size_t size);

/* SHA-256. */
bool library_digest(struct slice bytes, unsigned char out[DIGEST_SIZE]);

int library_parse_key(mbedtls_pk_context *key, const struct buffer *pem);
int library_check_pair(const mbedtls_pk_context *public_key, const mbedtls_pk_context *key);

/* Appends the signature of the SHA-256 of `bytes`. */
bool library_sign(mbedtls_pk_context *key, struct slice bytes, struct buffer *out);

/* TLS 1.2 or later, on the curves that everyone has. */
void library_choose_protocols(mbedtls_ssl_config *config);

/* Whether a result only means that the same call is to be made again. */
bool library_asks_again(int result);

/* What to tell a user whose peer shares no protocol version or cipher with this build. */
const char *library_mismatch(void);
