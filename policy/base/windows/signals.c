#include "policy/base/windows/signals.h"

#include <stdatomic.h>

enum {
    /* Windows ends a process about this long after its console closes, or its handler returns. */
    CLOSING_MS = 5000
};

typedef void (*signal_handler)(int number);
static _Atomic signal_handler handlers[NSIG];

/* This takes the place of the C library's, which knows few signals. libevent calls it too. */
signal_handler signal(int number, signal_handler handler)
{
    if (number > 0 && number < NSIG)
        return atomic_exchange(&handlers[number], handler);
    errno = EINVAL;
    return SIG_ERR;
}

bool signals_deliver(int number)
{
    const signal_handler handler = handlers[number];

    if (handler != SIG_DFL && handler != SIG_IGN)
        handler(number);
    return handler != SIG_DFL;
}

static BOOL WINAPI on_console_event(DWORD event)
{
    const bool is_handled = signals_deliver(event == CTRL_C_EVENT ? SIGINT : SIGTERM);

    if (is_handled && event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT)
        Sleep(CLOSING_MS);
    return is_handled;
}

bool signals_watch_console(void)
{
    return SetConsoleCtrlHandler(on_console_event, TRUE);
}

int sigemptyset(sigset_t *set)
{
    *set = 0;
    return 0;
}

int sigfillset(sigset_t *set)
{
    *set = ~(sigset_t)0;
    return 0;
}

int sigaddset(sigset_t *set, int number)
{
    *set |= (sigset_t)1 << number;
    return 0;
}

int sigismember(const sigset_t *set, int number)
{
    return (*set >> number & 1) != 0;
}

const char *strsignal(int number)
{
    switch (number) {
    case SIGINT:
        return "Interrupt";
    case SIGKILL:
        return "Killed";
    case SIGSEGV:
        return "Crashed";
    case SIGTERM:
        return "Terminated";
    default:
        return "Unknown signal";
    }
}
