#include "launcher/cli/unported.h"

const char *unported_find(const struct arguments *arguments)
{
    (void)arguments;
    return NULL;
}
