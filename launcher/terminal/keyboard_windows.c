#include "launcher/terminal/keyboard_windows.h"

#include <sys/socket.h>

#include "policy/base/storage.h"
#include "policy/base/windows/signals.h"
#include "policy/base/windows/wide.h"

enum {
    EVENTS_MAX = 256
};

/* A character of two units comes as two events, so the first may have to wait in `units`. */
static bool pass_events(const struct keyboard *keyboard, wchar_t units[1 + EVENTS_MAX],
                        size_t *held)
{
    AUTO_BUFFER struct buffer text = {0};
    INPUT_RECORD events[EVENTS_MAX];
    size_t count = *held;
    DWORD event_count;

    if (!ReadConsoleInputW(keyboard->input, events, EVENTS_MAX, &event_count))
        return false;
    for (const INPUT_RECORD *event = events; event < events + event_count; event++) {
        const KEY_EVENT_RECORD *key = &event->Event.KeyEvent;

        if (event->EventType == WINDOW_BUFFER_SIZE_EVENT)
            (void)signals_deliver(SIGWINCH);
        else if (event->EventType == KEY_EVENT && key->bKeyDown && key->uChar.UnicodeChar != 0)
            units[count++] = key->uChar.UnicodeChar;
    }
    *held = count > 0 && IS_HIGH_SURROGATE(units[count - 1]);
    wide_add(&text, units, count - *held);
    if (*held > 0)
        units[0] = units[count - 1];
    return !text.failed && storage_write_fd(keyboard->writer, buffer_slice(&text));
}

static DWORD WINAPI pass_keys(void *context)
{
    const struct keyboard *keyboard = context;
    const HANDLE either[] = {keyboard->stop, keyboard->input};
    wchar_t units[1 + EVENTS_MAX];
    size_t held = 0;

    while (WaitForMultipleObjects(2, either, FALSE, INFINITE) == WAIT_OBJECT_0 + 1 &&
           pass_events(keyboard, units, &held))
        continue;
    (void)shutdown(keyboard->writer, SHUT_WR);
    return 0;
}

bool keyboard_open(struct keyboard *keyboard)
{
    HANDLE input = CreateFileW(L"CONIN$", GENERIC_READ | GENERIC_WRITE,
                               FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_EXISTING, 0, NULL);
    int ends[2] = {-1, -1};

    if (input == INVALID_HANDLE_VALUE)
        return false;
    if (!GetConsoleMode(input, &keyboard->saved_mode)) {
        (void)CloseHandle(input);
        return false;
    }
    keyboard->input = input;
    keyboard->stop = CreateEventW(NULL, TRUE, FALSE, NULL);

    const bool has_pair = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0;
    keyboard->keys = ends[0];
    keyboard->writer = ends[1];
    if (has_pair && keyboard->stop != NULL && fcntl(keyboard->keys, F_SETFL, O_NONBLOCK) == 0 &&
        SetConsoleMode(input, ENABLE_VIRTUAL_TERMINAL_INPUT | ENABLE_WINDOW_INPUT))
        keyboard->thread = CreateThread(NULL, 0, pass_keys, keyboard, 0, NULL);
    if (keyboard->thread != NULL)
        return true;
    keyboard_close(keyboard);
    return false;
}

void keyboard_close(struct keyboard *keyboard)
{
    if (keyboard->input == NULL)
        return;
    /* The thread is waiting either to write, which this ends, or for a key. */
    storage_close(&keyboard->keys);
    if (keyboard->thread != NULL && SetEvent(keyboard->stop)) {
        (void)WaitForSingleObject(keyboard->thread, INFINITE);
        (void)CloseHandle(keyboard->thread);
    }
    if (keyboard->stop != NULL)
        (void)CloseHandle(keyboard->stop);
    storage_close(&keyboard->writer);
    (void)FlushConsoleInputBuffer(keyboard->input);
    (void)SetConsoleMode(keyboard->input, keyboard->saved_mode);
    (void)CloseHandle(keyboard->input);
    *keyboard = KEYBOARD_CLOSED;
}
