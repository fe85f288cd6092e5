#include "proxy/net/search.h"

/* Windows adds none to such a name, unless an administrator sets AppendToMultiLabelName. */
void search_avoid_for(const char *name)
{
    (void)name;
}
