#include "proxy/net/search.h"

/* mDNSResponder adds a domain only to a name with no dot, unless it is set to do so always. */
void search_avoid_for(const char *name)
{
    (void)name;
}
