/* Strict wherever a server might find a name that this parser did not. */
#include "proxy/tls/hello.h"

#include "policy/base/buffer.h"
#include "policy/net/wire.h"

enum {
    RECORD_FIRST_TYPE = 0x14,
    RECORD_ALERT = 0x15,
    RECORD_HANDSHAKE = 0x16,
    RECORD_LAST_TYPE = 0x18,
    RECORD_MAJOR_VERSION = 3,
    RECORD_IGNORED_VERSION_MAX = 0x0f,
    RECORD_HEAD_SIZE = 5,
    RECORD_MAX = 16384,
    ALERT_SIZE = 2,
    ALERT_WARNING = 1,
    MESSAGE_CLIENT_HELLO = 1,
    MESSAGE_MAX = 64 * 1024,
    VERSION_AND_RANDOM_SIZE = 34,
    EXTENSION_SERVER_NAME = 0,
    NAME_IS_HOST = 0,
};

static bool read_server_name(struct slice data, uint16_t port, struct target *name)
{
    struct slice list, host;
    size_t kind = 0;

    return wire_vector(&data, 2, &list) && data.length == 0 && wire_number(&list, 1, &kind) &&
           kind == NAME_IS_HOST && wire_vector(&list, 2, &host) && list.length == 0 &&
           target_from_host(name, host, port);
}

static enum hello read_hello(struct slice body, uint16_t port, struct target *name)
{
    struct slice session, ciphers, compressions, start, extensions;
    enum hello found = HELLO_NAMELESS;

    if (!wire_bytes(&body, VERSION_AND_RANDOM_SIZE, &start) || !wire_vector(&body, 1, &session) ||
        !wire_vector(&body, 2, &ciphers) || !wire_vector(&body, 1, &compressions))
        return HELLO_MALFORMED;
    if (body.length == 0)
        return HELLO_NAMELESS;
    if (!wire_vector(&body, 2, &extensions) || body.length != 0)
        return HELLO_MALFORMED;
    while (extensions.length > 0) {
        struct slice data;
        size_t type = 0;

        if (!wire_number(&extensions, 2, &type) || !wire_vector(&extensions, 2, &data))
            return HELLO_MALFORMED;
        if (type != EXTENSION_SERVER_NAME)
            continue;
        if (found == HELLO_NAMED || !read_server_name(data, port, name))
            return HELLO_MALFORMED;
        found = HELLO_NAMED;
    }
    return found;
}

/* Judges the handshake bytes so far. */
static enum hello read_message(struct slice message, uint16_t port, struct target *name)
{
    size_t type = 0;
    size_t length = 0;

    if (wire_number(&message, 1, &type) && type != MESSAGE_CLIENT_HELLO)
        return HELLO_MALFORMED;
    if (!wire_number(&message, 3, &length))
        return HELLO_INCOMPLETE;
    /* Bytes after the hello, in its own record, could be a second one. */
    if (length > MESSAGE_MAX || message.length > length)
        return HELLO_MALFORMED;
    return message.length < length ? HELLO_INCOMPLETE : read_hello(message, port, name);
}

static enum hello read_records(struct slice bytes, uint16_t port, struct target *name)
{
    AUTO_BUFFER struct buffer message = {0};
    enum hello found = HELLO_INCOMPLETE;

    while (found == HELLO_INCOMPLETE && bytes.length >= RECORD_HEAD_SIZE) {
        struct slice fragment;
        size_t type = 0;
        size_t version = 0;
        size_t length = 0;

        if (!wire_number(&bytes, 1, &type) || !wire_number(&bytes, 2, &version) ||
            !wire_number(&bytes, 2, &length) || type != RECORD_HANDSHAKE ||
            version >> 8 != RECORD_MAJOR_VERSION || length == 0 || length > RECORD_MAX)
            return HELLO_MALFORMED;
        if (!wire_bytes(&bytes, length, &fragment))
            break;
        buffer_add(&message, fragment);
        found = message.failed ? HELLO_MALFORMED : read_message(buffer_slice(&message), port, name);
    }
    return found;
}

/*
 * Some servers ignore a record's version. So a hello under a false one is still a hello, and a
 * warning under one may still have a hello behind it.
 */
static enum hello read_odd_version(struct slice bytes)
{
    const bool is_alert = bytes.at[0] == RECORD_ALERT;

    if ((bytes.at[0] != RECORD_HANDSHAKE && !is_alert) ||
        (uint8_t)bytes.at[1] > RECORD_IGNORED_VERSION_MAX)
        return HELLO_NOT_TLS;
    if (bytes.length <= RECORD_HEAD_SIZE)
        return HELLO_INCOMPLETE;

    const unsigned length = (unsigned)(uint8_t)bytes.at[3] << 8 | (uint8_t)bytes.at[4];
    const char first = bytes.at[RECORD_HEAD_SIZE];
    const bool is_tls = is_alert ? length == ALERT_SIZE && first == ALERT_WARNING
                                 : length > 0 && first == MESSAGE_CLIENT_HELLO;
    return is_tls ? HELLO_MALFORMED : HELLO_NOT_TLS;
}

enum hello hello_parse(struct slice bytes, uint16_t port, struct target *name)
{
    /*
     * Any type of record counts as TLS: some servers skip a warning alert that comes first, and
     * the hello behind it must not pass for another protocol.
     */
    if (bytes.length > 0 && (bytes.at[0] < RECORD_FIRST_TYPE || bytes.at[0] > RECORD_LAST_TYPE))
        return HELLO_NOT_TLS;
    if (bytes.length > 1 && bytes.at[1] != RECORD_MAJOR_VERSION)
        return read_odd_version(bytes);
    if (bytes.length > HELLO_MAX)
        bytes.length = HELLO_MAX;

    const enum hello found = read_records(bytes, port, name);
    return found == HELLO_INCOMPLETE && bytes.length == HELLO_MAX ? HELLO_MALFORMED : found;
}
