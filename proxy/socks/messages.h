/* Reads and writes the messages of SOCKS5 (RFC 1928) and of its passwords (RFC 1929). Pure. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/net/target.h"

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

/* The client's side, for an upstream proxy. A user, a password or a host fits in 255 bytes. */
void socks_add_greeting(bool has_password, struct buffer *out);
void socks_add_password(struct slice user, struct slice password, struct buffer *out);
void socks_add_request(const struct target *target, struct buffer *out);

/* Sets `code` and `length`. A reply that tells of a failure is complete with its code. */
enum socks_parse socks_parse_reply(struct socks_message *message, struct slice bytes);
