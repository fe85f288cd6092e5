/* The files that TLS needs, as the supervisor reads them. */
#pragma once

#include "policy/config/policy.h"

/* In the order in which tls_material_gather packs them. */
enum material {
    MATERIAL_ROOTS,
    MATERIAL_AUTHORITY, /* its certificate and its key */
    MATERIAL_CERTIFICATE,
    MATERIAL_KEY,
    MATERIAL_CLIENT_ROOTS,
    MATERIAL_KINDS,
};

/* Append the system's roots: alone, or followed by those of [tls] ca. */
bool material_system_roots(struct buffer *out, struct fault *fault);
bool material_roots(const struct policy *policy, struct buffer *out, struct fault *fault);

/* Makes the authority of `postern proxy` if need be, and updates the files that clients read. */
bool material_publish_authority(const struct policy *policy, struct fault *fault);
