#include "policy/base/storage.h"
#include "policy/net/roots.h"

bool roots_add_system(struct buffer *pem, size_t most, struct fault *fault)
{
    const char *bundle = roots_system_bundle();

    return bundle == NULL || storage_read(bundle, most, pem, fault);
}
