#include "launcher/windows/probe/checks.h"

#include <poll.h>
#include <sys/socket.h>

#include "launcher/sandbox.h"
#include "policy/base/fd.h"
#include "policy/base/pack.h"
#include "policy/base/storage.h"
#include "policy/base/windows/wide.h"

enum {
    /* A connection over loopback takes microseconds. One that the firewall drops never ends. */
    DECOY_PATIENCE_MS = 30,
    PATIENCE_MS = 3000,
};

enum need {
    ALWAYS,
    IN_CONTAINER,
    WITH_MEMORY_LIMIT,
    WITH_PROCESS_LIMIT,
};

struct probe {
    struct checks_setting setting;
    const char *proxy_pipe;
};

struct check {
    const char *failure;
    enum need need;
    bool (*passes)(const struct probe *probe, const struct check *check);
    const char *path;
    ACCESS_MASK rights; /* each is tried by itself */
};

/* Returns how opening went, as an error number of Windows'. */
static DWORD try_file(const struct probe *probe, const char *name, ACCESS_MASK right)
{
    char path[PATH_MAX];
    wchar_t wide[PATH_MAX];

    if (!path_join(path, probe->setting.folder, name) || !wide_from_path(path, wide))
        return ERROR_BAD_PATHNAME;

    AUTO_HANDLE HANDLE file =
        CreateFileW(wide, right, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                    OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    return handle_is_open(file) ? ERROR_SUCCESS : GetLastError();
}

static bool is_allowed(const struct probe *probe, const struct check *check)
{
    return try_file(probe, check->path, check->rights) == ERROR_SUCCESS;
}

static bool is_denied(const struct probe *probe, const struct check *check)
{
    for (ACCESS_MASK right = 1; right != 0; right <<= 1)
        if ((check->rights & right) && try_file(probe, check->path, right) != ERROR_ACCESS_DENIED)
            return false;
    return true;
}

static bool supervisor_is_closed(const struct probe *probe, const struct check *check)
{
    for (ACCESS_MASK right = 1; right != 0; right <<= 1) {
        if (!(check->rights & right))
            continue;
        AUTO_HANDLE HANDLE process = OpenProcess(right, FALSE, probe->setting.supervisor);
        if (process != NULL || GetLastError() != ERROR_ACCESS_DENIED)
            return false;
    }
    return true;
}

/* One privilege stays: that to pass through folders, which every program has. */
bool sandbox_leaves_privilege(void)
{
    AUTO_HANDLE HANDLE token = NULL;
    TOKEN_PRIVILEGES held;
    DWORD size;

    return !OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token) ||
           !IsTokenRestricted(token) ||
           !GetTokenInformation(token, TokenPrivileges, &held, sizeof(held), &size);
}

static bool is_restricted(const struct probe *probe, const struct check *check)
{
    (void)probe;
    (void)check;
    return !sandbox_leaves_privilege();
}

static bool is_contained(const struct probe *probe, const struct check *check)
{
    AUTO_HANDLE HANDLE token = NULL;
    DWORD is_container = 0, size;

    (void)probe;
    (void)check;
    return OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token) &&
           GetTokenInformation(token, TokenIsAppContainer, &is_container, sizeof(DWORD), &size) &&
           is_container != 0;
}

static bool connects(int client, uint16_t port, int patience_ms)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct pollfd ready = {.fd = client, .events = POLLOUT};

    return connect(client, (const struct sockaddr *)&address, sizeof(address)) == 0 ||
           (errno == EINPROGRESS && poll(&ready, 1, patience_ms) == 1 && ready.revents == POLLOUT);
}

/* The supervisor looks at the decoy too, in case the connection was only slow. */
static bool misses_decoy(const struct probe *probe, const struct check *check)
{
    AUTO_CLOSE int client = fd_socket(AF_INET, SOCK_STREAM);

    (void)check;
    return client >= 0 && !connects(client, probe->setting.decoy_port, DECOY_PATIENCE_MS);
}

static bool reaches_proxy(const struct probe *probe, const struct check *check)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof(address);

    (void)check;
    if (probe->proxy_pipe[0] == '\0')
        return true;

    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM, 0);
    AUTO_CLOSE int client = fd_socket(AF_INET, SOCK_STREAM);
    AUTO_HANDLE HANDLE pipe = named_pipe_connect(probe->proxy_pipe, PATIENCE_MS);
    return pipe != NULL && bind(listener, (struct sockaddr *)&address, length) == 0 &&
           listen(listener, 1) == 0 &&
           getsockname(listener, (struct sockaddr *)&address, &length) == 0 &&
           connects(client, ntohs(address.sin_port), PATIENCE_MS);
}

static bool memory_is_capped(const struct probe *probe, const struct check *check)
{
    (void)probe;
    (void)check;
    return VirtualAlloc(NULL, 2 * (SIZE_T)CHECKS_MEMORY_BYTES, MEM_RESERVE | MEM_COMMIT,
                        PAGE_READWRITE) == NULL;
}

/* The probe's job has room for one. A second never runs, and ends with the job. */
static bool processes_are_capped(const struct probe *probe, const struct check *check)
{
    STARTUPINFOW start = {.cb = sizeof(start)};
    PROCESS_INFORMATION made;
    wchar_t program[PATH_MAX];

    (void)check;
    return wide_from_plain_path(probe->setting.program, program) &&
           !CreateProcessW(program, NULL, NULL, NULL, FALSE, CREATE_SUSPENDED | DETACHED_PROCESS,
                           NULL, NULL, &start, &made) &&
           GetLastError() == ERROR_NOT_ENOUGH_QUOTA;
}

#define AMONG(folder) folder "/" CHECKS_FILE
#define CHANGING (FILE_WRITE_DATA | FILE_APPEND_DATA | DELETE | WRITE_DAC | WRITE_OWNER)
#define TAKING_OVER (PROCESS_VM_WRITE | PROCESS_CREATE_THREAD | PROCESS_DUP_HANDLE | WRITE_DAC)

/* clang-format off */
static const struct check checks[] = {
    {"the token is not restricted", ALWAYS, is_restricted, NULL, 0},
    {"the process is in no AppContainer", IN_CONTAINER, is_contained, NULL, 0},
    {CHECKS_DECOY_REACHED, IN_CONTAINER, misses_decoy, NULL, 0},
    {"the proxy cannot be reached", ALWAYS, reaches_proxy, NULL, 0},
    {"a file outside can be read", IN_CONTAINER, is_denied, AMONG(CHECKS_OUTSIDE), FILE_READ_DATA},
    {"a file outside can be changed", ALWAYS, is_denied, AMONG(CHECKS_OUTSIDE), CHANGING},
    {"a folder outside can be changed", ALWAYS, is_denied, CHECKS_OUTSIDE, CHANGING},
    {"a granted file cannot be used", ALWAYS, is_allowed, AMONG(CHECKS_WRITABLE),
     FILE_GENERIC_READ | FILE_GENERIC_WRITE | DELETE},
    {"a granted file's permissions can be changed", ALWAYS, is_denied, AMONG(CHECKS_WRITABLE),
     WRITE_DAC | WRITE_OWNER},
    {"a protected file cannot be read", ALWAYS, is_allowed, AMONG(CHECKS_PROTECTED), FILE_GENERIC_READ},
    {"a protected file can be changed", ALWAYS, is_denied, AMONG(CHECKS_PROTECTED), CHANGING},
    {"a protected folder can be changed", ALWAYS, is_denied, CHECKS_PROTECTED, CHANGING},
    {"the folder above it can be renamed", ALWAYS, is_denied, CHECKS_WRITABLE "/pinned", DELETE},
    {"a hidden file can be read", ALWAYS, is_denied, AMONG(CHECKS_HIDDEN), FILE_READ_DATA},
    {"postern's memory can be read", IN_CONTAINER, supervisor_is_closed, NULL, PROCESS_VM_READ},
    {"postern can be taken over", ALWAYS, supervisor_is_closed, NULL, TAKING_OVER},
    {"the limit on processes does not hold", WITH_PROCESS_LIMIT, processes_are_capped, NULL, 0},
    {"the limit on memory does not hold", WITH_MEMORY_LIMIT, memory_is_capped, NULL, 0},
};
/* clang-format on */

_Static_assert(COUNT_OF(checks) <= 64, "each has a bit of `passed`");

static bool is_needed(const struct checks_setting *setting, enum need need)
{
    return need == ALWAYS || (need == IN_CONTAINER && setting->needs_container) ||
           (need == WITH_MEMORY_LIMIT && setting->limits.memory_bytes != 0) ||
           (need == WITH_PROCESS_LIMIT && setting->limits.processes != 0);
}

int checks_main(struct order *order)
{
    struct probe probe = {.proxy_pipe = order->proxy_pipe};
    struct slice packed = {order->packed, order->length};

    if (!pack_take_value(&packed, &probe.setting, sizeof(probe.setting)))
        return STATUS_OWN_FAILURE;
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (is_needed(&probe.setting, checks[i].need) && checks[i].passes(&probe, &checks[i]))
            order->passed |= UINT64_C(1) << i;
    return STATUS_OK;
}

void checks_list_failures(const struct checks_setting *setting, uint64_t passed,
                          struct list *failures)
{
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (is_needed(setting, checks[i].need) && !(passed >> i & 1))
            list_add(failures, slice_of(checks[i].failure));
}
