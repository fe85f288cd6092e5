/* What the other end's certificate says, and why a session with it failed. */
#pragma once

#include <mbedtls/x509_crt.h>

#include "policy/net/target.h"

/* mbedTLS 2.28 matches names only. */
bool peer_has_address(const mbedtls_x509_crt *certificate, const struct address *address);

/* The common name, or with none the first DNS name. False unless printable ASCII that fits. */
bool peer_name(const mbedtls_x509_crt *certificate, char *out, size_t size);

/* A clause for the flags of a verification that failed. */
const char *peer_explain_flags(uint32_t flags, bool peer_is_server);

/* Writes a clause for any other error of mbedTLS. */
void peer_explain_error(int error, bool in_handshake, bool peer_is_server, char *out, size_t size);
