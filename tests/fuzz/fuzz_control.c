/* What the supervisor reads from a proxy that has been taken over. */
#include <stdlib.h>
#include <string.h>

#include "proxy/control/control.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_record(struct slice body)
{
    AUTO_BUFFER struct buffer line = {0};
    struct record record;

    if (!control_read_record(body, &record))
        return;
    record_format(&record, &line);
    if (record.event == EVENT_ESCALATION || record.run[0] != '\0' ||
        strchr(buffer_text(&line), '\n') != line.at + line.length - 1)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct control message;
    struct target target;
    char program[RECORD_NAME_SIZE], client[RECORD_NAME_SIZE];

    if (!control_decode(&message, (struct slice){(const char *)data, size}, 0, FROM_PROXY))
        return 0;
    if (message.kind < CONTROL_DONE)
        abort();
    check_record(message.body);
    if (control_read_question(message.body, &target, program, client) &&
        (target.port == 0 || strpbrk(target.host, " \x1b\n") != NULL ||
         strpbrk(program, "\x1b\n") != NULL || strpbrk(client, "\x1b\n") != NULL))
        abort();
    (void)control_is_certificate(message.body);
    return 0;
}
