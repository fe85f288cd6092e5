#include "policy/base/windows/account.h"

#include <sddl.h>
#include <shlobj.h>

#include "policy/base/folders.h"
#include "policy/base/naming.h"
#include "policy/base/windows/wide.h"

/* Filled in once, by look_up. */
static struct {
    INIT_ONCE once;
    union {
        TOKEN_USER token;
        char room[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
    } user;
    bool is_administrator; /* whether or not this process is elevated */
    PSECURITY_DESCRIPTOR private;
} account;

static bool is_in_administrators(HANDLE token)
{
    DWORD size = 0;
    bool is_member = false;

    (void)GetTokenInformation(token, TokenGroups, NULL, 0, &size);

    TOKEN_GROUPS *groups = malloc(size);
    if (groups != NULL && GetTokenInformation(token, TokenGroups, groups, size, &size))
        for (DWORD i = 0; i < groups->GroupCount; i++)
            is_member |= IsWellKnownSid(groups->Groups[i].Sid, WinBuiltinAdministratorsSid) != 0;
    free(groups);
    return is_member;
}

static BOOL CALLBACK look_up(INIT_ONCE *once, void *unused, void **context)
{
    AUTO_BUFFER struct buffer rules = {0};
    HANDLE token;
    DWORD size;
    char *name;

    (void)once;
    (void)unused;
    (void)context;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token))
        return FALSE;
    account.is_administrator = is_in_administrators(token);

    const bool is_known =
        GetTokenInformation(token, TokenUser, &account.user, sizeof(account.user), &size) &&
        ConvertSidToStringSidA(account.user.token.User.Sid, &name);
    (void)CloseHandle(token);
    if (!is_known)
        return FALSE;
    buffer_printf(&rules, "D:P(A;OICI;FA;;;%s)(A;OICI;FA;;;SY)", name);
    (void)LocalFree(name);
    return !rules.failed && ConvertStringSecurityDescriptorToSecurityDescriptorA(
                                rules.at, SDDL_REVISION_1, &account.private, NULL);
}

static bool is_looked_up(void)
{
    return InitOnceExecuteOnce(&account.once, look_up, NULL, NULL) || wide_fail() == 0;
}

PSECURITY_DESCRIPTOR account_private(void)
{
    return is_looked_up() ? account.private : NULL;
}

/* What an elevated program makes belongs to the administrators, and not to its user. */
uid_t account_of(PSID owner)
{
    static const SID_IDENTIFIER_AUTHORITY windows = {SECURITY_NT_AUTHORITY};

    if (owner == NULL || !is_looked_up())
        return ACCOUNT_OTHER;
    if (EqualSid(owner, account.user.token.User.Sid))
        return ACCOUNT_USER;
    if (IsWellKnownSid(owner, WinBuiltinAdministratorsSid))
        return account.is_administrator ? ACCOUNT_USER : ACCOUNT_SYSTEM;

    /* TrustedInstaller is a service. */
    const bool is_service =
        memcmp(GetSidIdentifierAuthority(owner), &windows, sizeof(windows)) == 0 &&
        *GetSidSubAuthorityCount(owner) > 0 &&
        *GetSidSubAuthority(owner, 0) == SECURITY_SERVICE_ID_BASE_RID;
    return is_service || IsWellKnownSid(owner, WinLocalSystemSid) ? ACCOUNT_SYSTEM : ACCOUNT_OTHER;
}

bool account_folder(enum account_folder which, char out[PATH_MAX])
{
    static const struct {
        const char *variable;
        int id;
    } folders[] = {
        [ACCOUNT_PROFILE] = {"USERPROFILE", CSIDL_PROFILE},
        [ACCOUNT_ROAMING] = {"APPDATA", CSIDL_APPDATA},
        [ACCOUNT_LOCAL] = {"LOCALAPPDATA", CSIDL_LOCAL_APPDATA},
        [ACCOUNT_PROGRAMS] = {"ProgramFiles", CSIDL_PROGRAM_FILES},
    };
    const char *value = getenv(folders[which].variable);
    wchar_t wide[PATH_MAX];

    if (value != NULL && naming_drive_length(value) > 0)
        return wide_from_path(value, wide) && wide_to_path(wide, wcslen(wide), out);

    /* Loaded only now, since it brings in the whole desktop. */
    const HMODULE shell = LoadLibraryExW(L"shell32.dll", NULL, LOAD_LIBRARY_SEARCH_SYSTEM32);
    __typeof__(SHGetFolderPathW) *const find =
        shell != NULL ? (void *)GetProcAddress(shell, "SHGetFolderPathW") : NULL;
    errno = ENOENT;
    return find != NULL && find(NULL, folders[which].id, NULL, SHGFP_TYPE_CURRENT, wide) == S_OK &&
           wide_to_path(wide, wcslen(wide), out);
}

/* Not %ProgramData% for the system's: any user can make a folder there and set others' rules. */
bool folders_find(enum folder_kind kind, const char *home, char out[PATH_MAX])
{
    (void)home;
    if (kind == FOLDER_SYSTEM)
        return account_folder(ACCOUNT_PROGRAMS, out);
    return account_folder(kind == FOLDER_CONFIG ? ACCOUNT_ROAMING : ACCOUNT_LOCAL, out);
}

uid_t geteuid(void)
{
    return ACCOUNT_USER;
}

struct passwd *getpwuid(uid_t user)
{
    static char home[PATH_MAX], nobody[] = "";
    static struct passwd entry = {.pw_dir = home};

    entry.pw_name = getenv("USERNAME") != NULL ? getenv("USERNAME") : nobody;
    return user == ACCOUNT_USER && account_folder(ACCOUNT_PROFILE, home) ? &entry : NULL;
}
