#include <unistd.h>

#include "policy/net/roots.h"

/*
 * The keychain is not a file of certificates. Homebrew's bundle is made from it, and so has the
 * roots that an administrator added. The last is Apple's own, which has only the public ones.
 */
const char *roots_system_bundle(void)
{
    static const char *const paths[] = {
        "/opt/homebrew/etc/ca-certificates/cert.pem",
        "/usr/local/etc/ca-certificates/cert.pem",
        "/private/etc/ssl/cert.pem",
    };

    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (access(paths[i], R_OK) == 0)
            return paths[i];
    return NULL;
}
