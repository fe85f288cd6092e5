#include "policy/net/keystore.h"

#include <mbedtls/asn1.h>
#include <mbedtls/md.h>

#include "policy/net/roots.h"
#include "policy/net/wire.h"

enum {
    JKS_VERSION = 2,
    JKS_KEY = 1,
    JKS_CERTIFICATE = 2,
    JKS_TIME_SIZE = 8,
    SHA1_SIZE = 20,
};

#define JKS_MAGIC "\xfe\xed\xfe\xed"
#define JKS_DIGEST_SALT "Mighty Aphrodite"

/* The DER of two object identifiers of PKCS #12: x509Certificate, and encryptedData. */
#define OID_CERTIFICATE "\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01"
#define OID_ENCRYPTED "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x06"

static void add_number(struct buffer *out, size_t width, uint64_t number)
{
    while (width-- > 0)
        buffer_add_byte(out, (char)(number >> (8 * width)));
}

static void add_vector(struct buffer *out, size_t width, struct slice bytes)
{
    add_number(out, width, bytes.length);
    buffer_add(out, bytes);
}

/* An alias is kept only from the first source, as a later entry replaces one of the same name. */
static void add_entry(struct keystore *store, struct slice alias, struct slice der)
{
    AUTO_BUFFER struct buffer made = {0};

    if (alias.length == 0 || store->sources > 1) {
        buffer_printf(&made, "postern-%u", store->count);
        alias = buffer_slice(&made);
    }
    add_number(&store->entries, 4, JKS_CERTIFICATE);
    add_vector(&store->entries, 2, alias);
    add_number(&store->entries, JKS_TIME_SIZE, 0);
    add_vector(&store->entries, 2, slice_of("X.509"));
    add_vector(&store->entries, 4, der);
    store->entries.failed |= made.failed;
    store->count++;
}

/* Of a key's chain, Java trusts the first certificate. */
static bool take_jks_entry(struct keystore *store, struct slice *rest)
{
    struct slice alias;
    struct slice skipped;
    struct slice der;
    size_t kind = 0;
    size_t certificates = 1;

    if (!wire_number(rest, 4, &kind) || (kind != JKS_KEY && kind != JKS_CERTIFICATE) ||
        !wire_vector(rest, 2, &alias) || !wire_bytes(rest, JKS_TIME_SIZE, &skipped))
        return false;
    if (kind == JKS_KEY && !(wire_vector(rest, 4, &skipped) && wire_number(rest, 4, &certificates)))
        return false;
    for (size_t i = 0; i < certificates; i++) {
        if (!wire_vector(rest, 2, &skipped) || !wire_vector(rest, 4, &der))
            return false;
        if (i == 0)
            add_entry(store, alias, der);
    }
    return true;
}

static bool add_jks(struct keystore *store, struct slice rest)
{
    size_t version = 0;
    size_t count = 0;

    if (!wire_number(&rest, 4, &version) || version != JKS_VERSION ||
        !wire_number(&rest, 4, &count))
        return false;
    while (count-- > 0)
        if (!take_jks_entry(store, &rest))
            return false;
    return true;
}

/* Narrows `der` to the content of the element at its start. */
static bool enter_element(struct slice *der, uint8_t tag)
{
    size_t found = 0;
    size_t length = 0;

    if (!wire_number(der, 1, &found) || found != tag || !wire_number(der, 1, &length))
        return false;
    if (length >= 0x80 && (length > 0x83 || !wire_number(der, length - 0x80, &length)))
        return false;

    struct slice rest = *der;
    return wire_bytes(&rest, length, der);
}

static const char *find(struct slice bytes, const char *text)
{
    return bytes.length > 0 ? memmem(bytes.at, bytes.length, text, strlen(text)) : NULL;
}

static bool add_pkcs12(struct keystore *store, struct slice rest)
{
    const uint32_t before = store->count;

    if (!enter_element(&rest, MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_SEQUENCE) ||
        find(rest, OID_ENCRYPTED) != NULL)
        return false;
    for (const char *at; (at = find(rest, OID_CERTIFICATE)) != NULL;) {
        struct slice der = slice_skip(rest, (size_t)(at - rest.at) + strlen(OID_CERTIFICATE));

        if (!enter_element(&der, MBEDTLS_ASN1_CONTEXT_SPECIFIC | MBEDTLS_ASN1_CONSTRUCTED) ||
            !enter_element(&der, MBEDTLS_ASN1_OCTET_STRING))
            return false;
        add_entry(store, slice_of(""), der);
        rest = slice_skip(rest, (size_t)(der.at - rest.at) + der.length);
    }
    return store->count > before;
}

bool keystore_add_store(struct keystore *store, struct slice bytes)
{
    store->sources++;
    return slice_starts(bytes, JKS_MAGIC) ? add_jks(store, slice_skip(bytes, strlen(JKS_MAGIC)))
                                          : add_pkcs12(store, bytes);
}

void keystore_add_pem(struct keystore *store, struct slice pem)
{
    AUTO_BUFFER struct buffer der = {0};

    store->sources++;
    while (roots_next_certificate(&pem, &der))
        add_entry(store, slice_of(""), buffer_slice(&der));
    store->entries.failed |= der.failed;
}

/* The file ends with a SHA-1 of the password in UTF-16, a fixed text, and all that came before. */
void keystore_write(const struct keystore *store, struct buffer *out)
{
    AUTO_BUFFER struct buffer hashed = {0};
    unsigned char digest[SHA1_SIZE];

    for (const char *each = KEYSTORE_PASSWORD; *each != '\0'; each++)
        add_number(&hashed, 2, (uint8_t)*each);
    buffer_add_text(&hashed, JKS_DIGEST_SALT);

    const size_t start = hashed.length;
    buffer_add_text(&hashed, JKS_MAGIC);
    add_number(&hashed, 4, JKS_VERSION);
    add_number(&hashed, 4, store->count);
    buffer_add(&hashed, buffer_slice(&store->entries));
    out->failed |= store->entries.failed || hashed.failed ||
                   mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA1),
                              (const unsigned char *)hashed.at, hashed.length, digest) != 0;
    buffer_add(out, slice_skip(buffer_slice(&hashed), start));
    buffer_add(out, (struct slice){(const char *)digest, sizeof(digest)});
}

void keystore_free(struct keystore *store)
{
    buffer_free(&store->entries);
    *store = (struct keystore){0};
}
