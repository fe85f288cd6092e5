#include "policy/net/roots.h"

#include <mbedtls/base64.h>

void roots_set_variables(struct list *variables, const char *bundle)
{
    static const char *const names[] = {
        "SSL_CERT_FILE",      "CURL_CA_BUNDLE",    "GIT_SSL_CAINFO",
        "REQUESTS_CA_BUNDLE", "PIP_CERT",          "NODE_EXTRA_CA_CERTS",
        "npm_config_cafile",  "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
        "DENO_CERT",          "NIX_SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        list_set_variable(variables, names[i], bundle);
}

/* Moves `rest` past the marker, and gives what came before it. */
static bool cut_at(struct slice *rest, const char *marker, struct slice *before)
{
    const char *at =
        rest->length > 0 ? memmem(rest->at, rest->length, marker, strlen(marker)) : NULL;

    if (at == NULL)
        return false;
    *before = (struct slice){rest->at, (size_t)(at - rest->at)};
    *rest = slice_skip(*rest, before->length + strlen(marker));
    return true;
}

bool roots_next_certificate(struct slice *pem, struct buffer *der)
{
    struct slice text;
    size_t length = 0;

    while (cut_at(pem, "-----BEGIN CERTIFICATE-----", &text) &&
           cut_at(pem, "-----END CERTIFICATE-----", &text)) {
        buffer_truncate(der, 0);
        if (!buffer_reserve(der, text.length))
            return false;
        if (mbedtls_base64_decode((unsigned char *)der->at, text.length, &length,
                                  (const unsigned char *)text.at, text.length) == 0 &&
            length > 0) {
            der->length = length;
            der->at[length] = '\0';
            return true;
        }
    }
    return false;
}
