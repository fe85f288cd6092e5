#include "launcher/supervisor/inside_server.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/approval/escalation.h"
#include "launcher/supervisor/journal.h"
#include "launcher/supervisor/request_server.h"
#include "launcher/workspace/workspace.h"
#include "logs/check.h"
#include "logs/inside.h"
#include "logs/message.h"
#include "policy/base/fd.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"

_Static_assert((size_t)SERVER_REQUEST_MAX == (size_t)INSIDE_MESSAGE_MAX, "one limit on both sides");

/*
 * The command could ask for the log again and again and keep each copy, which is charged to the
 * supervisor's memory. So only the latest large copies keep their content.
 */
enum {
    LARGE_COPY_BYTES = 65536,
    LARGE_COPIES_MAX = 16
};

struct inside_server {
    struct supervisor *supervisor;
    const struct view *view;
    struct workspace *next; /* what a new launch would get; NULL until that is asked about */
    struct request_server *server;
    struct escalations *escalations;
    int large_copies[LARGE_COPIES_MAX];
    size_t large_count; /* of all that were made; the latest are kept */
};

/* What a request is answered with: text, and perhaps a file. */
struct answer {
    struct buffer text;
    int file;
};

/* A copy, so that the sandbox holds nothing that the supervisor reads again. */
static enum status attach(struct answer *answer, struct slice content)
{
    answer->file = fd_scratch();
    if (answer->file >= 0 && storage_write_fd(answer->file, content) &&
        lseek(answer->file, 0, SEEK_SET) == 0)
        return STATUS_OK;
    storage_close(&answer->file);
    buffer_add_text(&answer->text, "the supervisor is short of memory or descriptors");
    return STATUS_FAILED;
}

static enum status answer_rules(const struct inside_server *inside, struct answer *answer)
{
    AUTO_BUFFER struct buffer rules = {0};

    rules_export(inside->supervisor->policy->network.rules, &rules);
    return rules.failed ? STATUS_FAILED : attach(answer, buffer_slice(&rules));
}

/* The view of the policy now in force, if it may differ from the sandbox's. Otherwise NULL. */
static const struct view *next_view(struct inside_server *inside)
{
    const struct supervisor *supervisor = inside->supervisor;
    AUTO_BUFFER struct buffer keys = {0};
    struct fault ignored;

    policy_add_deferred_keys(supervisor->launched, supervisor->policy, &keys);
    if (keys.length > 0 && inside->next == NULL)
        inside->next = workspace_open(supervisor->policy, &ignored);
    return inside->next != NULL ? inside->next->view : NULL;
}

static enum status answer_path(struct inside_server *inside, struct slice body, bool write,
                               struct answer *answer)
{
    char path[PATH_MAX];

    if (!slice_copy(body, path, sizeof(path)) || !path_is_absolute(path) ||
        strlen(path) != body.length) {
        buffer_add_text(&answer->text, "that is not an absolute path");
        return STATUS_USAGE;
    }

    AUTO_BUFFER struct buffer now = {0};
    AUTO_BUFFER struct buffer later = {0};
    const struct view *next = next_view(inside);
    const bool may = workspace_check(inside->view, path, write, true, &now);
    const bool will = next != NULL ? workspace_check(next, path, write, true, &later) : may;

    if (may || !will)
        buffer_add(&answer->text, buffer_slice(&now));
    if (may != will)
        buffer_printf(&answer->text, "%s: the rules have changed, and %s it from the next launch\n",
                      may ? "note" : "refused", may ? "refuse" : "allow");
    answer->text.failed |= now.failed;
    return may ? STATUS_OK : STATUS_FAILED;
}

static enum status answer_request(struct inside_server *inside, char kind, struct slice body,
                                  struct answer *answer)
{
    switch (kind) {
    case INSIDE_LOG:
        return attach(answer, journal_lines(inside->supervisor->journal));
    case INSIDE_RULES:
        return answer_rules(inside, answer);
    case INSIDE_CHECK:
        return check_host(inside->supervisor->policy, NULL, body, &answer->text);
    case INSIDE_CHECK_READ:
    case INSIDE_CHECK_WRITE:
        return answer_path(inside, body, kind == INSIDE_CHECK_WRITE, answer);
    default:
        buffer_add_text(&answer->text, "unknown request");
        return STATUS_USAGE;
    }
}

/*
 * Keeps a descriptor of a large copy, and truncates the oldest one, even if the sandbox still has
 * it open.
 */
static void keep_copy(struct inside_server *inside, int *file)
{
    int *slot = &inside->large_copies[inside->large_count % LARGE_COPIES_MAX];
    struct stat status;

    if (*file < 0 || (fstat(*file, &status) == 0 && status.st_size <= LARGE_COPY_BYTES))
        return;
    if (inside->large_count++ >= LARGE_COPIES_MAX) {
        if (ftruncate(*slot, 0) != 0)
            console_say(inside->supervisor->console, "cannot free a copy of the log: %s",
                        strerror(errno));
        storage_close(slot);
    }
    *slot = storage_take(file);
}

static void on_request(void *context, int connection, struct slice request)
{
    struct inside_server *inside = context;
    struct answer answer = {.file = -1};

    if (request.at[0] == INSIDE_ESCALATE) {
        escalations_accept(inside->escalations, connection, slice_skip(request, 1));
        return;
    }
    buffer_add_byte(&answer.text, 0);

    const enum status status =
        answer_request(inside, request.at[0], slice_skip(request, 1), &answer);
    const int file = answer.file;

    /*
     * This looks at the file's size, so it comes before the sandbox gets the file and can change
     * that.
     */
    keep_copy(inside, &answer.file);
    if (!answer.text.failed) {
        answer.text.at[0] = (char)status;
        buffer_truncate(&answer.text, INSIDE_MESSAGE_MAX);
        /* A failed send only means that the caller has gone or is not reading. */
        (void)message_send(connection, buffer_slice(&answer.text), &file, file >= 0);
    }
    buffer_free(&answer.text);
    storage_close(&answer.file);
    storage_close(&connection);
}

struct inside_server *inside_server_new(struct supervisor *supervisor, const struct view *view,
                                        int listener)
{
    struct inside_server *inside = calloc(1, sizeof(*inside));

    if (inside == NULL) {
        storage_close(&listener);
        return NULL;
    }
    *inside = (struct inside_server){
        .supervisor = supervisor,
        .view = view,
        .server = request_server_new(supervisor->base, listener, on_request, inside),
        .escalations = escalations_new(supervisor),
    };
    if (inside->server != NULL && inside->escalations != NULL)
        return inside;
    inside_server_free(inside);
    return NULL;
}

void inside_server_reload(struct inside_server *inside)
{
    if (inside == NULL)
        return;
    workspace_free(inside->next);
    inside->next = NULL;
}

void inside_server_free(struct inside_server *inside)
{
    if (inside == NULL)
        return;
    request_server_free(inside->server);
    workspace_free(inside->next);
    escalations_free(inside->escalations);
    for (size_t i = 0; i < inside->large_count && i < LARGE_COPIES_MAX; i++)
        storage_close(&inside->large_copies[i]);
    free(inside);
}
