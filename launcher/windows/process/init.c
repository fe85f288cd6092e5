#include "launcher/windows/process/init.h"

#include <sys/socket.h>

#include "launcher/backend/inet.h"
#include "launcher/windows/network/bridge.h"
#include "launcher/windows/process/refused.h"
#include "policy/base/naming.h"
#include "policy/base/pack.h"
#include "policy/base/storage.h"
#include "policy/base/windows/process.h"
#include "policy/base/windows/wide.h"
#include "policy/net/variables.h"

enum {
    PIPE_PATIENCE_MS = 10000,
    ACCEPT_REST_MS = 100,
};

/* All of it lasts until the process ends. */
struct init {
    struct init_plan plan;
    char proxy_pipe[NAMED_PIPE_NAME_SIZE];
    int listener;
    struct process_command command;
};

void init_pack(const struct init_plan *plan, struct buffer *packed)
{
    pack_add_list(packed, &plan->words);
    pack_add_list(packed, &plan->variables);
    pack_add_list(packed, &plan->refused);
    pack_add_text(packed, plan->folder);
}

static bool unpack(struct slice packed, struct init_plan *plan)
{
    return pack_take_list(&packed, &plan->words) && pack_take_list(&packed, &plan->variables) &&
           pack_take_list(&packed, &plan->refused) && pack_take_text(&packed, &plan->folder) &&
           plan->words.count > 0 && plan->folder != NULL;
}

static DWORD WINAPI accept_clients(void *context)
{
    const struct init *init = context;
    const int on = 1;

    for (;;) {
        AUTO_CLOSE int client = accept(init->listener, NULL, NULL);
        if (client < 0) {
            Sleep(ACCEPT_REST_MS);
            continue;
        }
        (void)setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));

        HANDLE pipe = named_pipe_connect(init->proxy_pipe, PIPE_PATIENCE_MS);
        if (pipe != NULL)
            (void)bridge_start(pipe, storage_take(&client), NULL);
    }
    return 0;
}

static bool open_bridge(struct init *init, struct fault *fault)
{
    AUTO_BUFFER struct buffer url = {0};
    const int on = 1;

    init->listener = socket(AF_INET, SOCK_STREAM, 0);
    (void)setsockopt(init->listener, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, &on, sizeof(on));

    const uint16_t port = inet_listen(init->listener, &inet_loopback4, 0);
    AUTO_HANDLE HANDLE thread = port != 0 ? handle_start_thread(accept_clients, init) : NULL;
    if (thread == NULL)
        return handle_fail(fault, "cannot listen for the proxy inside the sandbox");
    buffer_printf(&url, "http://127.0.0.1:%u", port);
    variables_for_sandbox(&init->plan.variables, buffer_text(&url));
    return !(url.failed || init->plan.variables.failed) || fault_memory(fault);
}

static bool try_program(const char *folder, const char *name, char program[PATH_MAX])
{
    if (!path_join(program, folder, name))
        return false;
    naming_use_slashes(program);
    return naming_find_program(program);
}

/* Unlike cmd.exe, this looks in the current folder only for a name that has a folder in it. */
static bool find_program(const struct init_plan *plan, char program[PATH_MAX])
{
    const char *name = plan->words.at[0], *path = list_variable(&plan->variables, "PATH");
    char folder[PATH_MAX];

    if (naming_has_folder(name)) {
        const bool fits = slice_copy(slice_of(name), program, PATH_MAX);
        naming_use_slashes(program);
        return fits && naming_find_program(program);
    }
    for (struct slice rest = slice_of(path != NULL ? path : ""), word; rest.length > 0;) {
        (void)slice_cut(&rest, naming_list_separator, &word);
        if (slice_copy(word, folder, sizeof(folder)) && naming_drive_length(folder) > 0 &&
            try_program(folder, name, program))
            return true;
    }
    return false;
}

/* Returns 0, or the exit status for a command that cannot run. */
static enum status choose_command(struct init *init, struct fault *fault)
{
    const struct init_plan *plan = &init->plan;
    char program[PATH_MAX];
    const bool is_found = find_program(plan, program);
    const char *why = refused_why(&plan->refused, is_found ? program : plan->words.at[0]);

    if (why == NULL && is_found && quoting_is_batch(program))
        why = refused_why(&plan->refused, "cmd.exe");
    if (why != NULL) {
        fault_format(fault, 0, "%s", why);
        return STATUS_BLOCKED;
    }
    if (!is_found) {
        fault_format(fault, 0,
                     "%s: command not found. If it is installed, show its folder with --read",
                     plan->words.at[0]);
        return STATUS_MISSING;
    }
    return process_command(program, plan->words.at, &init->command, fault) ? STATUS_OK
                                                                           : STATUS_BLOCKED;
}

/* Ctrl-C is for the command, which shares this console. */
static BOOL WINAPI ignore_keys(DWORD event)
{
    return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
}

static bool open_streams(struct order *order, struct fault *fault)
{
    SECURITY_ATTRIBUTES inheritable = {sizeof(inheritable), NULL, TRUE};

    for (int fd = STDIN_FILENO; fd < ORDER_STREAMS; fd++) {
        if (order->streams[fd] == NULL)
            order->streams[fd] = CreateFileW(
                fd == STDIN_FILENO ? L"CONIN$" : L"CONOUT$", GENERIC_READ | GENERIC_WRITE,
                FILE_SHARE_READ | FILE_SHARE_WRITE, &inheritable, OPEN_EXISTING, 0, NULL);
        if (!handle_is_open(order->streams[fd]))
            return handle_fail(fault, "cannot open the sandbox's console");
    }
    return true;
}

/* Nothing but its streams is inheritable in this process. */
static HANDLE start_command(struct init *init, struct order *order, struct fault *fault)
{
    PROCESS_INFORMATION made = {0};
    STARTUPINFOW start = {.cb = sizeof(start),
                          .dwFlags = STARTF_USESTDHANDLES,
                          .hStdInput = order->streams[STDIN_FILENO],
                          .hStdOutput = order->streams[STDOUT_FILENO],
                          .hStdError = order->streams[STDERR_FILENO]};
    wchar_t *variables = process_environment(init->plan.variables.at);
    if (variables == NULL || !SetConsoleCtrlHandler(ignore_keys, TRUE) ||
        !SetConsoleCtrlHandler(NULL, FALSE) ||
        !CreateProcessW(init->command.program, init->command.line, NULL, NULL, TRUE,
                        CREATE_UNICODE_ENVIRONMENT, variables, NULL, &start, &made))
        (void)handle_fail(fault, init->plan.words.at[0]);
    free(variables);
    handle_close(&made.hThread);
    /* The other end of a pipe should see the command close it. */
    for (size_t i = 0; i < ORDER_STREAMS; i++)
        handle_close(&order->streams[i]);
    return made.hProcess;
}

int init_main(struct order *order)
{
    struct init *init = calloc(1, sizeof(*init));
    struct fault *why = &order->why;
    DWORD code = STATUS_OWN_FAILURE;

    if (init == NULL || !unpack((struct slice){order->packed, order->length}, &init->plan)) {
        free(init);
        fault_format(why, 0, "the sandbox's init process cannot read its order");
        return STATUS_OWN_FAILURE;
    }
    memcpy(init->proxy_pipe, order->proxy_pipe, sizeof(init->proxy_pipe));
    if (chdir(init->plan.folder) != 0) {
        fault_format(why, errno, "cannot start in %s", init->plan.folder);
        return STATUS_OWN_FAILURE;
    }
    if (!open_streams(order, why) || (init->proxy_pipe[0] != '\0' && !open_bridge(init, why)))
        return STATUS_OWN_FAILURE;

    const enum status refusal = choose_command(init, why);
    if (refusal != STATUS_OK)
        return refusal;

    AUTO_HANDLE HANDLE command = start_command(init, order, why);
    if (command == NULL)
        return STATUS_BLOCKED;
    if (WaitForSingleObject(command, INFINITE) != WAIT_OBJECT_0 ||
        !GetExitCodeProcess(command, &code))
        (void)handle_fail(why, "cannot wait for the command");
    return (int)code;
}
