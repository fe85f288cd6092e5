/* Reads and writes the messages of SOCKS5 (RFC 1928) and of its passwords (RFC 1929). Pure. */
#pragma once

#include "policy/net/target.h"
#include "policy/text/buffer.h"

enum {
    SOCKS4_VERSION = 4,
    SOCKS_VERSION = 5,
    SOCKS_PASSWORD_VERSION = 1,
};

enum socks_method {
    SOCKS_NO_PASSWORD = 0,
    SOCKS_PASSWORD = 2,
    SOCKS_NO_METHOD = 0xff,
};

enum socks_code {
    SOCKS_SUCCEEDED,
    SOCKS_FAILED,
    SOCKS_NOT_ALLOWED,
    SOCKS_NETWORK_UNREACHABLE,
    SOCKS_HOST_UNREACHABLE,
    SOCKS_CONNECTION_REFUSED,
    SOCKS_TIMED_OUT,
    SOCKS_BAD_COMMAND,
    SOCKS_BAD_ADDRESS_TYPE,
};

enum socks_parse {
    SOCKS_MALFORMED,
    SOCKS_INCOMPLETE,
    SOCKS_COMPLETE,
};

/* Each parser fills its own fields. No message is longer than 513 bytes. */
struct socks_message {
    size_t length;
    const char *problem;  /* when malformed */
    enum socks_code code; /* and what to answer then */
    bool offers_no_password, offers_password;
    struct slice user, password;
    struct target target;
};

enum socks_parse socks_parse_greeting(struct socks_message *message, struct slice bytes);
enum socks_parse socks_parse_password(struct socks_message *message, struct slice bytes);
enum socks_parse socks_parse_request(struct socks_message *message, struct slice bytes);

/* Appends the reply to a request. */
void socks_add_reply(enum socks_code code, struct buffer *out);
