#include "policy/base/windows/process.h"

#include "policy/base/path.h"
#include "policy/base/spawn.h"
#include "policy/base/storage.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/signals.h"
#include "policy/base/windows/wide.h"

/* An exit code with the signal in its low bits, from the range that Windows leaves to programs. */
#define KILLED 0xE0005100U
#define FIRST_EXCEPTION 0xC0000000U

enum {
    CHILDREN_MAX = 64,
    STREAMS = 3,
    ATTRIBUTES_BYTES = 256,
};

struct child_process {
    pid_t pid; /* 0 in a free slot */
    HANDLE process, job, watch;
};

/* Only a process's first thread starts children. */
static struct child_process children[CHILDREN_MAX];

static int fail(int error)
{
    errno = error;
    return -1;
}

static struct child_process *find_child(pid_t pid)
{
    for (size_t i = 0; i < CHILDREN_MAX; i++)
        if (children[i].pid == pid)
            return &children[i];
    return NULL;
}

static bool command_for_batch(const char *program, char *const *words, wchar_t out[PATH_MAX],
                              struct buffer *line, struct fault *fault)
{
    static const wchar_t shell[] = L"\\cmd.exe";
    char script[PATH_MAX];

    if (!wide_from_plain_path(program, out) ||
        !wide_to_text(out, wcslen(out), script, sizeof(script)) || !wide_from_plain_path("/", out))
        return fault_errno(fault, "cannot run %s", program);
    memcpy(out + wcslen(out), shell, sizeof(shell));
    errno = EINVAL;
    return quoting_for_batch(script, words + 1, line, fault);
}

bool process_command(const char *program, char *const *words, struct process_command *command,
                     struct fault *fault)
{
    AUTO_BUFFER struct buffer line = {0};

    errno = E2BIG;
    if (quoting_is_batch(program)
            ? !command_for_batch(program, words, command->program, &line, fault)
            : !quoting_for_program(words, &line, fault))
        return false;
    return ((quoting_is_batch(program) || wide_from_plain_path(program, command->program)) &&
            wide_from_text(buffer_text(&line), command->line, COUNT_OF(command->line))) ||
           fault_errno(fault, "cannot run %s", program);
}

/* Windows wants the order of the names in capitals. */
static int compare_names(const char *one, const char *other)
{
    for (;; one++, other++) {
        const int left = *one == '=' ? 0 : toupper((unsigned char)*one);
        const int right = *other == '=' ? 0 : toupper((unsigned char)*other);
        if (left != right || left == 0)
            return left - right;
    }
}

/* The last variable with the first name that comes after `previous`. */
static const char *next_variable(char *const *variables, const char *previous)
{
    const char *next = NULL;

    for (; *variables != NULL; variables++)
        if (compare_names(*variables, previous) > 0 &&
            (next == NULL || compare_names(*variables, next) <= 0))
            next = *variables;
    return next;
}

wchar_t *process_environment(char *const *variables)
{
    size_t room = 2, used = 0, count;

    for (char *const *each = variables; *each != NULL; each++)
        room += strlen(*each) + 1;

    wchar_t *block = calloc(room, sizeof(*block));
    for (const char *each = ""; block != NULL && (each = next_variable(variables, each)) != NULL;) {
        if (!wide_from_slice(slice_of(each), block + used, room - used, &count)) {
            free(block);
            return NULL;
        }
        used += count + 1;
    }
    return block;
}

/* Inheritable copies, since the same stream may be given twice and none of ours is inheritable. */
static bool copy_streams(const int streams[STREAMS], HANDLE copies[STREAMS])
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR);
    const HANDLE self = GetCurrentProcess();

    for (size_t i = 0; i < STREAMS && nothing >= 0; i++) {
        const int fd = fcntl(streams[i], F_GETFD) >= 0 ? streams[i] : nothing;
        if (!DuplicateHandle(self, descriptor_handle(fd), self, &copies[i], 0, TRUE,
                             DUPLICATE_SAME_ACCESS))
            return wide_fail() == 0;
    }
    return nothing >= 0;
}

static HANDLE make_job(DWORD limits)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION settings = {
        .BasicLimitInformation = {.LimitFlags = limits, .ActiveProcessLimit = 1}};
    const HANDLE job = CreateJobObjectW(NULL, NULL);

    if (job != NULL && SetInformationJobObject(job, JobObjectExtendedLimitInformation, &settings,
                                               sizeof(settings)))
        return job;
    (void)wide_fail();
    if (job != NULL)
        (void)CloseHandle(job);
    return NULL;
}

static bool create(const struct process_request *request, HANDLE streams[STREAMS],
                   wchar_t *variables, struct child_process *child)
{
    _Alignas(void *) char attributes[ATTRIBUTES_BYTES];
    SIZE_T size = sizeof(attributes);
    STARTUPINFOEXW start = {.StartupInfo = {.cb = sizeof(start),
                                            .dwFlags = STARTF_USESTDHANDLES,
                                            .hStdInput = streams[STDIN_FILENO],
                                            .hStdOutput = streams[STDOUT_FILENO],
                                            .hStdError = streams[STDERR_FILENO]},
                            .lpAttributeList = (void *)attributes};
    struct process_command command;
    PROCESS_INFORMATION made;
    wchar_t folder[PATH_MAX];
    struct fault unused;

    if (!process_command(request->program, request->words, &command, &unused) ||
        (request->folder != NULL && !wide_from_plain_path(request->folder, folder)))
        return false;
    if (!InitializeProcThreadAttributeList(start.lpAttributeList, 2, 0, &size))
        return wide_fail() == 0;

    const bool is_made =
        UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                  streams, STREAMS * sizeof(HANDLE), NULL, NULL) &&
        UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_JOB_LIST,
                                  &child->job, sizeof(HANDLE), NULL, NULL) &&
        CreateProcessW(command.program, command.line, NULL, NULL, TRUE,
                       request->flags | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
                       variables, request->folder != NULL ? folder : NULL, &start.StartupInfo,
                       &made);
    (void)wide_fail();
    DeleteProcThreadAttributeList(start.lpAttributeList);
    if (!is_made)
        return false;
    (void)CloseHandle(made.hThread);
    child->process = made.hProcess;
    child->pid = (pid_t)made.dwProcessId;
    return true;
}

static void CALLBACK on_child_end(void *context, BOOLEAN has_timed_out)
{
    (void)context;
    (void)has_timed_out;
    (void)signals_deliver(SIGCHLD);
}

static bool watch(struct child_process *child)
{
    if (RegisterWaitForSingleObject(&child->watch, child->process, on_child_end, NULL, INFINITE,
                                    WT_EXECUTEONLYONCE))
        return true;
    (void)wide_fail();
    (void)TerminateJobObject(child->job, KILLED | SIGKILL);
    return false;
}

static void forget(struct child_process *child)
{
    if (child->watch != NULL)
        (void)UnregisterWaitEx(child->watch, INVALID_HANDLE_VALUE);
    if (child->process != NULL)
        (void)CloseHandle(child->process);
    if (child->job != NULL)
        (void)CloseHandle(child->job);
    *child = (struct child_process){0};
}

pid_t process_start(const struct process_request *request)
{
    struct child_process *child = find_child(0);
    HANDLE streams[STREAMS] = {0};

    if (child == NULL)
        return fail(EAGAIN);

    wchar_t *variables = process_environment(request->variables);
    const bool has_started = variables != NULL && copy_streams(request->streams, streams) &&
                             (child->job = make_job(request->job_limits)) != NULL &&
                             create(request, streams, variables, child) && watch(child);
    free(variables);
    for (size_t i = 0; i < STREAMS && streams[i] != NULL; i++)
        (void)CloseHandle(streams[i]);
    if (!has_started)
        forget(child);
    return has_started ? child->pid : -1;
}

int kill(pid_t pid, int number)
{
    const struct child_process *child = pid != 0 ? find_child(abs(pid)) : NULL;
    const UINT code = KILLED | (UINT)number;

    if (child == NULL)
        return fail(ESRCH);
    if (number == 0)
        return 0;
    if (number != SIGKILL && number != SIGTERM)
        return fail(ENOSYS);
    return (pid < 0 ? TerminateJobObject(child->job, code) : TerminateProcess(child->process, code))
               ? 0
               : wide_fail();
}

/* A code that does not fit in a byte must not come out as 0. */
static int status_of(DWORD code)
{
    if ((code & ~0x7fU) == KILLED)
        return (int)(code & 0x7f);
    if (code == STATUS_CONTROL_C_EXIT)
        return SIGINT;
    if (code >= FIRST_EXCEPTION && code < KILLED)
        return SIGSEGV;
    return (int)(code > UINT8_MAX ? UINT8_MAX : code) << 8;
}

pid_t waitpid(pid_t pid, int *status, int options)
{
    struct child_process *child = pid > 0 ? find_child(pid) : NULL;
    DWORD code;

    if (child == NULL)
        return fail(ECHILD);

    const DWORD result = WaitForSingleObject(child->process, (options & WNOHANG) ? 0 : INFINITE);
    if (result == WAIT_TIMEOUT)
        return 0;
    if (result != WAIT_OBJECT_0 || !GetExitCodeProcess(child->process, &code))
        return wide_fail();
    if (status != NULL)
        *status = status_of(code);
    forget(child);
    return pid;
}

int posix_spawn_file_actions_init(posix_spawn_file_actions_t *actions)
{
    *actions = (posix_spawn_file_actions_t){{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}};
    return 0;
}

int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t *actions, int fd, int stream)
{
    if (stream < 0 || stream >= STREAMS)
        return ENOTSUP;
    actions->streams[stream] = fd;
    return 0;
}

int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t *actions, int stream,
                                     const char *path, int flags, mode_t mode)
{
    (void)flags;
    (void)mode;
    return strcmp(path, "/dev/null") == 0 ? posix_spawn_file_actions_adddup2(actions, -1, stream)
                                          : ENOTSUP;
}

int posix_spawnattr_init(posix_spawnattr_t *attributes)
{
    attributes->flags = 0;
    return 0;
}

int posix_spawnattr_setflags(posix_spawnattr_t *attributes, short flags)
{
    attributes->flags = flags;
    return 0;
}

int spawn_in(const char *folder, pid_t *pid, const char *program,
             posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
             char *const *words, char *const *variables)
{
    const bool leaves_console = attributes != NULL && (attributes->flags & POSIX_SPAWN_SETSID) != 0;
    struct process_request request = {.program = program,
                                      .words = words,
                                      .variables = variables,
                                      .folder = folder,
                                      .flags = leaves_console ? CREATE_NO_WINDOW : 0};

    memcpy(request.streams, actions->streams, sizeof(request.streams));
    *pid = process_start(&request);
    return *pid < 0 ? errno : 0;
}

int posix_spawn(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const *words, char *const *variables)
{
    posix_spawn_file_actions_t copy = *actions;

    return spawn_in(NULL, pid, program, &copy, attributes, words, variables);
}

long sysconf(int name)
{
    return name == _SC_NPROCESSORS_ONLN ? (long)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)
                                        : fail(EINVAL);
}
