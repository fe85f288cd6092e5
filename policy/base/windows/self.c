#include "policy/base/self.h"

#include "policy/base/loop.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/wide.h"

bool self_program(char path[PATH_MAX])
{
    wchar_t wide[PATH_MAX];
    char typed[PATH_MAX];
    const DWORD count = GetModuleFileNameW(NULL, wide, PATH_MAX);

    errno = ENAMETOOLONG;
    return count > 0 && count < PATH_MAX && wide_to_path(wide, count, typed) &&
           realpath(typed, path) != NULL;
}

/* A crash then makes no error report, which would hold a copy of memory. */
bool self_hide_memory(bool hidden)
{
    const UINT others = GetErrorMode() & ~(UINT)SEM_NOGPFAULTERRORBOX;

    (void)SetErrorMode(others | (hidden ? SEM_NOGPFAULTERRORBOX : 0U));
    return true;
}

/* Threads, events and registry keys take from the same range of values. */
uint64_t self_raise_descriptor_limit(void)
{
    return DESCRIPTORS_MAX / 2;
}

void self_keep_heap(void)
{
}

struct event_base *loop_new(void)
{
    return event_base_new();
}

/* It watches only sockets, as any other. launcher/terminal copies files to those. */
struct event_base *loop_new_for_files(void)
{
    return event_base_new();
}
