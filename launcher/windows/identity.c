#include "launcher/windows/identity.h"

#include <sddl.h>
#include <sys/random.h>

#include "policy/base/windows/wide.h"

/* <winuser.h> declares this only with the calls for drawing, which the build leaves out. */
WINUSERAPI HDESK WINAPI CreateDesktopW(LPCWSTR name, LPCWSTR device, void *mode, DWORD flags,
                                       ACCESS_MASK rights, SECURITY_ATTRIBUTES *security);

enum {
    ID_WORDS = 4,
    WORD_DIGITS = IDENTITY_ID_LENGTH / ID_WORDS,
    GROUPS_MAX = 1100, /* Windows puts at most 1,024 in a token */
};

/* Looked up when needed, so that the rest of postern starts where they are missing. */
struct container_calls {
    HRESULT (*derive)(PCWSTR name, PSID *sid);
    HRESULT(*create)
    (PCWSTR name, PCWSTR title, PCWSTR about, void *capabilities, DWORD count, PSID *sid);
    HRESULT (*remove)(PCWSTR name);
};

static bool find_calls(struct container_calls *calls)
{
    HMODULE library = LoadLibraryExW(L"userenv.dll", NULL, LOAD_LIBRARY_SEARCH_SYSTEM32);

    if (library == NULL)
        return false;
    calls->derive = (void *)GetProcAddress(library, "DeriveAppContainerSidFromAppContainerName");
    calls->create = (void *)GetProcAddress(library, "CreateAppContainerProfile");
    calls->remove = (void *)GetProcAddress(library, "DeleteAppContainerProfile");
    return calls->derive != NULL && calls->create != NULL && calls->remove != NULL;
}

bool identity_can_contain(void)
{
    struct container_calls calls;

    return find_calls(&calls);
}

bool identity_new_id(char id[IDENTITY_ID_LENGTH + 1], struct fault *fault)
{
    uint32_t words[ID_WORDS];

    if (getentropy(words, sizeof(words)) != 0)
        return fault_errno(fault, "cannot get random bytes");
    for (size_t i = 0; i < ID_WORDS; i++)
        (void)snprintf(id + i * WORD_DIGITS, WORD_DIGITS + 1, "%08x", words[i]);
    return true;
}

static bool well_known(WELL_KNOWN_SID_TYPE kind, struct sid *sid)
{
    DWORD size = sizeof(sid->bytes);

    return CreateWellKnownSid(kind, NULL, sid->bytes, &size);
}

static struct slice slice_of_sid(struct sid *sid)
{
    return (struct slice){sid->bytes, GetLengthSid(sid->bytes)};
}

/* S-1-0-..., under the one authority that names no account. */
static bool derive_restricting(struct identity *identity)
{
    SID_IDENTIFIER_AUTHORITY nobody = {SECURITY_NULL_SID_AUTHORITY};
    char digits[WORD_DIGITS + 1];

    if (!InitializeSid(identity->restricting.bytes, &nobody, ID_WORDS))
        return false;
    for (DWORD i = 0; i < ID_WORDS; i++) {
        (void)slice_copy(slice_of(identity->id + i * WORD_DIGITS), digits, sizeof(digits));
        *GetSidSubAuthority(identity->restricting.bytes, i) = strtoul(digits, NULL, 16);
    }
    return true;
}

static bool derive_container(struct identity *identity)
{
    struct container_calls calls;
    PSID sid;

    if (!find_calls(&calls))
        return false;
    SetLastError((DWORD)calls.derive(identity->name, &sid));
    if (FAILED(GetLastError()))
        return false;

    const bool is_copied = CopySid(sizeof(struct sid), identity->container.bytes, sid);
    (void)FreeSid(sid);
    return is_copied;
}

bool identity_name(struct identity *identity, struct slice id, bool has_container,
                   struct fault *fault)
{
    char name[IDENTITY_NAME_SIZE];

    if (!slice_copy(id, identity->id, sizeof(identity->id)) ||
        strspn(identity->id, "0123456789abcdef") != IDENTITY_ID_LENGTH)
        return fault_set(fault, "%.*s is not the id of a sandbox", SLICE_ARGS(id));
    (void)snprintf(name, sizeof(name), "postern.%s", identity->id);
    if (!wide_from_text(name, identity->name, COUNT_OF(identity->name)) ||
        !derive_restricting(identity) || (has_container && !derive_container(identity)) ||
        !well_known(has_container ? WinBuiltinAnyPackageSid : WinBuiltinUsersSid,
                    &identity->everyone))
        return handle_fail(fault, "cannot work out the sandbox's security identifiers");
    identity->has_container = has_container;
    identity->sids = (struct acl_sids){
        .allowed = slice_of_sid(has_container ? &identity->container : &identity->restricting),
        .denied = slice_of_sid(&identity->restricting),
        .everyone = slice_of_sid(&identity->everyone),
    };
    return true;
}

static void add_entry(struct buffer *text, ACCESS_MASK rights, struct sid *sid)
{
    char *name;

    if (!ConvertSidToStringSidA(sid->bytes, &name)) {
        text->failed = true;
        return;
    }
    buffer_printf(text, "(A;;0x%lx;;;%s)", rights, name);
    (void)LocalFree(name);
}

PSECURITY_DESCRIPTOR identity_descriptor(struct identity *identity, ACCESS_MASK rights)
{
    AUTO_BUFFER struct buffer text = {0};
    PSECURITY_DESCRIPTOR descriptor = NULL;

    buffer_add_text(&text, "D:P(A;;GA;;;SY)");
    add_entry(&text, GENERIC_ALL, &identity->user);
    add_entry(&text, rights, &identity->restricting);
    if (identity->has_container)
        add_entry(&text, rights, &identity->container);
    /* A container has low integrity. */
    buffer_add_text(&text, identity->has_container ? "S:(ML;;NW;;;LW)" : "S:(ML;;NW;;;ME)");
    if (text.failed || !ConvertStringSecurityDescriptorToSecurityDescriptorA(
                           text.at, SDDL_REVISION_1, &descriptor, NULL))
        return NULL;
    return descriptor;
}

static void free_local(PSECURITY_DESCRIPTOR *descriptor)
{
    const DWORD error = GetLastError();

    (void)LocalFree(*descriptor);
    SetLastError(error);
}

static bool find_user(struct identity *identity, HANDLE own)
{
    union {
        TOKEN_USER user;
        char room[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
    } found;
    DWORD size;

    return GetTokenInformation(own, TokenUser, &found, sizeof(found), &size) &&
           CopySid(sizeof(struct sid), identity->user.bytes, found.user.User.Sid);
}

/*
 * In a container every SID of the user's is listed, so that the list takes nothing away but what is
 * denied to the run's own. With no container it is all that confines. It then has only what
 * programs need to start: what every user may open, and the objects of this logon session.
 */
static bool restricts_to(const struct identity *identity, const SID_AND_ATTRIBUTES *group)
{
    if (!(group->Attributes & SE_GROUP_ENABLED) || (group->Attributes & SE_GROUP_INTEGRITY))
        return false;
    return identity->has_container ||
           (group->Attributes & SE_GROUP_LOGON_ID) == SE_GROUP_LOGON_ID ||
           IsWellKnownSid(group->Sid, WinWorldSid) ||
           IsWellKnownSid(group->Sid, WinBuiltinUsersSid);
}

static bool restrict_token(struct identity *identity, HANDLE own)
{
    AUTO_BUFFER struct buffer room = {0};
    SID_AND_ATTRIBUTES list[GROUPS_MAX];
    struct sid restricted, administrators;
    DWORD size = 0, count = 0;

    (void)GetTokenInformation(own, TokenGroups, NULL, 0, &size);
    if (!buffer_reserve(&room, size) ||
        !GetTokenInformation(own, TokenGroups, room.at, size, &size) ||
        !well_known(WinRestrictedCodeSid, &restricted) ||
        !well_known(WinBuiltinAdministratorsSid, &administrators))
        return false;

    const TOKEN_GROUPS *groups = (void *)room.at;
    const SID_AND_ATTRIBUTES *group = groups->Groups;
    list[count++] = (SID_AND_ATTRIBUTES){identity->restricting.bytes, 0};
    list[count++] = (SID_AND_ATTRIBUTES){restricted.bytes, 0};
    if (identity->has_container)
        list[count++] = (SID_AND_ATTRIBUTES){identity->user.bytes, 0};
    for (DWORD i = 0; i < groups->GroupCount && count < GROUPS_MAX; i++)
        if (restricts_to(identity, &group[i]))
            list[count++] = (SID_AND_ATTRIBUTES){group[i].Sid, 0};
    return CreateRestrictedToken(own, DISABLE_MAX_PRIVILEGE | LUA_TOKEN, 1,
                                 &(SID_AND_ATTRIBUTES){administrators.bytes, 0}, 0, NULL, count,
                                 list, &identity->token);
}

/* The sandbox must be able to open what it makes itself: its processes, its pipes, its token. */
static bool set_token_defaults(struct identity *identity)
{
    __attribute__((cleanup(free_local))) PSECURITY_DESCRIPTOR descriptor =
        identity_descriptor(identity, GENERIC_ALL);
    struct sid level;
    TOKEN_MANDATORY_LABEL label = {{level.bytes, SE_GROUP_INTEGRITY}};
    TOKEN_DEFAULT_DACL list;
    BOOL unused;

    return descriptor != NULL &&
           GetSecurityDescriptorDacl(descriptor, &unused, &list.DefaultDacl, &unused) &&
           SetTokenInformation(identity->token, TokenDefaultDacl, &list, sizeof(list)) &&
           SetKernelObjectSecurity(identity->token, DACL_SECURITY_INFORMATION, descriptor) &&
           /* In case postern runs elevated. A container lowers it further. */
           well_known(WinMediumLabelSid, &level) &&
           SetTokenInformation(identity->token, TokenIntegrityLevel, &label,
                               (DWORD)sizeof(label) + GetLengthSid(level.bytes));
}

static bool make_token(struct identity *identity)
{
    AUTO_HANDLE HANDLE own = NULL;

    return OpenProcessToken(GetCurrentProcess(), TOKEN_ALL_ACCESS, &own) &&
           find_user(identity, own) && restrict_token(identity, own) &&
           set_token_defaults(identity);
}

static bool make_desktop(struct identity *identity)
{
    const ACCESS_MASK rights = DESKTOP_CREATEWINDOW | DESKTOP_CREATEMENU | DESKTOP_ENUMERATE |
                               DESKTOP_READOBJECTS | DESKTOP_WRITEOBJECTS | READ_CONTROL;
    __attribute__((cleanup(free_local))) PSECURITY_DESCRIPTOR descriptor =
        identity_descriptor(identity, rights);

    if (descriptor != NULL)
        identity->desktop =
            CreateDesktopW(identity->name, NULL, NULL, 0, rights,
                           &(SECURITY_ATTRIBUTES){sizeof(SECURITY_ATTRIBUTES), descriptor, FALSE});
    return identity->desktop != NULL;
}

static bool register_container(const struct identity *identity)
{
    struct container_calls calls;
    PSID sid;

    if (!find_calls(&calls))
        return false;
    SetLastError((DWORD)calls.create(identity->name, L"postern", L"A sandbox", NULL, 0, &sid));
    if (FAILED(GetLastError()))
        return false;
    (void)FreeSid(sid);
    return true;
}

bool identity_open(struct identity *identity, struct fault *fault)
{
    if (identity->has_container && !register_container(identity))
        return handle_fail(fault, "cannot make an AppContainer");
    if (!make_token(identity))
        return handle_fail(fault, "cannot make a restricted token");
    return make_desktop(identity) || handle_fail(fault, "cannot make a desktop for the sandbox");
}

void identity_close(struct identity *identity)
{
    struct container_calls calls;

    handle_close(&identity->token);
    if (identity->desktop != NULL)
        (void)CloseDesktop(identity->desktop);
    if (identity->has_container && find_calls(&calls))
        (void)calls.remove(identity->name);
    *identity = (struct identity){0};
}
