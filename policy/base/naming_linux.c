#include "policy/base/naming.h"

const bool naming_may_ignore_case = false;

/* NOLINTNEXTLINE(readability-non-const-parameter): on other systems it writes. */
bool naming_match_disk(char real[PATH_MAX])
{
    (void)real;
    return true;
}
