/* Once a hello has been judged, no later byte may change the verdict. */
#include <stdlib.h>
#include <string.h>

#include "proxy/tls/hello.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct target name, early_name;
    const enum hello whole = hello_parse((struct slice){(const char *)data, size}, 443, &name);
    const enum hello early =
        hello_parse((struct slice){(const char *)data, size / 2}, 443, &early_name);

    if (early != HELLO_INCOMPLETE && early != whole)
        abort();
    if (early == HELLO_NAMED && strcmp(name.host, early_name.host) != 0)
        abort();
    return 0;
}
