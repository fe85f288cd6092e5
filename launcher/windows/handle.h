/* What every call into Windows needs: closing a handle, and putting an error into words. */
#pragma once

#include "policy/base/fault.h"

/* For a local handle that starts as NULL, or as what any call returned. */
#define AUTO_HANDLE __attribute__((cleanup(handle_close)))

static inline bool handle_is_open(HANDLE handle)
{
    return handle != NULL && handle != INVALID_HANDLE_VALUE;
}

/* Closes `*handle` if it is open, and sets it to NULL. Keeps the last error. */
void handle_close(HANDLE *handle);

/* Moves a handle out of its owner. */
HANDLE handle_take(HANDLE *handle);

/* Runs a function on a thread with a small stack. Returns the thread's handle, or NULL. */
HANDLE handle_start_thread(LPTHREAD_START_ROUTINE function, void *context);

/*
 * Takes one count of a semaphore that bounds some threads, or returns NULL if none is left. The
 * result is a handle of its own, so a thread that outlives the semaphore's owner can return it.
 */
HANDLE handle_take_slot(HANDLE slots);
void handle_return_slot(HANDLE *slot);

/* Sets a fault to "STEP: " and the text and number of GetLastError. Returns false. */
bool handle_fail(struct fault *fault, const char *step);
