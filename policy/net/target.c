#include "policy/net/target.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

enum {
    LABEL_MAX = 63
};

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, [11] = 0xff};

bool address_is_ipv4(const struct address *address)
{
    return memcmp(address->bytes, ipv4_prefix, sizeof(ipv4_prefix)) == 0;
}

bool address_is_loopback(const struct address *address)
{
    if (address_is_ipv4(address))
        return address->bytes[12] == 127;
    return memcmp(address->bytes, &in6addr_loopback, sizeof(address->bytes)) == 0;
}

struct address address_from_ipv4(const void *four_bytes)
{
    struct address address;

    memcpy(address.bytes, ipv4_prefix, sizeof(ipv4_prefix));
    memcpy(address.bytes + sizeof(ipv4_prefix), four_bytes, 4);
    return address;
}

bool address_parse(struct address *address, struct slice text)
{
    char copy[INET6_ADDRSTRLEN];
    uint8_t four[4];

    if (!slice_copy(text, copy, sizeof(copy)) || strlen(copy) != text.length)
        return false;
    if (strchr(copy, ':') != NULL)
        return inet_pton(AF_INET6, copy, address->bytes) == 1;
    if (inet_pton(AF_INET, copy, four) != 1)
        return false;
    *address = address_from_ipv4(four);
    return true;
}

bool address_from_socket(const struct sockaddr *from, struct address *address, uint16_t *port)
{
    in_port_t found;

    if (from->sa_family == AF_INET) {
        const struct sockaddr_in *four = (const void *)from;
        *address = address_from_ipv4(&four->sin_addr);
        found = four->sin_port;
    } else if (from->sa_family == AF_INET6) {
        const struct sockaddr_in6 *six = (const void *)from;
        memcpy(address->bytes, &six->sin6_addr, sizeof(address->bytes));
        found = six->sin6_port;
    } else {
        return false;
    }
    if (port != NULL)
        *port = ntohs(found);
    return true;
}

bool address_of_socket(int fd, struct address *address, uint16_t *port)
{
    struct sockaddr_storage bound = {0};
    socklen_t length = sizeof(bound);

    return getsockname(fd, (struct sockaddr *)&bound, &length) == 0 &&
           address_from_socket((const struct sockaddr *)&bound, address, port);
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out)
{
    memset(out, 0, sizeof(*out));
    if (address_is_ipv4(address)) {
        struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&four.sin_addr, address->bytes + sizeof(ipv4_prefix), sizeof(four.sin_addr));
        memcpy(out, &four, sizeof(four));
        return sizeof(four);
    }
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&six.sin6_addr, address->bytes, sizeof(address->bytes));
    memcpy(out, &six, sizeof(six));
    return sizeof(six);
}

void target_from_address(struct target *target, const struct address *address, uint16_t port)
{
    const struct address copy = *address; /* it may be the target's own */

    *target = (struct target){.port = port, .is_address = true, .address = copy};
    if (address_is_ipv4(&copy))
        (void)inet_ntop(AF_INET, copy.bytes + sizeof(ipv4_prefix), target->host, HOST_MAX);
    else
        (void)inet_ntop(AF_INET6, copy.bytes, target->host, HOST_MAX);
}

/* Resolvers read a name that ends in such a label, like 0x7f.1 or 2130706433, as an address. */
static bool is_number(const char *label)
{
    if (label[0] > '9')
        return false;
    if (label[0] == '0' && label[1] == 'x')
        return label[2 + strspn(label + 2, "0123456789abcdef")] == '\0';
    return label[strspn(label, "0123456789")] == '\0';
}

bool target_copy_name(struct slice name, char out[HOST_MAX + 1])
{
    size_t label = 0;

    if (name.length > 0 && name.at[name.length - 1] == '.')
        name.length--;
    if (name.length > HOST_MAX)
        return false;
    for (size_t i = 0; i < name.length; i++) {
        char byte = name.at[i];
        if (byte >= 'A' && byte <= 'Z')
            byte = (char)(byte - 'A' + 'a');
        if (byte == '.' && i > label)
            label = i + 1;
        else if (i - label >= LABEL_MAX ||
                 !((byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte == '_' ||
                   (byte == '-' && i > 0))) /* a hook or a hint would take it for an option */
            return false;
        out[i] = byte;
    }
    out[name.length] = '\0';
    return !is_number(out + label);
}

bool target_from_host(struct target *target, struct slice host, uint16_t port)
{
    struct target made = {.port = port};

    if (!target_copy_name(host, made.host)) {
        if (!address_parse(&made.address, host))
            return false;
        target_from_address(&made, &made.address, port);
    }
    *target = made;
    return true;
}

bool target_parse(struct target *target, struct slice authority, uint16_t default_port)
{
    struct slice rest = authority;
    struct slice host;
    uint64_t port = default_port;

    if (slice_starts(rest, "[")) {
        rest = slice_skip(rest, 1);
        if (!slice_cut(&rest, ']', &host) || !slice_has(host, ':') ||
            (rest.length > 0 && rest.at[0] != ':'))
            return false;
        rest = slice_skip(rest, 1);
    } else {
        (void)slice_cut(&rest, ':', &host);
    }
    if (rest.length > 0 && !slice_number(rest, UINT16_MAX, &port))
        return false;
    return port != 0 && target_from_host(target, host, (uint16_t)port);
}

const char *target_format(const struct target *target, char out[TARGET_TEXT_SIZE])
{
    const bool brackets = strchr(target->host, ':') != NULL;
    const int used = snprintf(out, TARGET_TEXT_SIZE, brackets ? "[%s]" : "%s", target->host);

    if (target->port != 0 && used > 0)
        (void)snprintf(out + used, TARGET_TEXT_SIZE - (size_t)used, ":%u", target->port);
    return out;
}
