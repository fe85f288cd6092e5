/* The roots in Windows' certificate store. It has no file of them. */
#include <mbedtls/base64.h>
#include <wincrypt.h>

#include "policy/base/windows/wide.h"
#include "policy/net/roots.h"

enum {
    LINE_BYTES = 48, /* 64 characters */
    USAGES_BYTES = 8192,
};

const char *roots_system_bundle(void)
{
    return NULL;
}

/* The store also has roots that are trusted only to sign programs, mail or times. */
static bool is_for_servers(const CERT_CONTEXT *root)
{
    union {
        CERT_ENHKEY_USAGE list;
        char room[USAGES_BYTES];
    } usages;
    DWORD size = sizeof(usages);

    SetLastError(0);
    if (!CertGetEnhancedKeyUsage(root, 0, &usages.list, &size))
        return false;
    if (usages.list.cUsageIdentifier == 0)
        return GetLastError() == (DWORD)CRYPT_E_NOT_FOUND;
    for (DWORD i = 0; i < usages.list.cUsageIdentifier; i++)
        if (strcmp(usages.list.rgpszUsageIdentifier[i], szOID_PKIX_KP_SERVER_AUTH) == 0)
            return true;
    return false;
}

static bool is_in(HCERTSTORE store, const CERT_CONTEXT *root)
{
    const CERT_CONTEXT *found =
        CertFindCertificateInStore(store, X509_ASN_ENCODING, 0, CERT_FIND_EXISTING, root, NULL);

    (void)CertFreeCertificateContext(found);
    return found != NULL;
}

static void add_pem(const CERT_CONTEXT *root, struct buffer *pem)
{
    unsigned char line[2 * LINE_BYTES];
    size_t length = 0;

    buffer_add_text(pem, "-----BEGIN CERTIFICATE-----\n");
    for (size_t done = 0; done < root->cbCertEncoded; done += LINE_BYTES) {
        const size_t left = root->cbCertEncoded - done;
        pem->failed |=
            mbedtls_base64_encode(line, sizeof(line), &length, root->pbCertEncoded + done,
                                  left < LINE_BYTES ? left : LINE_BYTES) != 0;
        buffer_printf(pem, "%.*s\n", (int)length, (const char *)line);
    }
    buffer_add_text(pem, "-----END CERTIFICATE-----\n");
}

/* The user's view of a store holds the machine's too, and what a domain's policy adds. */
static HCERTSTORE open_store(const wchar_t *name)
{
    return CertOpenStore(CERT_STORE_PROV_SYSTEM_W, 0, 0,
                         CERT_SYSTEM_STORE_CURRENT_USER | CERT_STORE_READONLY_FLAG, name);
}

bool roots_add_system(struct buffer *pem, size_t most, struct fault *fault)
{
    const size_t start = pem->length;
    HCERTSTORE roots = open_store(L"Root");

    if (roots == NULL) {
        (void)wide_fail();
        return fault_errno(fault, "cannot open Windows' store of trusted roots");
    }

    /* It does not exist until something is put in it. */
    HCERTSTORE distrusted = open_store(L"Disallowed");
    for (const CERT_CONTEXT *each = NULL;
         (each = CertEnumCertificatesInStore(roots, each)) != NULL;)
        if (is_for_servers(each) && (distrusted == NULL || !is_in(distrusted, each)))
            add_pem(each, pem);
    if (distrusted != NULL)
        (void)CertCloseStore(distrusted, 0);
    (void)CertCloseStore(roots, 0);
    return pem->length - start <= most ||
           fault_set(fault, "Windows' trusted roots take more than %zu bytes", most);
}
