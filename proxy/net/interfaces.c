#include "proxy/net/interfaces.h"

#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/clock.h"
#include "policy/net/address.h"

static void replace(struct interfaces *interfaces, const struct ifaddrs *first)
{
    size_t most = 1;

    for (const struct ifaddrs *each = first; each != NULL; each = each->ifa_next)
        most++;

    struct address *addresses = calloc(most, sizeof(*addresses));
    if (addresses == NULL)
        return;
    free(interfaces->addresses);
    *interfaces =
        (struct interfaces){.addresses = addresses, .is_known = true, .read_ms = clock_now_ms()};
    for (const struct ifaddrs *each = first; each != NULL; each = each->ifa_next)
        if (each->ifa_addr != NULL &&
            address_from_socket(each->ifa_addr, &addresses[interfaces->count], NULL))
            interfaces->count++;
}

bool interfaces_refresh(struct interfaces *interfaces)
{
    struct ifaddrs *first = NULL;

    if (interfaces->is_known && clock_now_ms() - interfaces->read_ms < INTERFACES_FRESH_MS)
        return true;
    if (getifaddrs(&first) == 0) {
        replace(interfaces, first);
        freeifaddrs(first);
    }
    return interfaces->is_known;
}

bool interfaces_have(const struct interfaces *interfaces, const struct address *address)
{
    struct address inner = *address;

    if (!address_unwrap(address, &inner))
        inner = *address;
    for (size_t i = 0; i < interfaces->count; i++)
        if (memcmp(&interfaces->addresses[i], address, sizeof(*address)) == 0 ||
            memcmp(&interfaces->addresses[i], &inner, sizeof(inner)) == 0)
            return true;
    return !interfaces->is_known;
}
