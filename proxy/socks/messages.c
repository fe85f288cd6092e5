#include "proxy/socks/messages.h"

#include <string.h>

#include "policy/net/wire.h"

enum {
    COMMAND_CONNECT = 1,
    TYPE_IPV4 = 1,
    TYPE_NAME = 3,
    TYPE_IPV6 = 4,
};

static enum socks_parse malformed(struct socks_message *message, enum socks_code code,
                                  const char *problem)
{
    message->code = code;
    message->problem = problem;
    return SOCKS_MALFORMED;
}

enum socks_parse socks_parse_greeting(struct socks_message *message, struct slice bytes)
{
    struct slice rest = slice_skip(bytes, 1);
    struct slice methods;

    if (bytes.length > 0 && bytes.at[0] != SOCKS_VERSION)
        return malformed(message, SOCKS_FAILED, "only version 5 of SOCKS is served");
    if (!wire_vector(&rest, 1, &methods))
        return SOCKS_INCOMPLETE;
    if (methods.length == 0)
        return malformed(message, SOCKS_FAILED, "the SOCKS greeting offers no method");
    message->offers_no_password = memchr(methods.at, SOCKS_NO_PASSWORD, methods.length) != NULL;
    message->offers_password = memchr(methods.at, SOCKS_PASSWORD, methods.length) != NULL;
    message->length = bytes.length - rest.length;
    return SOCKS_COMPLETE;
}

enum socks_parse socks_parse_password(struct socks_message *message, struct slice bytes)
{
    struct slice rest = slice_skip(bytes, 1);

    if (bytes.length > 0 && bytes.at[0] != SOCKS_PASSWORD_VERSION)
        return malformed(message, SOCKS_FAILED, "the SOCKS password has the wrong version");
    if (!wire_vector(&rest, 1, &message->user) || !wire_vector(&rest, 1, &message->password))
        return SOCKS_INCOMPLETE;
    message->length = bytes.length - rest.length;
    return SOCKS_COMPLETE;
}

static bool take_host(struct slice *rest, char type, struct slice *host)
{
    return type == TYPE_NAME ? wire_vector(rest, 1, host)
                             : wire_bytes(rest, type == TYPE_IPV4 ? 4 : 16, host);
}

static bool read_target(struct target *target, char type, struct slice host, uint16_t port)
{
    struct address address;

    if (type == TYPE_NAME)
        return target_from_host(target, host, port);
    if (type == TYPE_IPV4)
        address = address_from_ipv4(host.at);
    else
        memcpy(address.bytes, host.at, sizeof(address.bytes));
    target_from_address(target, &address, port);
    return true;
}

enum socks_parse socks_parse_request(struct socks_message *message, struct slice bytes)
{
    struct slice rest = bytes;
    struct slice fixed;
    struct slice host;
    size_t port = 0;

    if (!wire_bytes(&rest, 4, &fixed))
        return SOCKS_INCOMPLETE;

    const char type = fixed.at[3];
    if (fixed.at[0] != SOCKS_VERSION || fixed.at[2] != 0)
        return malformed(message, SOCKS_FAILED, "the SOCKS request is not version 5");
    if (fixed.at[1] != COMMAND_CONNECT)
        return malformed(message, SOCKS_BAD_COMMAND, "CONNECT is the only SOCKS command served");
    if (type != TYPE_IPV4 && type != TYPE_NAME && type != TYPE_IPV6)
        return malformed(message, SOCKS_BAD_ADDRESS_TYPE, "the SOCKS address type is unknown");
    if (!take_host(&rest, type, &host) || !wire_number(&rest, 2, &port))
        return SOCKS_INCOMPLETE;
    if (port == 0 || !read_target(&message->target, type, host, (uint16_t)port))
        return malformed(message, SOCKS_FAILED, "the SOCKS host or port is not valid");
    message->length = bytes.length - rest.length;
    return SOCKS_COMPLETE;
}

void socks_add_reply(enum socks_code code, struct buffer *out)
{
    /* The bound address stays zero: where the proxy dials from is not the client's business. */
    const char reply[10] = {SOCKS_VERSION, (char)code, 0, TYPE_IPV4};

    buffer_add(out, (struct slice){reply, sizeof(reply)});
}

static void add_vector(struct slice bytes, struct buffer *out)
{
    buffer_add_byte(out, (char)bytes.length);
    buffer_add(out, bytes);
}

void socks_add_greeting(bool has_password, struct buffer *out)
{
    static const char methods[] = {SOCKS_NO_PASSWORD, SOCKS_PASSWORD};

    buffer_add_byte(out, SOCKS_VERSION);
    add_vector((struct slice){methods, has_password ? 2 : 1}, out);
}

void socks_add_password(struct slice user, struct slice password, struct buffer *out)
{
    /* All at once, since growing would leave the password behind in freed memory. */
    (void)buffer_reserve(out, 3 + user.length + password.length);
    buffer_add_byte(out, SOCKS_PASSWORD_VERSION);
    add_vector(user, out);
    add_vector(password, out);
}

void socks_add_request(const struct target *target, struct buffer *out)
{
    static const char start[] = {SOCKS_VERSION, COMMAND_CONNECT, 0};

    buffer_add(out, (struct slice){start, sizeof(start)});
    if (target->is_address) {
        buffer_add_byte(out, address_is_ipv4(&target->address) ? TYPE_IPV4 : TYPE_IPV6);
        buffer_add(out, wire_address(&target->address));
    } else {
        buffer_add_byte(out, TYPE_NAME);
        add_vector(slice_of(target->host), out);
    }
    buffer_add_byte(out, (char)(target->port >> 8));
    buffer_add_byte(out, (char)target->port);
}

enum socks_parse socks_parse_reply(struct socks_message *message, struct slice bytes)
{
    struct slice rest = slice_skip(bytes, 2);
    struct slice field;

    if (bytes.length > 0 && bytes.at[0] != SOCKS_VERSION)
        return malformed(message, SOCKS_FAILED, "its answer is not SOCKS5");
    if (bytes.length < 2)
        return SOCKS_INCOMPLETE;
    message->code = (uint8_t)bytes.at[1] <= SOCKS_BAD_ADDRESS_TYPE ? (enum socks_code)bytes.at[1]
                                                                   : SOCKS_FAILED;
    if (message->code == SOCKS_SUCCEEDED) {
        if (!wire_bytes(&rest, 2, &field))
            return SOCKS_INCOMPLETE;

        const char type = field.at[1];
        if (type != TYPE_IPV4 && type != TYPE_NAME && type != TYPE_IPV6)
            return malformed(message, SOCKS_FAILED, "its answer is not SOCKS5");
        if (!take_host(&rest, type, &field) || !wire_bytes(&rest, 2, &field))
            return SOCKS_INCOMPLETE;
    }
    message->length = bytes.length - rest.length;
    return SOCKS_COMPLETE;
}
