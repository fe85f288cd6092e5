#include "policy/base/windows/named_pipe.h"

#include "policy/base/clock.h"
#include "policy/base/windows/wide.h"

#define HEAD_SIZE offsetof(struct named_pipe_message, bytes)

HANDLE named_pipe_connect(const char *name, DWORD patience_ms)
{
    const int64_t deadline = clock_now_ms() + patience_ms;
    DWORD mode = PIPE_READMODE_MESSAGE;
    wchar_t wide[NAMED_PIPE_NAME_SIZE];
    HANDLE pipe;

    if (!wide_from_text(name, wide, COUNT_OF(wide)))
        return NULL;
    /* A busy server soon has another instance. WaitNamedPipe needs rights a container lacks. */
    while ((pipe = CreateFileW(wide, NAMED_PIPE_RIGHTS, 0, NULL, OPEN_EXISTING,
                               FILE_FLAG_OVERLAPPED, NULL)) == INVALID_HANDLE_VALUE) {
        if (GetLastError() != ERROR_PIPE_BUSY || clock_now_ms() >= deadline) {
            errno = GetLastError() == ERROR_PIPE_BUSY ? EAGAIN : wide_errno(GetLastError());
            return NULL;
        }
        Sleep(1);
    }
    if (SetNamedPipeHandleState(pipe, &mode, NULL, NULL))
        return pipe;
    (void)wide_fail();
    (void)CloseHandle(pipe);
    return NULL;
}

/* Waits for an operation that was just begun, and closes its event. Returns the error, or 0. */
static DWORD finish(HANDLE pipe, bool is_done, OVERLAPPED *operation, DWORD patience_ms,
                    DWORD *count)
{
    DWORD error = is_done || GetLastError() == ERROR_IO_PENDING ? 0 : GetLastError();

    if (error == 0 && WaitForSingleObject(operation->hEvent, patience_ms) != WAIT_OBJECT_0)
        (void)CancelIoEx(pipe, operation);
    if (error == 0 && !GetOverlappedResult(pipe, operation, count, TRUE))
        error = GetLastError();
    if (operation->hEvent != NULL)
        (void)CloseHandle(operation->hEvent);
    errno = error == ERROR_OPERATION_ABORTED ? EAGAIN
            : error == ERROR_MORE_DATA       ? EMSGSIZE
                                             : wide_errno(error);
    return error;
}

bool named_pipe_send(HANDLE pipe, const struct named_pipe_message *message, size_t length,
                     DWORD patience_ms)
{
    OVERLAPPED operation = {.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    const bool is_done = operation.hEvent != NULL &&
                         WriteFile(pipe, message, (DWORD)(HEAD_SIZE + length), NULL, &operation);
    DWORD count;

    return finish(pipe, is_done, &operation, patience_ms, &count) == 0;
}

ssize_t named_pipe_receive(HANDLE pipe, struct named_pipe_message *message, DWORD patience_ms)
{
    OVERLAPPED operation = {.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    const bool is_done =
        operation.hEvent != NULL && ReadFile(pipe, message, sizeof(*message), NULL, &operation);
    DWORD count = 0;
    const DWORD error = finish(pipe, is_done, &operation, patience_ms, &count);

    if (error != 0)
        return error == ERROR_BROKEN_PIPE ? 0 : -1;
    errno = EPROTO;
    if (count <= HEAD_SIZE || message->handle_count > NAMED_PIPE_HANDLES_MAX)
        return -1;
    return (ssize_t)(count - HEAD_SIZE);
}
