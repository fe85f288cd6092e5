#include "launcher/supervisor/inquiries.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/approval/escalation.h"
#include "launcher/supervisor/journal.h"
#include "launcher/supervisor/server.h"
#include "logs/check.h"
#include "logs/inside.h"
#include "logs/message.h"
#include "policy/config/storage.h"
#include "policy/files/plan.h"

_Static_assert((size_t)SERVER_REQUEST_MAX == (size_t)INSIDE_MESSAGE_MAX, "one limit on both sides");

/* A copy's memory is charged to the supervisor for as long as the sandbox holds it. */
enum {
    LARGE_COPY_BYTES = 65536,
    LARGE_COPIES_MAX = 16
};

struct inquiries {
    struct supervisor *supervisor;
    const struct plan *plan;
    struct server *server;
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
    answer->file = memfd_create("postern", MFD_CLOEXEC);
    if (answer->file >= 0 && storage_write_fd(answer->file, content) &&
        lseek(answer->file, 0, SEEK_SET) == 0)
        return STATUS_OK;
    storage_close(&answer->file);
    buffer_add_text(&answer->text, "the supervisor is short of memory or descriptors");
    return STATUS_FAILED;
}

static enum status answer_rules(const struct inquiries *inquiries, struct answer *answer)
{
    AUTO_BUFFER struct buffer rules = {0};

    rules_export(inquiries->supervisor->policy->network.rules, &rules);
    return rules.failed ? STATUS_FAILED : attach(answer, buffer_slice(&rules));
}

static enum status answer_path(const struct inquiries *inquiries, struct slice body, bool write,
                               struct answer *answer)
{
    char path[PATH_MAX];

    if (!slice_copy(body, path, sizeof(path)) || path[0] != '/' || strlen(path) != body.length) {
        buffer_add_text(&answer->text, "that is not an absolute path");
        return STATUS_USAGE;
    }
    return plan_check(inquiries->plan, path, write, true, &answer->text) ? STATUS_OK
                                                                         : STATUS_FAILED;
}

static enum status answer_request(const struct inquiries *inquiries, char kind, struct slice body,
                                  struct answer *answer)
{
    switch (kind) {
    case INSIDE_LOG:
        return attach(answer, journal_lines(inquiries->supervisor->journal));
    case INSIDE_RULES:
        return answer_rules(inquiries, answer);
    case INSIDE_CHECK:
        return check_host(inquiries->supervisor->policy, NULL, body, &answer->text);
    case INSIDE_CHECK_READ:
    case INSIDE_CHECK_WRITE:
        return answer_path(inquiries, body, kind == INSIDE_CHECK_WRITE, answer);
    default:
        buffer_add_text(&answer->text, "unknown request");
        return STATUS_USAGE;
    }
}

/* Takes `*file` if it is large, and empties the oldest such copy under whoever still holds it. */
static void keep_copy(struct inquiries *inquiries, int *file)
{
    int *slot = &inquiries->large_copies[inquiries->large_count % LARGE_COPIES_MAX];
    struct stat status;

    if (*file < 0 || (fstat(*file, &status) == 0 && status.st_size <= LARGE_COPY_BYTES))
        return;
    if (inquiries->large_count++ >= LARGE_COPIES_MAX) {
        if (ftruncate(*slot, 0) != 0)
            console_say(inquiries->supervisor->console, "cannot free a copy of the log: %s",
                        strerror(errno));
        storage_close(slot);
    }
    *slot = storage_take(file);
}

static void on_request(void *context, int connection, struct slice request)
{
    struct inquiries *inquiries = context;
    struct answer answer = {.file = -1};

    if (request.at[0] == INSIDE_ESCALATE) {
        escalations_request(inquiries->escalations, connection, slice_skip(request, 1));
        return;
    }
    buffer_add_byte(&answer.text, 0);

    const enum status status =
        answer_request(inquiries, request.at[0], slice_skip(request, 1), &answer);
    const int file = answer.file;

    /* Before it is sent, since the sandbox can change its size. */
    keep_copy(inquiries, &answer.file);
    if (!answer.text.failed) {
        answer.text.at[0] = (char)status;
        buffer_truncate(&answer.text, INSIDE_MESSAGE_MAX);
        /* A caller that has gone, or does not read, loses its answer and nothing else. */
        (void)message_send(connection, buffer_slice(&answer.text), &file, file >= 0);
    }
    buffer_free(&answer.text);
    storage_close(&answer.file);
    storage_close(&connection);
}

struct inquiries *inquiries_new(struct supervisor *supervisor, const struct plan *plan,
                                int listener)
{
    struct inquiries *inquiries = calloc(1, sizeof(*inquiries));

    if (inquiries == NULL) {
        storage_close(&listener);
        return NULL;
    }
    *inquiries = (struct inquiries){
        .supervisor = supervisor,
        .plan = plan,
        .server = server_new(supervisor->base, listener, on_request, inquiries),
        .escalations = escalations_new(supervisor),
    };
    if (inquiries->server != NULL && inquiries->escalations != NULL)
        return inquiries;
    inquiries_free(inquiries);
    return NULL;
}

void inquiries_free(struct inquiries *inquiries)
{
    if (inquiries == NULL)
        return;
    server_free(inquiries->server);
    escalations_free(inquiries->escalations);
    for (size_t i = 0; i < inquiries->large_count && i < LARGE_COPIES_MAX; i++)
        storage_close(&inquiries->large_copies[i]);
    free(inquiries);
}
