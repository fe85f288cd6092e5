#include "proxy/dns/names.h"

#include <netinet/in.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/list.h"
#include "policy/net/wire.h"
#include "proxy/proxy.h"

#define FIRST_ADDRESS (PROXY_SYNTHETIC_NETWORK + 1)

_Static_assert(NAMES_MAX < 1 << (32 - PROXY_SYNTHETIC_BITS),
               "every name needs an address in the synthetic network");

struct name {
    const char *host; /* stored just after this structure */
    uint32_t address;
};

static int compare(const void *one, const void *other)
{
    return strcmp(((const struct name *)one)->host, ((const struct name *)other)->host);
}

static const struct name *add(struct names *names, const char *host)
{
    if (names->count == NAMES_MAX)
        return NULL;
    struct name **grown =
        list_grow(names->in_order, names->count, &names->capacity, sizeof(struct name *));
    if (grown == NULL)
        return NULL;
    names->in_order = grown;

    const size_t size = strlen(host) + 1;
    struct name *name = malloc(sizeof(*name) + size);
    if (name == NULL)
        return NULL;
    name->host = memcpy(name + 1, host, size);
    name->address = FIRST_ADDRESS + (uint32_t)names->count;
    if (tsearch(name, &names->tree, compare) == NULL) {
        free(name);
        return NULL;
    }
    names->in_order[names->count++] = name;
    return name;
}

bool names_assign(struct names *names, const char *host, struct address *address)
{
    const struct name *const *found = tfind(&(struct name){.host = host}, &names->tree, compare);
    const struct name *name = found != NULL ? *found : add(names, host);
    uint16_t port = 0;

    if (name == NULL)
        return false;
    const struct sockaddr_in socket = {.sin_family = AF_INET,
                                       .sin_addr.s_addr = htonl(name->address)};
    return address_from_socket((const struct sockaddr *)&socket, address, &port);
}

/* 0 for IPv6. */
static size_t number_of(const struct address *address)
{
    struct slice bytes = wire_address(address);
    size_t number = 0;

    return address_is_ipv4(address) && wire_number(&bytes, bytes.length, &number) ? number : 0;
}

bool names_is_synthetic(const struct address *address)
{
    return (number_of(address) ^ PROXY_SYNTHETIC_NETWORK) >> (32 - PROXY_SYNTHETIC_BITS) == 0;
}

const char *names_find(const struct names *names, const struct address *address)
{
    const size_t number = number_of(address);

    if (number < FIRST_ADDRESS || number - FIRST_ADDRESS >= names->count)
        return NULL;
    return names->in_order[number - FIRST_ADDRESS]->host;
}

void names_clear(struct names *names)
{
    tdestroy(names->tree, free);
    free(names->in_order);
    *names = (struct names){0};
}
