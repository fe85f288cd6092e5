#include "launcher/approval/review_socket.h"

#include "launcher/supervisor/runs.h"
#include "logs/message.h"
#include "policy/base/storage.h"

static bool exchange(int folder, const char *run, const struct review_request *request, void *reply,
                     size_t size)
{
    const struct slice body = {(const char *)request, sizeof(*request)};
    struct fault ignored;
    AUTO_CLOSE int fd = runs_send(folder, run, RUNS_REVIEW, body, &ignored);

    return fd >= 0 && message_receive(fd, reply, size, NULL) == (ssize_t)size;
}

bool review_socket_next(int folder, const char *run, uint32_t after, struct question *question)
{
    const struct review_request request = {.id = after};

    if (!exchange(folder, run, &request, question, sizeof(*question)))
        return false;
    question->subject[sizeof(question->subject) - 1] = '\0';
    question->text[sizeof(question->text) - 1] = '\0';
    return question->id > after;
}

bool review_socket_answer(int folder, const char *run, uint32_t id, enum choice choice)
{
    const struct review_request request = {.id = id, .is_answer = 1, .choice = (uint8_t)choice};
    uint8_t was_waiting = 0;

    return exchange(folder, run, &request, &was_waiting, sizeof(was_waiting)) && was_waiting;
}
