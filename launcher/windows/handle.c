#include "launcher/windows/handle.h"

#include "policy/base/windows/wide.h"

enum {
    STACK_BYTES = 256 << 10
};

void handle_close(HANDLE *handle)
{
    const DWORD error = GetLastError();

    if (handle_is_open(*handle))
        (void)CloseHandle(*handle);
    *handle = NULL;
    SetLastError(error);
}

HANDLE handle_take(HANDLE *handle)
{
    HANDLE taken = *handle;

    *handle = NULL;
    return taken;
}

HANDLE handle_start_thread(LPTHREAD_START_ROUTINE function, void *context)
{
    return CreateThread(NULL, STACK_BYTES, function, context, STACK_SIZE_PARAM_IS_A_RESERVATION,
                        NULL);
}

HANDLE handle_take_slot(HANDLE slots)
{
    HANDLE self = GetCurrentProcess();
    AUTO_HANDLE HANDLE slot = NULL;

    return DuplicateHandle(self, slots, self, &slot, 0, FALSE, DUPLICATE_SAME_ACCESS) &&
                   WaitForSingleObject(slot, 0) == WAIT_OBJECT_0
               ? handle_take(&slot)
               : NULL;
}

void handle_return_slot(HANDLE *slot)
{
    if (*slot != NULL)
        (void)ReleaseSemaphore(*slot, 1, NULL);
    handle_close(slot);
}

bool handle_fail(struct fault *fault, const char *step)
{
    const DWORD error = GetLastError();
    AUTO_BUFFER struct buffer text = {0};
    wchar_t wide[FAULT_MAX / 4];
    DWORD count = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS |
                                     FORMAT_MESSAGE_MAX_WIDTH_MASK,
                                 NULL, error, 0, wide, COUNT_OF(wide), NULL);

    while (count > 0 && wcschr(L" .\r\n", wide[count - 1]) != NULL)
        count--;
    wide_add(&text, wide, count);
    return fault_set(fault, "%s: %s (Windows error %lu)", step, buffer_text(&text), error);
}
