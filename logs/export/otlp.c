#include "logs/export/otlp.h"

#include <inttypes.h>
#include <jansson.h>

#include "logs/format/json.h"
#include "logs/hint.h"

static const struct {
    int number;
    const char *text;
} severities[EVENT_KINDS] = {
    [EVENT_REFUSED] = {13, "WARN"},    [EVENT_ALLOWED] = {9, "INFO"},
    [EVENT_LEARNED] = {9, "INFO"},     [EVENT_FAILED] = {17, "ERROR"},
    [EVENT_ESCALATION] = {13, "WARN"}, [EVENT_OPENED] = {9, "INFO"},
};

/* Opens an attribute, as far as its value. */
static void add_key(struct buffer *out, struct slice key, const char *type)
{
    buffer_add_text(out, slice_ends(buffer_slice(out), "[") ? "{\"key\":" : ",{\"key\":");
    jsonl_add_string(out, key);
    buffer_printf(out, ",\"value\":{\"%s\":", type);
}

static void add_string(struct buffer *out, struct slice key, struct slice value)
{
    if (value.length == 0)
        return;
    add_key(out, key, "stringValue");
    jsonl_add_string(out, value);
    buffer_add_text(out, "}}");
}

/* The encoding writes 64-bit integers as strings. */
static void add_integer(struct buffer *out, const char *key, uint64_t value)
{
    if (value == 0)
        return;
    add_key(out, slice_of(key), "intValue");
    buffer_printf(out, "\"%" PRIu64 "\"}}", value < INT64_MAX ? value : INT64_MAX);
}

static void add_attributes(const struct record *record, struct buffer *out)
{
    const char *const strings[][2] = {
        {"postern.event", record_event_name(record->event)},
        {"server.address", record->host},
        {"http.request.method", record->method},
        {"postern.via", record_via_name(record->via)},
        {"postern.reason",
         record->event == EVENT_REFUSED ? record_reason_name(record->reason) : ""},
        {"postern.hint", record->hint},
        {"postern.rule", record->rule},
        {"postern.denial", record->denial},
        {"postern.address", record->address},
        {"postern.detail", record->detail},
        {"postern.outcome", record->outcome},
        {"postern.escalated", record->escalated},
        {"postern.client", record->client},
        {"postern.run", record->run},
        {"postern.program", record->program},
        {"postern.command", record->command},
        {"postern.workspace", record->workspace},
    };

    for (size_t i = 0; i < COUNT_OF(strings); i++)
        add_string(out, slice_of(strings[i][0]), slice_of(strings[i][1]));
    add_integer(out, "server.port", record->port);
    add_integer(out, "postern.count", record_count(record));
    add_integer(out, "postern.bytes_sent", record->bytes_sent);
    add_integer(out, "postern.bytes_received", record->bytes_received);
    add_integer(out, "postern.duration_ms", record->duration_ms);
}

void otlp_add_record(const struct record *record, struct buffer *out)
{
    AUTO_BUFFER struct buffer body = {0};

    hint_headline(record, &body);
    buffer_printf(out,
                  "{\"timeUnixNano\":\"%" PRId64 "000000\",\"observedTimeUnixNano\":\"%" PRId64
                  "000000\",\"severityNumber\":%d,\"severityText\":\"%s\","
                  "\"body\":{\"stringValue\":",
                  record->time_ms, record->time_ms, severities[record->event].number,
                  severities[record->event].text);
    jsonl_add_string(out, buffer_slice(&body));
    buffer_add_text(out, "},\"attributes\":[");
    add_attributes(record, out);
    buffer_add_text(out, "]}");
}

void otlp_add_opening(const struct list *resource, struct buffer *out)
{
    static const char *const defaults[][2] = {{"service.name", "postern"},
                                              {"service.version", PACKAGE_VERSION}};
    struct slice name;

    buffer_add_text(out, "{\"resourceLogs\":[{\"resource\":{\"attributes\":[");
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        if (list_variable(resource, defaults[i][0]) == NULL)
            add_string(out, slice_of(defaults[i][0]), slice_of(defaults[i][1]));
    for (size_t i = 0; i < resource->count; i++) {
        struct slice value = slice_of(resource->at[i]);
        (void)slice_cut(&value, '=', &name);
        add_string(out, name, value);
    }
    buffer_add_text(
        out, "]},\"scopeLogs\":[{\"scope\":{\"name\":\"postern\",\"version\":\"" PACKAGE_VERSION
             "\"},\"logRecords\":[");
}

uint64_t otlp_rejected(struct slice reply)
{
    json_auto_t *tree = json_loadb(reply.at, reply.length, JSON_DISABLE_EOF_CHECK, NULL);
    const json_t *value =
        json_object_get(json_object_get(tree, "partialSuccess"), "rejectedLogRecords");
    uint64_t count = 0;

    /* OTLP lets a 64-bit number be written as a string or as a number. */
    if (json_is_string(value))
        return slice_number(slice_of(json_string_value(value)), UINT64_MAX, &count) ? count : 0;
    return json_integer_value(value) > 0 ? (uint64_t)json_integer_value(value) : 0;
}
