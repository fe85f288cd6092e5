#include "proxy/control/control.h"

#include <string.h>

#include "policy/net/endpoints.h"

enum {
    CERTIFICATE_MAX = 8192
};

static const struct {
    enum control_sender sender;
    size_t fd_count;
    size_t body_max;
} permitted[CONTROL_KINDS] = {
    [CONTROL_ADOPT] = {FROM_SUPERVISOR, 1, PROXY_TOKEN_MAX},
    [CONTROL_SERVE] = {FROM_SUPERVISOR, 1, TARGET_TEXT_SIZE},
    [CONTROL_JOIN] = {FROM_SUPERVISOR, 2, 0},
    [CONTROL_PART] = {FROM_SUPERVISOR, 0, CONTROL_BODY_MAX},
    [CONTROL_START] = {FROM_SUPERVISOR, 0, 0},
    [CONTROL_RELOAD] = {FROM_SUPERVISOR, 0, 0},
    [CONTROL_TRUST] = {FROM_SUPERVISOR, 0, 0},
    [CONTROL_ALLOW] = {FROM_SUPERVISOR, 0, 0},
    [CONTROL_REFUSE] = {FROM_SUPERVISOR, 0, RECORD_TEXT_SIZE},
    [CONTROL_EXPORT] = {FROM_SUPERVISOR, 0, CONTROL_BODY_MAX},
    [CONTROL_LOGGED] = {FROM_SUPERVISOR, 0, 0},
    [CONTROL_PROGRAM] = {FROM_SUPERVISOR, 0, RECORD_NAME_SIZE},
    [CONTROL_DRAIN] = {FROM_SUPERVISOR, 0, 0},
    [CONTROL_STOP] = {FROM_SUPERVISOR, 0, 0},
    [CONTROL_DONE] = {FROM_PROXY, 0, CERTIFICATE_MAX},
    [CONTROL_FAILED] = {FROM_PROXY, 0, FAULT_MAX},
    [CONTROL_RECORD] = {FROM_PROXY, 0, CONTROL_BODY_MAX},
    [CONTROL_FIRST_RECORD] = {FROM_PROXY, 0, CONTROL_BODY_MAX},
    [CONTROL_QUESTION] = {FROM_PROXY, 0, TARGET_TEXT_SIZE + 2 * RECORD_NAME_SIZE},
    [CONTROL_QUESTION_GONE] = {FROM_PROXY, 0, 0},
    [CONTROL_WHICH_PROGRAM] = {FROM_PROXY, 0, sizeof(struct socket_ends)},
    [CONTROL_NOTICE] = {FROM_PROXY, 0, FAULT_MAX},
};

void control_encode(const struct control *message, struct buffer *out)
{
    char header[CONTROL_HEADER] = {(char)message->kind};

    memcpy(header + 1, &message->number, sizeof(message->number));
    buffer_add(out, (struct slice){header, sizeof(header)});
    buffer_add(out, message->body);
}

bool control_decode(struct control *message, struct slice packet, size_t fd_count,
                    enum control_sender sender)
{
    if (packet.length < CONTROL_HEADER || (uint8_t)packet.at[0] >= CONTROL_KINDS)
        return false;
    message->kind = (uint8_t)packet.at[0];
    memcpy(&message->number, packet.at + 1, sizeof(message->number));
    message->body = slice_skip(packet, CONTROL_HEADER);
    return permitted[message->kind].sender == sender &&
           permitted[message->kind].fd_count == fd_count &&
           permitted[message->kind].body_max >= message->body.length;
}

bool control_read_record(struct slice body, struct record *record)
{
    if (!record_parse(record, body) || record->event == EVENT_ESCALATION ||
        record->event == EVENT_FILE)
        return false;
    record->run[0] = record->command[0] = record->workspace[0] = '\0';
    record->outcome[0] = record->escalated[0] = '\0';
    return true;
}

bool control_read_question(struct slice body, struct target *target, char program[RECORD_NAME_SIZE],
                           char client[RECORD_NAME_SIZE])
{
    struct slice authority, name;

    if (!slice_cut(&body, ' ', &authority) || !target_parse(target, authority, 0))
        return false;
    for (size_t i = 0; i < body.length; i++)
        if ((uint8_t)body.at[i] < ' ' || body.at[i] == 0x7f)
            return false;
    return slice_cut(&body, ' ', &name) && slice_copy(name, program, RECORD_NAME_SIZE) &&
           slice_copy(body, client, RECORD_NAME_SIZE);
}

bool control_is_certificate(struct slice body)
{
    static const char first[] = "-----BEGIN CERTIFICATE-----\n";
    static const char last[] = "-----END CERTIFICATE-----\n";
    static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "0123456789+/=\n";

    if (!slice_starts(body, first))
        return false;
    body = slice_skip(body, strlen(first));
    while (body.length > 0 && memchr(base64, body.at[0], sizeof(base64) - 1) != NULL)
        body = slice_skip(body, 1);
    return slice_is(body, last);
}
