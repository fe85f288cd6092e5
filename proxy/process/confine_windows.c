/*
 * At low integrity a process can change none of the user's files or settings, and can neither read
 * nor signal the user's other processes. It can still read files. The job that helper_start put it
 * in lets it start no program.
 */
#include "policy/base/windows/wide.h"
#include "proxy/process/confine.h"

const char *confine_shortfall(void)
{
    return "on Windows the proxy process can read what its user can; give it a user of its own";
}

static bool remove_privileges(HANDLE token)
{
    DWORD size = 0;

    (void)GetTokenInformation(token, TokenPrivileges, NULL, 0, &size);

    TOKEN_PRIVILEGES *held = malloc(size);
    bool is_done = held != NULL && GetTokenInformation(token, TokenPrivileges, held, size, &size);
    /* The one that stays lets it open a file without the right to pass each folder above. */
    for (DWORD i = 0; is_done && i < held->PrivilegeCount; i++) {
        const DWORD change_notify = 23;
        if (held->Privileges[i].Luid.LowPart != change_notify)
            held->Privileges[i].Attributes = SE_PRIVILEGE_REMOVED;
    }
    is_done = is_done && AdjustTokenPrivileges(token, FALSE, held, 0, NULL, NULL);
    free(held);
    return is_done;
}

static bool lower_integrity(HANDLE token)
{
    SID low = {SID_REVISION, 1, {SECURITY_MANDATORY_LABEL_AUTHORITY}, {SECURITY_MANDATORY_LOW_RID}};
    TOKEN_MANDATORY_LABEL label = {{&low, SE_GROUP_INTEGRITY}};

    return SetTokenInformation(token, TokenIntegrityLevel, &label, sizeof(label) + sizeof(low));
}

bool confine_restrict(struct fault *fault)
{
    HANDLE token = NULL;
    const bool is_done =
        OpenProcessToken(GetCurrentProcess(),
                         TOKEN_QUERY | TOKEN_ADJUST_PRIVILEGES | TOKEN_ADJUST_DEFAULT, &token) &&
        remove_privileges(token) && lower_integrity(token);

    (void)wide_fail();
    if (token != NULL)
        (void)CloseHandle(token);
    return is_done || fault_errno(fault, "cannot lower the proxy's rights");
}
