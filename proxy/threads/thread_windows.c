#include "policy/base/windows/wide.h"
#include "proxy/threads/thread.h"

enum {
    NAME_SIZE = 32
};

/* MinGW has no import for this call. */
void thread_name(const char *name)
{
    HRESULT(WINAPI * describe)(HANDLE, const wchar_t *);
    const FARPROC found = GetProcAddress(GetModuleHandleW(L"kernelbase"), "SetThreadDescription");
    wchar_t wide[NAME_SIZE];

    memcpy(&describe, &found, sizeof(describe));
    if (found != NULL && wide_from_text(name, wide, NAME_SIZE))
        (void)describe(GetCurrentThread(), wide);
}

size_t thread_cores(void)
{
    DWORD_PTR own, all;

    return GetProcessAffinityMask(GetCurrentProcess(), &own, &all) && own != 0
               ? (size_t)__builtin_popcountll(own)
               : 1;
}
