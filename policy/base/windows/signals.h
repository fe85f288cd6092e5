/* Turns Windows' events into signals. posix/processes.h says which. */
#pragma once

/* Calls the signal's handler on this thread. False if it has none and is not ignored. */
bool signals_deliver(int number);

bool signals_watch_console(void);
