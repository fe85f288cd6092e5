#include <netinet/in.h>
#include <resolv.h>
#include <string.h>

#include "proxy/net/search.h"

void search_avoid_for(const char *name)
{
    if (res_init() == 0 && strchr(name, '.') != NULL)
        _res.options &= ~(unsigned long)(RES_DNSRCH | RES_DEFNAMES);
}
