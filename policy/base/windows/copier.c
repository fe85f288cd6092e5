#include "policy/base/windows/copier.h"

#include <stdatomic.h>

#include "policy/base/storage.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/wide.h"

enum {
    STEP = 16384,
    END_OF_INPUT = 0x1a, /* Ctrl-Z, at the start of a line */
};

struct copier {
    int from, to;
    HANDLE thread;
    atomic_uint references; /* the caller's and the thread's */
    atomic_uint steps;      /* odd during a write */
};

static void close_ends(const struct copier *copier)
{
    if (copier->from > STDERR_FILENO)
        (void)close(copier->from);
    if (copier->to > STDERR_FILENO)
        (void)close(copier->to);
}

static void release(struct copier *copier)
{
    if (atomic_fetch_sub(&copier->references, 1) == 1)
        free(copier);
}

static bool pass_on(struct copier *copier, struct slice bytes)
{
    copier->steps++;

    const bool is_written = storage_write_fd(copier->to, bytes);
    copier->steps++;
    return is_written;
}

/* Reading a console as a file would give its code page, and not UTF-8. */
static bool copy_typed_line(struct copier *copier)
{
    AUTO_BUFFER struct buffer text = {0};
    wchar_t line[STEP];
    DWORD count;

    if (!ReadConsoleW(descriptor_handle(copier->from), line, STEP, &count, NULL))
        return false;
    if (count == 0)
        return GetLastError() == ERROR_OPERATION_ABORTED; /* by Ctrl-C */
    wide_add(&text, line, count);
    return line[0] != END_OF_INPUT && !text.failed && pass_on(copier, buffer_slice(&text));
}

static bool copy_bytes(struct copier *copier)
{
    char bytes[STEP];
    const ssize_t count = read(copier->from, bytes, sizeof(bytes));

    return count > 0 && pass_on(copier, (struct slice){bytes, (size_t)count});
}

static DWORD WINAPI copy(void *context)
{
    struct copier *copier = context;
    const bool is_typed = isatty(copier->from);

    while (is_typed ? copy_typed_line(copier) : copy_bytes(copier))
        continue;
    close_ends(copier);
    release(copier);
    return 0;
}

struct copier *copier_start(int from, int to)
{
    const struct copier model = {.from = from, .to = to, .references = 2};
    struct copier *copier = malloc(sizeof(*copier));

    if (copier != NULL) {
        *copier = model;
        copier->thread = CreateThread(NULL, 0, copy, copier, 0, NULL);
        if (copier->thread != NULL)
            return copier;
    }
    close_ends(&model);
    free(copier);
    return NULL;
}

void copier_finish(struct copier *copier, DWORD idle_ms)
{
    unsigned before;

    if (copier == NULL)
        return;
    do
        before = copier->steps;
    while (idle_ms > 0 && WaitForSingleObject(copier->thread, idle_ms) == WAIT_TIMEOUT &&
           (before % 2 == 1 || copier->steps != before));
    (void)CloseHandle(copier->thread);
    release(copier);
}
