#include "logs/record.h"

#include <stdio.h>
#include <string.h>

#include "logs/format/timestamp.h"
#include "logs/hint.h"

static const char *const class_phrases[] = {
    [ADDRESS_PUBLIC] = "an address that the rules refuse",
    [ADDRESS_PRIVATE] = "a private address",
    [ADDRESS_LOOPBACK] = "a loopback address",
    [ADDRESS_LINK_LOCAL] = "a link-local address",
    [ADDRESS_MULTICAST] = "a multicast address",
    [ADDRESS_METADATA] = "a cloud metadata address",
    [ADDRESS_RESERVED] = "a reserved address",
    [ADDRESS_OWN] = "an address of this machine",
};

static const char unclear_path[] =
    "no rule passes a path with a dot segment, a control character, a fragment or a bad escape";

void record_begin(struct record *record, enum record_event event, enum via via,
                  const struct target *target)
{
    memset(record, 0, sizeof(*record));
    record->time_ms = timestamp_now();
    record->event = event;
    record->via = via;
    if (target != NULL) {
        (void)slice_copy(slice_of(target->host), record->host, sizeof(record->host));
        record->port = target->port;
    }
}

void record_set_rule(struct record *record, const struct verdict *verdict)
{
    if (verdict->file != NULL)
        (void)snprintf(record->rule, sizeof(record->rule), verdict->line > 0 ? "%s:%u" : "%s",
                       verdict->file, verdict->line);
}

static void set_hint(struct record *record, const char *key, const struct target *target)
{
    AUTO_BUFFER struct buffer hint = {0};

    buffer_printf(&hint, "%s = ", key);
    hint_rule(target, &hint);
    if (!record->locked && !hint.failed)
        (void)slice_copy(buffer_slice(&hint), record->hint, sizeof(record->hint));
}

/*
 * A name's owner chooses its address. So a hint never offers to allow an address of this machine or
 * of a metadata service: a user who pasted it could expose local services or cloud credentials.
 */
static void note_address(struct record *record, const struct target *target,
                         enum address_class class, bool resolved)
{
    (void)slice_copy(slice_of(class_phrases[class]), record->detail, sizeof(record->detail));
    if (class == ADDRESS_PRIVATE && !target->is_address)
        set_hint(record, "allow_private", target);
    else if (class == ADDRESS_PRIVATE || (!resolved && class == ADDRESS_LOOPBACK))
        set_hint(record, "allow", target);
}

void record_refusal(struct record *record, enum via via, const struct target *target,
                    const struct verdict *verdict, const struct address *address)
{
    struct target literal;
    const bool resolved = address != NULL && target != NULL && !target->is_address;

    record_begin(record, EVENT_REFUSED, via, target);
    record->reason = verdict->reason;
    record->locked = verdict->locked;
    record_set_rule(record, verdict);
    if (target == NULL)
        return;
    if (resolved) {
        target_from_address(&literal, address, target->port);
        (void)slice_copy(slice_of(literal.host), record->address, sizeof(record->address));
    }

    if (verdict->reason == REASON_DENIED && verdict->rule != NULL)
        (void)slice_copy(slice_of(verdict->rule), record->denial, sizeof(record->denial));
    else if (verdict->reason == REASON_ADDRESS)
        note_address(record, target, verdict->address_class, resolved);
    else if (verdict->reason == REASON_UNLISTED || verdict->reason == REASON_PORT)
        set_hint(record, "allow", target);
    else if (verdict->unclear_path)
        (void)slice_copy(slice_of(unclear_path), record->detail, sizeof(record->detail));
}

void record_server_name(struct record *record, enum via via, const struct target *tunnel,
                        const struct target *name, const struct verdict *verdict)
{
    char text[TARGET_TEXT_SIZE];

    record_refusal(record, via, name, verdict, NULL);
    record->reason = REASON_SNI;
    (void)snprintf(record->detail, sizeof(record->detail), "in a tunnel to %s",
                   target_format(tunnel, text));
}

bool record_was_declined(const struct record *record)
{
    return record->event == EVENT_REFUSED && strcmp(record->detail, RECORD_DECLINED) == 0;
}

bool record_was_allowed(const struct record *record)
{
    return record->event == EVENT_ALLOWED || record->event == EVENT_OPENED;
}

uint64_t record_count(const struct record *record)
{
    if (record->event == EVENT_OPENED)
        return 0;
    return record->count > 0 ? record->count : 1;
}

void record_sum(uint64_t *total, uint64_t more)
{
    *total = more > UINT64_MAX - *total ? UINT64_MAX : *total + more;
}

bool record_target(const struct record *record, struct target *target)
{
    return target_from_host(target, slice_of(record->host), record->port) &&
           strcmp(target->host, record->host) == 0;
}
