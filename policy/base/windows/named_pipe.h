/*
 * The named pipes that lead out of a sandbox, from which no socket outside can be reached. They are
 * overlapped, and keep the bounds of each message.
 */
#pragma once

#include "policy/base/slice.h"

#define NAMED_PIPE_PREFIX "\\\\.\\pipe\\"

/* What a client needs. Unlike GENERIC_WRITE, it does not let one pose as the server. */
#define NAMED_PIPE_RIGHTS (FILE_GENERIC_READ | FILE_WRITE_DATA | FILE_WRITE_ATTRIBUTES)

enum {
    NAMED_PIPE_NAME_SIZE = 80,
    NAMED_PIPE_BYTES_MAX = 16384,
    NAMED_PIPE_HANDLES_MAX = 3,
};

/* Only the supervisor sends handles, which it has already copied into the other process. */
struct named_pipe_message {
    uint32_t handle_count;
    int32_t handles[NAMED_PIPE_HANDLES_MAX];
    char bytes[NAMED_PIPE_BYTES_MAX];
};

/* All fail with errno set, and with EAGAIN once `patience_ms` have passed. */

HANDLE named_pipe_connect(const char *name, DWORD patience_ms);

bool named_pipe_send(HANDLE pipe, const struct named_pipe_message *message, size_t length,
                     DWORD patience_ms);

/* Returns the number of bytes, 0 at the end, or -1. */
ssize_t named_pipe_receive(HANDLE pipe, struct named_pipe_message *message, DWORD patience_ms);
