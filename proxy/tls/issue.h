/* Makes postern's certificate authority, and the certificates with which it poses as a host. */
#pragma once

#include "policy/net/target.h"
#include "proxy/tls/chain.h"

enum {
    ISSUE_DAY_SECONDS = 24 * 60 * 60,
    ISSUE_LEAF_DAYS = 30,
};

/* Each has a new P-256 key. */
struct chain *issue_authority(struct fault *fault);
struct chain *issue_leaf(struct chain *authority, const struct target *host, struct fault *fault);

/* Both append PEM. */
bool issue_write_certificate(const mbedtls_x509_crt *certificate, struct buffer *out,
                             struct fault *fault);
bool issue_write_key(struct chain *chain, struct buffer *out, struct fault *fault);
