#include "logs/report/query.h"

#include <string.h>
#include <time.h>

#include "logs/format/timestamp.h"
#include "logs/inside.h"
#include "logs/report/row.h"
#include "policy/base/storage.h"
#include "policy/config/value.h"

enum {
    RULES_BYTES_MAX = 256 * 1024 * 1024
};

static bool read_local_time(const char *text, int64_t *time_ms)
{
    const bool is_yesterday = strcmp(text, "yesterday") == 0;
    const time_t now = time(NULL);
    struct tm local;

    if (localtime_r(&now, &local) == NULL)
        return false;
    local.tm_hour = local.tm_min = local.tm_sec = 0;
    local.tm_mday -= is_yesterday;
    if (!is_yesterday && strcmp(text, "today") != 0) {
        const char *rest = strchr(text, '-') != NULL ? strptime(text, "%Y-%m-%d", &local) : text;
        if (rest != NULL && (rest == text || *rest != '\0'))
            rest = strptime(rest + (*rest == 'T'), " %H:%M", &local);
        if (rest != NULL && *rest != '\0')
            rest = strptime(rest, ":%S", &local);
        if (rest == NULL || *rest != '\0')
            return false;
    }
    local.tm_isdst = -1;

    const int day = local.tm_mday;
    *time_ms = (int64_t)mktime(&local) * SECOND_MS;
    return is_yesterday || local.tm_mday == day; /* mktime takes 30 February for a day in March */
}

static bool read_since(const char *text, int64_t *since_ms, struct fault *fault)
{
    const int64_t now_ms = timestamp_now();
    uint64_t age_ms = 0;

    if (timestamp_parse(slice_of(text), since_ms) || read_local_time(text, since_ms))
        return true;
    if (!value_duration(slice_of(text), &age_ms, fault))
        return fault_set(fault,
                         "--since takes a span such as 10m, 2h or 7d, a time such as 14:30 or "
                         "2026-12-25, \"today\" or \"yesterday\", not \"%s\"",
                         text);
    *since_ms = age_ms < (uint64_t)now_ms ? now_ms - (int64_t)age_ms : 0;
    return true;
}

static bool choose_workspace(struct query *query, struct fault *fault)
{
    const char *workspace = query->policy->places.workspace;
    AUTO_BUFFER struct buffer line = {0};

    if (workspace == NULL)
        return fault_set(fault, "--here needs a workspace: go to one, or add --workspace DIR");
    /*
     * The log escapes a path that is not clean UTF-8. Writing and parsing a record gives the path
     * in that same form.
     */
    (void)slice_copy(slice_of(workspace), query->here.workspace, sizeof(query->here.workspace));
    record_format(&query->here, &line);
    query->filter.workspace = query->here.workspace;
    return record_parse(&query->here, buffer_slice(&line)) || fault_memory(fault);
}

static bool find_last_run(struct query *query, struct fault *fault)
{
    const struct filter any_event = {.workspace = query->filter.workspace};
    AUTO_READER struct reader *reader = query_open(query, fault);
    enum reader_step step = READER_FAILED;
    struct record record;

    while (reader != NULL &&
           (step = reader_next(reader, &any_event, &record, fault)) == READER_RECORD)
        if (record.run[0] != '\0')
            (void)slice_copy(slice_of(record.run), query->run, sizeof(query->run));
    return step == READER_END;
}

static enum status choose_run(struct query *query, const char *run, struct fault *fault)
{
    query->filter.run = query->run;
    if (strcmp(run, "last") == 0)
        return find_last_run(query, fault) ? STATUS_OK : STATUS_FAILED;
    if (run[0] != '\0' && slice_copy(slice_of(run), query->run, sizeof(query->run)))
        return STATUS_OK;
    fault_format(fault, 0, "--run takes the %d characters of a run's id, their start, or \"last\"",
                 RUN_ID_SIZE - 1);
    return STATUS_USAGE;
}

static void describe(struct query *query)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_add_text(&text, query->policy != NULL ? query->policy->log.file : "this run's log");
    if (query->run[0] != '\0')
        buffer_printf(&text, ", run %s", query->run);
    if (query->filter.workspace != NULL)
        buffer_printf(&text, ", workspace %s", query->filter.workspace);
    if (query->filter.since_ms > 0) {
        buffer_add_text(&text, ", since ");
        row_add_time(query->filter.since_ms, &text);
    }
    buffer_add_visible(&query->scope, buffer_slice(&text));
}

enum status query_prepare(struct query *query, const struct query_terms *terms, struct fault *fault)
{
    if (terms->since != NULL && !read_since(terms->since, &query->filter.since_ms, fault))
        return STATUS_USAGE;
    if (!terms->all)
        query->filter.hidden_events =
            ~(1U << EVENT_REFUSED | 1U << EVENT_LEARNED | 1U << EVENT_FILE);
    if (terms->here && query->policy != NULL && !choose_workspace(query, fault))
        return STATUS_USAGE;

    const enum status status =
        terms->run != NULL ? choose_run(query, terms->run, fault) : STATUS_OK;
    describe(query);
    return status;
}

static int fetch(enum inside_request request, struct fault *fault)
{
    struct inside_reply reply;

    if (inside_ask(request, slice_of(""), &reply, fault) && reply.fd < 0)
        fault_format(fault, 0, "this sandbox's supervisor declined: %s", buffer_text(&reply.text));

    const int fd = storage_take(&reply.fd);
    inside_reply_free(&reply);
    return fd;
}

struct reader *query_open(const struct query *query, struct fault *fault)
{
    if (query->policy != NULL)
        return reader_open(query->policy->log.file, fault);

    const int fd = fetch(INSIDE_LOG, fault);
    return fd >= 0 ? reader_adopt(fd, fault) : NULL;
}

const struct rules *query_rules(struct query *query, struct fault *fault)
{
    if (query->policy != NULL)
        return query->policy->network.rules;
    if (query->imported != NULL)
        return query->imported;

    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_CLOSE int fd = fetch(INSIDE_RULES, fault);
    if (fd >= 0 && (storage_read_fd(fd, RULES_BYTES_MAX, &bytes) ||
                    fault_errno(fault, "cannot read this run's rules")))
        query->imported = rules_import(buffer_slice(&bytes), fault);
    return query->imported;
}

void query_free(struct query *query)
{
    policy_release(&query->policy);
    rules_free(query->imported);
    buffer_free(&query->scope);
}
