/* The forms that a record takes outside its struct, all driven by one table of fields. */
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "logs/format/json.h"
#include "logs/format/timestamp.h"
#include "logs/record.h"

static const char *const event_names[EVENT_KINDS] = {
    [EVENT_REFUSED] = "refused", [EVENT_ALLOWED] = "allowed", [EVENT_OPENED] = "opened",
    [EVENT_LEARNED] = "learned", [EVENT_FAILED] = "failed",   [EVENT_ESCALATION] = "escalation",
    [EVENT_FILE] = "file",
};

static const char *const via_names[VIA_KINDS] = {
    [VIA_NONE] = "",       [VIA_CONNECT] = "connect",         [VIA_HTTP] = "http",
    [VIA_SOCKS] = "socks", [VIA_TRANSPARENT] = "transparent", [VIA_DNS] = "dns",
};

static const char *const reason_names[REASON_KINDS] = {
    [REASON_UNLISTED] = "unlisted",   [REASON_DENIED] = "denied", [REASON_PORT] = "port",
    [REASON_ADDRESS] = "address",     [REASON_SNI] = "sni",       [REASON_REQUEST] = "request",
    [REASON_MALFORMED] = "malformed",
};

enum field_kind {
    FIELD_TEXT,
    FIELD_NUMBER,
    FIELD_VERSION,
    FIELD_TIME,
    FIELD_EVENT,
    FIELD_HOST,
    FIELD_PORT,
    FIELD_VIA,
    FIELD_REASON,
    FIELD_BOOLEAN,
};

struct field {
    const char *key;
    enum field_kind kind;
    size_t offset, size;
};

#define FIELD(key, kind, member)                                                      \
    {                                                                                 \
        key, kind, offsetof(struct record, member), sizeof((struct record){0}.member) \
    }

/* In the order of the line. */
static const struct field fields[] = {
    {"v", FIELD_VERSION, 0, 0},
    FIELD("time", FIELD_TIME, time_ms),
    FIELD("run", FIELD_TEXT, run),
    FIELD("event", FIELD_EVENT, event),
    FIELD("host", FIELD_HOST, host),
    FIELD("port", FIELD_PORT, port),
    FIELD("via", FIELD_VIA, via),
    FIELD("reason", FIELD_REASON, reason),
    FIELD("method", FIELD_TEXT, method),
    FIELD("path", FIELD_TEXT, path),
    FIELD("access", FIELD_TEXT, access),
    FIELD("hint", FIELD_TEXT, hint),
    FIELD("caution", FIELD_TEXT, caution),
    FIELD("rule", FIELD_TEXT, rule),
    FIELD("denial", FIELD_TEXT, denial),
    FIELD("locked", FIELD_BOOLEAN, locked),
    FIELD("muted", FIELD_BOOLEAN, muted),
    FIELD("address", FIELD_TEXT, address),
    FIELD("detail", FIELD_TEXT, detail),
    FIELD("outcome", FIELD_TEXT, outcome),
    FIELD("escalated", FIELD_TEXT, escalated),
    FIELD("client", FIELD_TEXT, client),
    FIELD("count", FIELD_NUMBER, count),
    FIELD("bytes_sent", FIELD_NUMBER, bytes_sent),
    FIELD("bytes_received", FIELD_NUMBER, bytes_received),
    FIELD("duration_ms", FIELD_NUMBER, duration_ms),
    FIELD("program", FIELD_TEXT, program),
    FIELD("command", FIELD_TEXT, command),
    FIELD("workspace", FIELD_TEXT, workspace),
};

const char *record_event_name(enum record_event event)
{
    return (size_t)event < EVENT_KINDS ? event_names[event] : "";
}

const char *record_via_name(enum via via)
{
    return (size_t)via < VIA_KINDS ? via_names[via] : "";
}

const char *record_reason_name(enum reason reason)
{
    return (size_t)reason < REASON_KINDS ? reason_names[reason] : "";
}

static bool is_text(const struct field *field)
{
    return field->kind == FIELD_TEXT || field->kind == FIELD_HOST;
}

/* Bounded, so that a record which came from another process need not be terminated. */
static struct slice text_of(const struct record *record, const struct field *field)
{
    const char *text = (const char *)record + field->offset;

    return (struct slice){text, strnlen(text, field->size - 1)};
}

static void add_text(struct buffer *out, const struct field *field, struct slice text)
{
    if (text.length == 0)
        return;
    buffer_printf(out, ",\"%s\":", field->key);
    jsonl_add_string(out, text);
}

static void add_number(struct buffer *out, const struct field *field, uint64_t number)
{
    if (number > 0) /* JSON readers, jansson among them, refuse more than INT64_MAX */
        buffer_printf(out, ",\"%s\":%" PRIu64, field->key, number < INT64_MAX ? number : INT64_MAX);
}

static void add_field(struct buffer *out, const struct field *field, const struct record *record)
{
    uint64_t number = 0;

    switch (field->kind) {
    case FIELD_VERSION:
        buffer_add_text(out, "{\"v\":1");
        break;
    case FIELD_TIME:
        buffer_add_text(out, ",\"time\":\"");
        timestamp_format(record->time_ms, out);
        buffer_add_byte(out, '"');
        break;
    case FIELD_TEXT:
    case FIELD_HOST:
        add_text(out, field, text_of(record, field));
        break;
    case FIELD_EVENT:
        add_text(out, field, slice_of(record_event_name(record->event)));
        break;
    case FIELD_VIA:
        add_text(out, field, slice_of(record_via_name(record->via)));
        break;
    case FIELD_REASON:
        if (record->event == EVENT_REFUSED)
            add_text(out, field, slice_of(record_reason_name(record->reason)));
        break;
    case FIELD_PORT:
        add_number(out, field, record->port);
        break;
    case FIELD_NUMBER:
        memcpy(&number, (const char *)record + field->offset, sizeof(number));
        /* Readers take a missing count for 1. */
        if (record->event == EVENT_OPENED && field->offset == offsetof(struct record, count))
            buffer_add_text(out, ",\"count\":0");
        else
            add_number(out, field, number);
        break;
    case FIELD_BOOLEAN:
        if (*(const bool *)((const char *)record + field->offset))
            buffer_printf(out, ",\"%s\":true", field->key);
        break;
    }
}

void record_format(const struct record *record, struct buffer *out)
{
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        add_field(out, &fields[i], record);
    buffer_add_text(out, "}\n");
}

static bool find_name(const char *const *names, size_t count, struct slice text, uint64_t *index)
{
    for (*index = 0; *index < count; ++*index)
        if (slice_is(text, names[*index]))
            return true;
    return false;
}

static bool read_string(struct record *record, const struct field *field, struct slice text)
{
    uint64_t index = 0;

    if (is_text(field)) /* a host that was cut short would be another host */
        return slice_copy(text, (char *)record + field->offset, field->size) ||
               field->kind != FIELD_HOST;
    if (field->kind == FIELD_EVENT && find_name(event_names, EVENT_KINDS, text, &index))
        record->event = (enum record_event)index;
    else if (field->kind == FIELD_VIA && find_name(via_names, VIA_KINDS, text, &index))
        record->via = (enum via)index;
    else if (field->kind == FIELD_REASON && find_name(reason_names, REASON_KINDS, text, &index))
        record->reason = (enum reason)index;
    else
        return field->kind == FIELD_TIME && timestamp_parse(text, &record->time_ms);
    return true;
}

static bool read_number(struct record *record, const struct field *field, uint64_t number)
{
    if (field->kind == FIELD_NUMBER)
        memcpy((char *)record + field->offset, &number, sizeof(number));
    else if (field->kind == FIELD_PORT && number <= UINT16_MAX)
        record->port = (uint16_t)number;
    else
        return field->kind == FIELD_VERSION && number == 1;
    return true;
}

static bool read_field(struct record *record, const struct field *field, const json_t *value)
{
    if (json_is_string(value))
        return read_string(record, field, slice_of(json_string_value(value)));
    if (json_is_integer(value))
        return json_integer_value(value) >= 0 &&
               read_number(record, field, (uint64_t)json_integer_value(value));
    if (field->kind != FIELD_BOOLEAN || !json_is_boolean(value))
        return false;
    *(bool *)((char *)record + field->offset) = json_is_true(value);
    return true;
}

bool record_parse(struct record *record, struct slice line)
{
    const unsigned required = 1U << FIELD_VERSION | 1U << FIELD_TIME | 1U << FIELD_EVENT;
    json_auto_t *object = json_loadb(line.at, line.length, 0, NULL);
    unsigned seen = 0;

    memset(record, 0, sizeof(*record));
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const json_t *value = json_object_get(object, fields[i].key);
        if (value == NULL || json_is_null(value))
            continue;
        if (!read_field(record, &fields[i], value))
            return false;
        seen |= 1U << fields[i].kind;
    }
    return (seen & required) == required;
}

/* A packed record is this, then for each string that is not empty: its index in `fields`, its text
 * and a NUL. */
struct packed_head {
    uint8_t event, via, reason, locked;
    uint16_t muted, port; /* wide, so that there is no padding to compare */
};

void record_pack(const struct record *record, struct buffer *out)
{
    const struct packed_head head = {(uint8_t)record->event,  (uint8_t)record->via,
                                     (uint8_t)record->reason, record->locked,
                                     record->muted,           record->port};

    buffer_add(out, (struct slice){(const char *)&head, sizeof(head)});
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (!is_text(&fields[i]) || ((const char *)record)[fields[i].offset] == '\0')
            continue;
        buffer_add_byte(out, (char)i);
        buffer_add(out, text_of(record, &fields[i]));
        buffer_add_byte(out, '\0');
    }
}

void record_unpack(struct record *record, struct slice packed)
{
    struct packed_head head;
    struct slice text;

    memset(record, 0, sizeof(*record));
    if (packed.length < sizeof(head))
        return;
    memcpy(&head, packed.at, sizeof(head));
    record->event = (enum record_event)head.event;
    record->via = (enum via)head.via;
    record->reason = (enum reason)head.reason;
    record->locked = head.locked != 0;
    record->muted = head.muted != 0;
    record->port = head.port;
    for (packed = slice_skip(packed, sizeof(head)); slice_cut(&packed, '\0', &text);) {
        const struct field *field = &fields[(uint8_t)text.at[0]];
        (void)slice_copy(slice_skip(text, 1), (char *)record + field->offset, field->size);
    }
}
