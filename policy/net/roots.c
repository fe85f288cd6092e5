#include "policy/net/roots.h"

#include <unistd.h>

const char *roots_system_bundle(void)
{
    static const char *const paths[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Arch, Alpine, NixOS */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora, RHEL */
        "/etc/ssl/ca-bundle.pem",             /* openSUSE */
        "/etc/ssl/cert.pem",
    };

    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (access(paths[i], F_OK) == 0)
            return paths[i];
    return NULL;
}

void roots_set_variables(struct list *variables, const char *bundle)
{
    static const char *const names[] = {
        "SSL_CERT_FILE", "CURL_CA_BUNDLE",      "GIT_SSL_CAINFO",    "REQUESTS_CA_BUNDLE",
        "PIP_CERT",      "NODE_EXTRA_CA_CERTS", "npm_config_cafile", "CARGO_HTTP_CAINFO",
        "AWS_CA_BUNDLE", "DENO_CERT",
    };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        list_set_variable(variables, names[i], bundle);
}
