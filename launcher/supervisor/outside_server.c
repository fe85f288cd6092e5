#include "launcher/supervisor/outside_server.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/supervisor/journal.h"
#include "launcher/supervisor/request_server.h"
#include "launcher/supervisor/runs.h"
#include "logs/format/json.h"
#include "logs/format/timestamp.h"
#include "logs/message.h"
#include "policy/base/storage.h"

enum {
    COMMAND_LINE_MAX = 4096,
    STOPPERS_MAX = 8,
};

struct outside_server {
    struct supervisor *supervisor;
    struct outside_run run;
    struct request_server *requests;
    int folder;
    int suspended_mark;
    int64_t started_ms;
    int stoppers[STOPPERS_MAX]; /* connections of `postern stop` */
    size_t stopper_count;
};

static void add_member(struct buffer *json, const char *key, const char *text)
{
    buffer_printf(json, ",\"%s\":", key);
    if (text != NULL)
        jsonl_add_string(json, slice_of(text));
    else
        buffer_add_text(json, "null");
}

/* Arguments may hold secrets, so they are left out of what is written to the disk. */
static void add_command(struct buffer *json, char *const *words, bool with_arguments)
{
    size_t room = COMMAND_LINE_MAX;

    buffer_add_text(json, ",\"command\":[");
    for (size_t i = 0; words[i] != NULL && room > 0 && (i == 0 || with_arguments); i++) {
        const struct slice word = {words[i], strnlen(words[i], room - 1)};
        buffer_add_text(json, i > 0 ? "," : "");
        jsonl_add_string(json, word);
        room -= word.length + 1;
    }
    buffer_add_byte(json, ']');
}

static void describe(const struct outside_server *server, bool is_suspended, struct buffer *json)
{
    const struct supervisor *supervisor = server->supervisor;
    const struct places *places = &supervisor->launched->places;
    const char *state = server->stopper_count > 0 ? "stopping" : "running";

    buffer_printf(json, "{\"run\":\"%s\",\"pid\":%d", supervisor->run, (int)getpid());
    add_member(json, "state", is_suspended ? "suspended" : state);
    add_member(json, "workspace", places->workspace);
    add_member(json, "workspace_id", places->workspace_id);
    add_command(json, server->run.words, !is_suspended);
    buffer_add_text(json, ",\"started\":\"");
    timestamp_format(server->started_ms, json);
    buffer_add_text(json, "\",\"ports\":");
    publish_describe(server->run.publish, json);
    buffer_printf(json, ",\"refusals\":%" PRIu64 ",\"questions\":%zu}",
                  journal_refusals(supervisor->journal), queue_count(supervisor->queue));
}

static void answer_describe(const struct outside_server *server, int connection)
{
    AUTO_BUFFER struct buffer json = {0};

    describe(server, false, &json);
    if (!json.failed)
        (void)runs_answer(connection, buffer_slice(&json), -1, NULL);
}

static void answer_enter(const struct outside_server *server, int *connection)
{
    struct console *console = server->supervisor->console;
    AUTO_CLOSE int session = -1;
    struct fault fault;

    if (server->stopper_count > 0)
        fault_format(&fault, 0, "run %s is stopping", server->supervisor->run);
    else if (console_has_room_for_mirror(console))
        session = sandbox_enter(server->run.sandbox, &fault);
    else
        fault_format(&fault, 0, "%d commands have entered run %s already: end one of them",
                     CONSOLE_MIRRORS_MAX, server->supervisor->run);
    if (runs_answer(*connection, slice_of(""), session, session < 0 ? &fault : NULL) &&
        session >= 0)
        console_add_mirror(console, storage_take(connection));
}

static void answer_publish(const struct outside_server *server, int connection, struct slice body)
{
    struct port_mapping mapping;
    struct fault fault;

    if (body.length != sizeof(mapping))
        return;
    memcpy(&mapping, body.at, sizeof(mapping));

    const bool is_published = publish_add(server->run.publish, mapping, &fault);
    (void)runs_answer(connection, slice_of(""), -1, is_published ? NULL : &fault);
}

static void answer_stop(struct outside_server *server, int *connection)
{
    struct fault fault;

    if (server->stopper_count == STOPPERS_MAX) {
        fault_format(&fault, 0, "run %s is stopping already", server->supervisor->run);
        (void)runs_answer(*connection, slice_of(""), -1, &fault);
        return;
    }
    if (server->stopper_count == 0) {
        console_say(server->supervisor->console, "ending this run, as postern stop has asked");
        job_end(server->run.job);
    }
    (void)runs_answer(*connection, slice_of(""), -1, NULL);
    server->stoppers[server->stopper_count++] = storage_take(connection);
}

static void on_request(void *context, int connection, struct slice request)
{
    struct outside_server *server = context;
    AUTO_CLOSE int fd = connection;
    const struct slice body = slice_skip(request, 1);
    const char kind = request.at[0];

    /* A caller that gave up on a suspended run has told its user that nothing was done. */
    if (message_has_hung_up(fd) || (kind != RUNS_REVIEW && server->run.sandbox == NULL))
        return;
    if (kind == RUNS_REVIEW)
        queue_review(server->supervisor->queue, fd, body);
    else if (kind == RUNS_DESCRIBE)
        answer_describe(server, fd);
    else if (kind == RUNS_ENTER)
        answer_enter(server, &fd);
    else if (kind == RUNS_PUBLISH)
        answer_publish(server, fd, body);
    else if (kind == RUNS_STOP)
        answer_stop(server, &fd);
}

struct outside_server *outside_server_new(struct supervisor *supervisor, struct fault *fault)
{
    AUTO_CLOSE int folder = runs_open(supervisor->launched->places.state_folder, fault);
    AUTO_CLOSE int listener = folder >= 0 ? runs_listen(folder, supervisor->run, fault) : -1;

    if (listener < 0)
        return NULL;

    struct outside_server *server = calloc(1, sizeof(*server));
    if (server != NULL) {
        *server = (struct outside_server){.supervisor = supervisor,
                                          .folder = storage_take(&folder),
                                          .suspended_mark = -1,
                                          .started_ms = timestamp_now()};
        server->requests =
            request_server_new(supervisor->base, storage_take(&listener), on_request, server);
        if (server->requests != NULL)
            return server;
    }
    outside_server_free(server);
    (void)fault_memory(fault);
    return NULL;
}

void outside_server_attach(struct outside_server *server, struct outside_run run)
{
    if (server != NULL)
        server->run = run;
}

void outside_server_pause(struct outside_server *server, bool paused)
{
    AUTO_BUFFER struct buffer json = {0};

    if (server == NULL)
        return;
    storage_close(&server->suspended_mark);
    if (!paused)
        return;
    describe(server, true, &json);
    server->suspended_mark =
        runs_mark_suspended(server->folder, server->supervisor->run, buffer_slice(&json));
}

void outside_server_free(struct outside_server *server)
{
    if (server == NULL)
        return;
    runs_remove(server->folder, server->supervisor->run);
    request_server_free(server->requests);
    while (server->stopper_count > 0)
        storage_close(&server->stoppers[--server->stopper_count]);
    storage_close(&server->folder);
    free(server);
}
