/* Parsed certificates, with or without a private key, shared by the sessions that use them. */
#pragma once

#include <mbedtls/x509_crt.h>

#include "policy/base/buffer.h"
#include "policy/base/fault.h"

struct chain {
    _Atomic size_t holders;
    mbedtls_x509_crt certificates;
    mbedtls_pk_context key;
    mbedtls_x509_crt constrained; /* roots that are left out for that: see CHAIN_CONSTRAINED */
};

#define CHAIN_CONSTRAINED "has critical name constraints, which mbedTLS cannot enforce"

#define AUTO_CHAIN __attribute__((cleanup(chain_release)))

/* Empty, with one holder. */
struct chain *chain_new(struct fault *fault);

/* Roots to verify against. Those that the library cannot read are left out; one must remain. */
struct chain *chain_of_roots(struct slice pem, struct fault *fault);

/* Whether the certificate's issuer is a root that was left out for its name constraints. */
bool chain_has_constrained_issuer(const struct chain *roots, const mbedtls_x509_crt *certificate);

/* Certificates to present, the first of which belongs to `key`. */
struct chain *chain_with_key(struct slice certificates, struct slice key, struct fault *fault);

/* Whether they hold the same certificates, in the same order. */
bool chain_equal(const struct chain *one, const struct chain *other);

/* Both accept NULL. */
struct chain *chain_hold(struct chain *chain);
void chain_release(struct chain **chain);
