#include "proxy/tls/material.h"

#include "policy/base/pack.h"
#include "policy/base/storage.h"
#include "policy/net/roots.h"
#include "proxy/tls/context.h"
#include "proxy/tls/issue.h"
#include "proxy/tls/store.h"

#define AUTHORITY_FILE "authority.key"

static bool write_all(const mbedtls_x509_crt *first, struct buffer *out, struct fault *fault)
{
    for (const mbedtls_x509_crt *each = first; each != NULL && each->raw.len > 0; each = each->next)
        if (!issue_write_certificate(each, out, fault))
            return false;
    return true;
}

/* Appends a file of roots, once it is known to hold one. */
static bool read_roots(const char *key, const char *path, struct buffer *out, struct fault *fault)
{
    AUTO_BUFFER struct buffer pem = {0};
    struct fault cause;

    if (!storage_read(path, STORE_FILE_MAX, &pem, &cause))
        return fault_set(fault, "%s: %s", key, cause.text);
    AUTO_CHAIN struct chain *roots = chain_of_roots(buffer_slice(&pem), &cause);
    if (roots == NULL)
        return fault_set(fault, "%s: %s: %s", key, path, cause.text);
    /* Certificate by certificate, so that a key kept in the same file reaches no bundle. */
    return write_all(&roots->certificates, out, fault) &&
           write_all(&roots->constrained, out, fault);
}

bool material_system_roots(struct buffer *out, struct fault *fault)
{
    if (!roots_add_system(out, STORE_FILE_MAX, fault))
        return false;
    buffer_add_byte(out, '\n');
    return !out->failed || fault_memory(fault);
}

bool material_roots(const struct policy *policy, struct buffer *out, struct fault *fault)
{
    if (!material_system_roots(out, fault))
        return false;
    for (size_t i = 0; i < policy->tls.ca.count; i++)
        if (!read_roots("[tls] ca", policy->tls.ca.at[i].text, out, fault))
            return false;
    return true;
}

static struct chain *make_authority(const struct policy *policy, struct buffer *pem,
                                    struct fault *fault)
{
    struct chain *authority = issue_authority(fault);

    if (authority != NULL && !(issue_write_certificate(&authority->certificates, pem, fault) &&
                               issue_write_key(authority, pem, fault) &&
                               store_write(policy, AUTHORITY_FILE, buffer_slice(pem), fault)))
        chain_release(&authority);
    return authority;
}

static struct chain *check_authority(const struct policy *policy, struct slice pem,
                                     struct fault *fault)
{
    struct fault cause;
    struct chain *authority = chain_with_key(pem, pem, &cause);

    if (authority != NULL && mbedtls_x509_time_is_past(&authority->certificates.valid_to)) {
        fault_format(&cause, 0, "the authority has expired");
        chain_release(&authority);
    } else if (authority != NULL && !mbedtls_pk_can_do(&authority->key, MBEDTLS_PK_ECDSA)) {
        fault_format(&cause, 0, "it is not an ECDSA key, and postern signs with no other");
        chain_release(&authority);
    }
    if (authority == NULL)
        fault_format(fault, 0,
                     "%s/" STORE_FOLDER "/" AUTHORITY_FILE ": %s. Remove the file to get a new "
                     "authority, which clients must then be given",
                     policy->places.state_folder, cause.text);
    return authority;
}

static bool keep_authority(const struct policy *policy, struct slice roots, struct buffer *pem,
                           struct fault *fault)
{
    AUTO_CLOSE int lock = store_lock(policy, fault);
    AUTO_BUFFER struct buffer bundle = {0};

    if (lock < 0 || !store_read(policy, AUTHORITY_FILE, pem, fault))
        return false;
    AUTO_CHAIN struct chain *authority = pem->length == 0
                                             ? make_authority(policy, pem, fault)
                                             : check_authority(policy, buffer_slice(pem), fault);
    buffer_add(&bundle, roots);
    return authority != NULL && issue_write_certificate(&authority->certificates, &bundle, fault) &&
           store_write(policy, STORE_BUNDLE, buffer_slice(&bundle), fault) &&
           store_write(policy, STORE_CERTIFICATE, slice_skip(buffer_slice(&bundle), roots.length),
                       fault);
}

bool material_publish_authority(const struct policy *policy, struct fault *fault)
{
    AUTO_WIPE struct buffer pem = {0};
    AUTO_BUFFER struct buffer roots = {0};

    return material_roots(policy, &roots, fault) &&
           keep_authority(policy, buffer_slice(&roots), &pem, fault);
}

static bool read_listener(const struct policy *policy, struct buffer *parts, struct fault *fault)
{
    const char *certificate = policy->proxy.certificate;
    const char *key = policy->proxy.key;
    const char *client_roots = policy->proxy.client_ca;
    struct fault cause;

    if (certificate == NULL && key == NULL && client_roots == NULL)
        return true;
    if (certificate == NULL || key == NULL)
        return fault_set(fault, "a TLS listener needs both certificate and key under [proxy]");
    if (!storage_read(certificate, STORE_FILE_MAX, &parts[MATERIAL_CERTIFICATE], &cause))
        return fault_set(fault, "[proxy] certificate: %s", cause.text);
    if (!storage_read(key, STORE_FILE_MAX, &parts[MATERIAL_KEY], &cause))
        return fault_set(fault, "[proxy] key: %s", cause.text);

    AUTO_CHAIN struct chain *chain = chain_with_key(buffer_slice(&parts[MATERIAL_CERTIFICATE]),
                                                    buffer_slice(&parts[MATERIAL_KEY]), &cause);
    if (chain == NULL)
        return fault_set(fault, "[proxy] certificate %s and key %s: %s", certificate, key,
                         cause.text);
    return client_roots == NULL ||
           read_roots("[proxy] client_ca", client_roots, &parts[MATERIAL_CLIENT_ROOTS], fault);
}

static bool read_parts(const struct policy *policy, bool standalone, struct buffer *parts,
                       struct fault *fault)
{
    const bool inspects = rules_inspect_any(policy->network.rules);
    const bool verifies = inspects || policy->network.upstream.tls || policy->telemetry.otlp.tls ||
                          policy->tls.ca.count > 0;

    if (verifies && !material_roots(policy, &parts[MATERIAL_ROOTS], fault))
        return false;
    if (!standalone)
        return true;
    if (inspects && !keep_authority(policy, buffer_slice(&parts[MATERIAL_ROOTS]),
                                    &parts[MATERIAL_AUTHORITY], fault))
        return false;
    return read_listener(policy, parts, fault);
}

bool tls_material_gather(const struct policy *policy, bool standalone, struct buffer *out,
                         struct fault *fault)
{
    struct buffer parts[MATERIAL_KINDS] = {0};
    const bool is_read = read_parts(policy, standalone, parts, fault);

    for (size_t i = 0; i < MATERIAL_KINDS; i++) {
        pack_add(out, buffer_slice(&parts[i]));
        buffer_wipe(&parts[i]);
    }
    return is_read && (!out->failed || fault_memory(fault));
}
