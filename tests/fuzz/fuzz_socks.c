/* A message ends where its parser says: one byte less is incomplete, and more changes nothing. */
#include <stdlib.h>
#include <string.h>

#include "proxy/socks/messages.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(enum socks_parse (*parse)(struct socks_message *, struct slice),
                  struct slice bytes)
{
    struct socks_message message = {0};
    struct socks_message again = {0};
    const enum socks_parse parsed = parse(&message, bytes);

    if (parsed == SOCKS_MALFORMED && message.problem == NULL)
        abort();
    if (parsed != SOCKS_COMPLETE)
        return;
    if (message.length > bytes.length ||
        parse(&again, (struct slice){bytes.at, message.length - 1}) != SOCKS_INCOMPLETE ||
        parse(&again, (struct slice){bytes.at, message.length}) != SOCKS_COMPLETE ||
        strcmp(again.target.host, message.target.host) != 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice bytes = {(const char *)data, size};

    check(socks_parse_greeting, bytes);
    check(socks_parse_password, bytes);
    check(socks_parse_request, bytes);
    check(socks_parse_reply, bytes);
    return 0;
}
