#include "policy/base/windows/pseudo_console.h"

#include <sys/socket.h>

#include "policy/base/fd.h"
#include "policy/base/storage.h"
#include "policy/base/windows/descriptor.h"

/* No UTF-8 has this byte. A COORD follows it. */
#define RESIZE '\xff'

enum {
    STEP = 16384,
    INHERIT_CURSOR = 1,
};

/* The caller and each thread hold a reference. */
struct pseudo_console {
    LONG references;
    SRWLOCK lock; /* for `handle`, which one thread resizes and another closes */
    HPCON handle;
    int keys, output; /* pipes, to the console and from it */
    int socket;       /* the far end of the master, or -1 */
};

static DWORD release(struct pseudo_console *console)
{
    if (InterlockedDecrement(&console->references) == 0) {
        storage_close(&console->keys);
        storage_close(&console->output);
        storage_close(&console->socket);
        free(console);
    }
    return 0;
}

static bool start_thread(LPTHREAD_START_ROUTINE function, struct pseudo_console *console)
{
    (void)InterlockedIncrement(&console->references);

    HANDLE thread = CreateThread(NULL, 0, function, console, 0, NULL);
    if (thread == NULL)
        (void)InterlockedDecrement(&console->references);
    return thread != NULL && CloseHandle(thread);
}

/* It reads on when nobody listens, since a console that cannot write cannot be closed. */
static DWORD WINAPI pass_output(void *context)
{
    struct pseudo_console *console = context;
    bool is_heard = console->socket >= 0;
    char bytes[STEP];

    for (ssize_t count; (count = read(console->output, bytes, sizeof(bytes))) > 0;)
        is_heard =
            is_heard && storage_write_fd(console->socket, (struct slice){bytes, (size_t)count});
    if (console->socket >= 0)
        (void)shutdown(console->socket, SHUT_WR);
    return release(console);
}

static void resize(struct pseudo_console *console, const char *bytes)
{
    COORD size;

    memcpy(&size, bytes, sizeof(size));
    AcquireSRWLockExclusive(&console->lock);
    if (console->handle != NULL)
        (void)ResizePseudoConsole(console->handle, size);
    ReleaseSRWLockExclusive(&console->lock);
}

static DWORD WINAPI pass_keys(void *context)
{
    struct pseudo_console *console = context;
    AUTO_BUFFER struct buffer held = {0};
    char bytes[STEP];

    for (ssize_t count; !held.failed && (count = read(console->socket, bytes, STEP)) > 0;) {
        buffer_add(&held, (struct slice){bytes, (size_t)count});
        while (held.length > (held.length > 0 && held.at[0] == RESIZE ? sizeof(COORD) : 0)) {
            struct slice rest = buffer_slice(&held), keys;

            (void)slice_cut(&rest, RESIZE, &keys);
            if (keys.length > 0)
                (void)storage_write_fd(console->keys, keys);
            else
                resize(console, held.at + 1);
            buffer_consume(&held, keys.length > 0 ? keys.length : 1 + sizeof(COORD));
        }
    }
    return release(console);
}

static COORD coordinates_of(struct winsize size)
{
    return (COORD){(SHORT)size.ws_col, (SHORT)size.ws_row};
}

static bool create(struct pseudo_console *console, struct winsize size, DWORD flags)
{
    int keys[2], output[2];

#ifdef POSTERN_TEST_HOOKS
    /* Wine's console ends at once if it is asked to inherit the cursor. */
    if (getenv("POSTERN_TEST_PLAIN_CONSOLE") != NULL)
        flags = 0;
#endif
    if (!fd_pipe(keys, 0))
        return false;
    AUTO_CLOSE int its_input = keys[0];
    console->keys = keys[1];
    if (!fd_pipe(output, 0))
        return false;
    AUTO_CLOSE int its_output = output[1];
    console->output = output[0];

    const HRESULT result =
        CreatePseudoConsole(coordinates_of(size), descriptor_handle(its_input),
                            descriptor_handle(its_output), flags, &console->handle);
    SetLastError((DWORD)result);
    return SUCCEEDED(result);
}

struct pseudo_console *pseudo_console_new(struct winsize size, int *master)
{
    struct pseudo_console *console = malloc(sizeof(*console));
    int ends[2] = {-1, -1};

    if (console == NULL || (master != NULL && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)) {
        free(console);
        return NULL;
    }
    *console = (struct pseudo_console){1, SRWLOCK_INIT, NULL, -1, -1, ends[1]};
    if (create(console, size, master != NULL ? INHERIT_CURSOR : 0) &&
        start_thread(pass_output, console) &&
        (master == NULL || start_thread(pass_keys, console))) {
        if (master != NULL)
            *master = ends[0];
        return console;
    }

    const DWORD error = GetLastError();
    storage_close(&ends[0]);
    pseudo_console_close(console);
    SetLastError(error);
    return NULL;
}

HPCON pseudo_console_handle(const struct pseudo_console *console)
{
    return console->handle;
}

void pseudo_console_add_resize(struct buffer *typed, struct winsize size)
{
    const COORD coordinates = coordinates_of(size);

    buffer_add_byte(typed, RESIZE);
    buffer_add(typed, (struct slice){(const char *)&coordinates, sizeof(coordinates)});
}

void pseudo_console_interrupt(const struct pseudo_console *console)
{
    (void)storage_write_fd(console->keys, slice_of("\3"));
}

static DWORD WINAPI close_console(void *context)
{
    struct pseudo_console *console = context;

    AcquireSRWLockExclusive(&console->lock);
    HPCON handle = console->handle;
    console->handle = NULL;
    ReleaseSRWLockExclusive(&console->lock);
    if (handle != NULL)
        ClosePseudoConsole(handle);
    return release(console);
}

/* Closing waits for the last output to be read, which may be the caller's job. */
void pseudo_console_close(struct pseudo_console *console)
{
    if (console == NULL)
        return;
    (void)start_thread(close_console, console);
    (void)release(console);
}
