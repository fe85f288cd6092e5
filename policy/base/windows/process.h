/* Starts programs, for posix_spawn and for those who call CreateProcess themselves. */
#pragma once

#include "policy/base/fault.h"
#include "policy/base/windows/quoting.h"

/* What CreateProcess is given. For a batch file the program is the system's cmd.exe. */
struct process_command {
    wchar_t program[PATH_MAX];
    wchar_t line[QUOTING_LINE_MAX + 1];
};

/* `program` is a path, and `words` ends with NULL. */
bool process_command(const char *program, char *const *words, struct process_command *command,
                     struct fault *fault);

/*
 * The block for CREATE_UNICODE_ENVIRONMENT, which the caller frees. Of names that differ only in
 * case, the last is kept. NULL with errno set.
 */
wchar_t *process_environment(char *const *variables);

struct process_request {
    const char *program;
    char *const *words, *const *variables;
    const char *folder; /* NULL for the current one */
    int streams[3];     /* -1 for NUL; nothing else is inherited */
    DWORD flags;        /* for CreateProcess */
    DWORD job_limits;   /* JOB_OBJECT_LIMIT_ flags; the limit on processes is one */
};

/* Starts a child that waitpid and kill know, in a job of its own. -1 with errno set. */
pid_t process_start(const struct process_request *request);
