/* Every reply fits a plain datagram and carries the query's id; malformed input is logged. */
#include <stdlib.h>
#include <string.h>

#include "proxy/dns/answer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct verdict judge(void *context, const struct target *name)
{
    (void)context;
    return (struct verdict){.outcome = name->host[0] == 'a' ? OUTCOME_ALLOW : OUTCOME_REFUSE};
}

static void note(void *context, struct record *record)
{
    *(bool *)context = record->reason == REASON_MALFORMED;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer reply = {0};
    bool is_malformed = false;
    struct answerer answerer = {.events = {&is_malformed, judge, note}};

    if (answer_message(&answerer, (struct slice){(const char *)data, size}, &reply) == is_malformed)
        abort();
    if (reply.length > 512 || (reply.length > 0 && memcmp(reply.at, data, 2) != 0))
        abort();
    names_clear(&answerer.names);
    return 0;
}
