/* A store that is written from any other can be read again, with as many certificates. */
#include <stdlib.h>

#include "policy/net/keystore.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice bytes = {(const char *)data, size};
    AUTO_KEYSTORE struct keystore store = {0};
    AUTO_KEYSTORE struct keystore again = {0};
    AUTO_BUFFER struct buffer file = {0};

    (void)keystore_add_store(&store, bytes);
    keystore_add_pem(&store, bytes);
    keystore_write(&store, &file);
    if (!keystore_add_store(&again, buffer_slice(&file)) || again.count != store.count)
        abort();
    return 0;
}
