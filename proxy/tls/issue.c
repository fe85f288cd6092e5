/*
 * The DER is written here rather than by mbedTLS: 2.28 has no call for a subjectAltName, and puts
 * a NULL in ECDSA signature identifiers that rustls rejects.
 */
#include "proxy/tls/issue.h"

#include <inttypes.h>
#include <mbedtls/oid.h>
#include <mbedtls/pem.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "policy/net/wire.h"
#include "proxy/tls/library.h"

#define BYTES(literal) ((struct slice){literal, sizeof(literal) - 1})

enum {
    AUTHORITY_DAYS = 3650,
    COMMON_NAME_MAX = 64,
    KEY_ID_SIZE = 20,
    SERIAL_SIZE = 16,
    PEM_FRAME_SIZE = 128, /* the lines before and after the digits */
    KEY_SIZE_MAX = 1024,  /* an ECDSA key, in DER or PEM */
};

enum tag {
    TAG_BOOLEAN = 0x01,
    TAG_INTEGER = 0x02,
    TAG_BITS = 0x03,
    TAG_OCTETS = 0x04,
    TAG_OID = 0x06,
    TAG_UTF8 = 0x0c,
    TAG_UTC_TIME = 0x17,
    TAG_GENERALIZED_TIME = 0x18,
    TAG_SEQUENCE = 0x30,
    TAG_SET = 0x31,
    TAG_KEY_ID = 0x80,
    TAG_DNS_NAME = 0x82,
    TAG_IP_ADDRESS = 0x87,
    TAG_VERSION = 0xa0,
    TAG_EXTENSIONS = 0xa3,
};

struct template
{
    struct chain *subject, *issuer; /* the same, for the authority */
    const char *name;
    const struct target *host; /* NULL for the authority */
    int days;
};

/* Makes everything from `start` on the content of one element. Any failure sticks to `der`. */
static void wrap(struct buffer *der, size_t start, enum tag tag)
{
    const size_t length = der->length - start;
    uint8_t head[4] = {(uint8_t)tag};
    size_t size = 1;

    if (length > UINT8_MAX) {
        head[size++] = 0x82;
        head[size++] = (uint8_t)(length >> 8);
    } else if (length > INT8_MAX) {
        head[size++] = 0x81;
    }
    head[size++] = (uint8_t)length;
    buffer_add(der, (struct slice){(const char *)head, size});
    der->failed |= length > UINT16_MAX;
    if (der->failed)
        return;
    memmove(der->at + start + size, der->at + start, length);
    memcpy(der->at + start, head, size);
}

static void add(struct buffer *der, enum tag tag, struct slice content)
{
    const size_t start = der->length;

    buffer_add(der, content);
    wrap(der, start, tag);
}

static void add_algorithm(struct buffer *der)
{
    const size_t start = der->length;

    add(der, TAG_OID, BYTES(MBEDTLS_OID_ECDSA_SHA256));
    wrap(der, start, TAG_SEQUENCE);
}

static void add_serial(struct buffer *der)
{
    unsigned char serial[SERIAL_SIZE] = {0};

    der->failed |= library_random(NULL, serial, sizeof(serial)) != 0;
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, with no leading zero */
    add(der, TAG_INTEGER, (struct slice){(const char *)serial, sizeof(serial)});
}

static void add_name(struct buffer *der, const char *common_name)
{
    const size_t start = der->length;

    add(der, TAG_OID, BYTES(MBEDTLS_OID_AT_CN));
    add(der, TAG_UTF8, slice_of(common_name));
    wrap(der, start, TAG_SEQUENCE);
    wrap(der, start, TAG_SET);
    wrap(der, start, TAG_SEQUENCE);
}

static void add_time(struct buffer *der, int days_from_now)
{
    const time_t when = time(NULL) + (time_t)days_from_now * ISSUE_DAY_SECONDS;
    char text[sizeof("YYYYMMDDhhmmssZ")];
    struct tm parts;

    if (gmtime_r(&when, &parts) == NULL ||
        strftime(text, sizeof(text), "%Y%m%d%H%M%SZ", &parts) == 0)
        der->failed = true;
    else if (parts.tm_year + 1900 < 2050) /* RFC 5280, 4.1.2.5 */
        add(der, TAG_UTC_TIME, slice_of(text + 2));
    else
        add(der, TAG_GENERALIZED_TIME, slice_of(text));
}

static void add_public_key(struct buffer *der, struct chain *owner)
{
    unsigned char room[KEY_SIZE_MAX];
    const int length = mbedtls_pk_write_pubkey_der(&owner->key, room, sizeof(room));

    if (length > 0) /* mbedTLS writes from the end */
        buffer_add(der, (struct slice){(const char *)room + sizeof(room) - length, (size_t)length});
    else
        der->failed = true;
}

static void add_key_id(struct buffer *der, enum tag tag, struct chain *owner)
{
    AUTO_BUFFER struct buffer key = {0};
    unsigned char digest[DIGEST_SIZE] = {0};

    add_public_key(&key, owner);
    der->failed |= key.failed || !library_digest(buffer_slice(&key), digest);
    add(der, tag, (struct slice){(const char *)digest, KEY_ID_SIZE});
}

/* Empties `value` for the next one. */
static void add_extension(struct buffer *der, struct slice oid, bool critical, struct buffer *value)
{
    const size_t start = der->length;

    add(der, TAG_OID, oid);
    if (critical)
        add(der, TAG_BOOLEAN, BYTES("\xff"));
    add(der, TAG_OCTETS, buffer_slice(value));
    wrap(der, start, TAG_SEQUENCE);
    der->failed |= value->failed;
    buffer_truncate(value, 0);
}

static void add_authority_extensions(struct buffer *der)
{
    AUTO_BUFFER struct buffer value = {0};

    add(&value, TAG_BOOLEAN, BYTES("\xff")); /* is an authority */
    add(&value, TAG_INTEGER, BYTES("\x00")); /* with none below it */
    wrap(&value, 0, TAG_SEQUENCE);
    add_extension(der, BYTES(MBEDTLS_OID_BASIC_CONSTRAINTS), true, &value);

    add(&value, TAG_BITS, BYTES("\x01\x06")); /* keyCertSign, cRLSign */
    add_extension(der, BYTES(MBEDTLS_OID_KEY_USAGE), true, &value);
}

static void add_leaf_extensions(struct buffer *der, const struct target *host)
{
    AUTO_BUFFER struct buffer value = {0};

    wrap(&value, 0, TAG_SEQUENCE);
    add_extension(der, BYTES(MBEDTLS_OID_BASIC_CONSTRAINTS), true, &value);

    add(&value, TAG_BITS, BYTES("\x07\x80")); /* digitalSignature */
    add_extension(der, BYTES(MBEDTLS_OID_KEY_USAGE), true, &value);

    add(&value, TAG_OID, BYTES(MBEDTLS_OID_SERVER_AUTH));
    wrap(&value, 0, TAG_SEQUENCE);
    add_extension(der, BYTES(MBEDTLS_OID_EXTENDED_KEY_USAGE), false, &value);

    if (host->is_address)
        add(&value, TAG_IP_ADDRESS, wire_address(&host->address));
    else
        add(&value, TAG_DNS_NAME, slice_of(host->host));
    wrap(&value, 0, TAG_SEQUENCE);
    add_extension(der, BYTES(MBEDTLS_OID_SUBJECT_ALT_NAME), false, &value);
}

static void add_extensions(struct buffer *der, const struct template *template)
{
    AUTO_BUFFER struct buffer value = {0};
    const size_t start = der->length;

    if (template->host != NULL)
        add_leaf_extensions(der, template->host);
    else
        add_authority_extensions(der);

    /* Python's strict verification asks for both identifiers. */
    add_key_id(&value, TAG_OCTETS, template->subject);
    add_extension(der, BYTES(MBEDTLS_OID_SUBJECT_KEY_IDENTIFIER), false, &value);
    add_key_id(&value, TAG_KEY_ID, template->issuer);
    wrap(&value, 0, TAG_SEQUENCE);
    add_extension(der, BYTES(MBEDTLS_OID_AUTHORITY_KEY_IDENTIFIER), false, &value);

    wrap(der, start, TAG_SEQUENCE);
    wrap(der, start, TAG_EXTENSIONS);
}

static void write_signed_part(struct buffer *der, const struct template *template)
{
    const mbedtls_x509_buf *issuer = &template->issuer->certificates.subject_raw;

    add(der, TAG_INTEGER, BYTES("\x02"));
    wrap(der, 0, TAG_VERSION);
    add_serial(der);
    add_algorithm(der);
    if (template->issuer == template->subject)
        add_name(der, template->name);
    else
        buffer_add(der, (struct slice){(const char *)issuer->p, issuer->len});

    const size_t validity = der->length;
    add_time(der, -1); /* for clients whose clocks are slow */
    add_time(der, template->days);
    wrap(der, validity, TAG_SEQUENCE);

    add_name(der, template->name);
    add_public_key(der, template->subject);
    add_extensions(der, template);
    wrap(der, 0, TAG_SEQUENCE);
}

static bool make_certificate(const struct template *template)
{
    AUTO_BUFFER struct buffer der = {0};
    AUTO_BUFFER struct buffer signature = {0};
    mbedtls_pk_context *key = &template->subject->key;

    if (mbedtls_pk_setup(key, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY)) != 0 ||
        mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(*key), library_random, NULL) !=
            0)
        return false;
    write_signed_part(&der, template);
    buffer_add_byte(&signature, 0); /* no unused bits */
    if (der.failed || !library_sign(&template->issuer->key, buffer_slice(&der), &signature))
        return false;
    add_algorithm(&der);
    add(&der, TAG_BITS, buffer_slice(&signature));
    wrap(&der, 0, TAG_SEQUENCE);
    return !der.failed &&
           mbedtls_x509_crt_parse_der(&template->subject->certificates,
                                      (const unsigned char *)der.at, der.length) == 0;
}

struct chain *issue_authority(struct fault *fault)
{
    struct chain *authority = chain_new(fault);
    char name[COMMON_NAME_MAX];
    uint32_t mark = 0;

    if (authority == NULL)
        return NULL;
    /* Clients look roots up by name, and may trust two of ours at once. */
    const bool is_marked = library_random(NULL, (unsigned char *)&mark, sizeof(mark)) == 0;
    (void)snprintf(name, sizeof(name), "postern authority %08" PRIx32, mark);
    if (!is_marked ||
        !make_certificate(&(struct template){authority, authority, name, NULL, AUTHORITY_DAYS})) {
        fault_format(fault, 0, "cannot make a certificate authority");
        chain_release(&authority);
    }
    return authority;
}

struct chain *issue_leaf(struct chain *authority, const struct target *host, struct fault *fault)
{
    struct chain *leaf = chain_new(fault);
    const char *name = strlen(host->host) <= COMMON_NAME_MAX ? host->host : "inspected host";

    if (leaf != NULL &&
        !make_certificate(&(struct template){leaf, authority, name, host, ISSUE_LEAF_DAYS})) {
        fault_format(fault, 0, "cannot make a certificate for %s", host->host);
        chain_release(&leaf);
    }
    return leaf;
}

bool issue_write_certificate(const mbedtls_x509_crt *certificate, struct buffer *out,
                             struct fault *fault)
{
    const mbedtls_x509_buf *der = &certificate->raw;
    const size_t room = 2 * der->len + PEM_FRAME_SIZE;
    size_t length = 0;

    if (!buffer_reserve(out, room))
        return fault_memory(fault);
    if (mbedtls_pem_write_buffer("-----BEGIN CERTIFICATE-----\n", "-----END CERTIFICATE-----\n",
                                 der->p, der->len, (unsigned char *)out->at + out->length, room,
                                 &length) != 0)
        return fault_memory(fault);
    out->length += strlen(out->at + out->length);
    return true;
}

bool issue_write_key(struct chain *chain, struct buffer *out, struct fault *fault)
{
    unsigned char pem[KEY_SIZE_MAX];

    if (mbedtls_pk_write_key_pem(&chain->key, pem, sizeof(pem)) != 0)
        return fault_set(fault, "cannot write the authority's key");
    buffer_add_text(out, (const char *)pem);
    explicit_bzero(pem, sizeof(pem));
    return !out->failed || fault_memory(fault);
}
