#include "launcher/windows/process/order.h"

#include "launcher/sandbox.h"
#include "policy/base/windows/process.h"
#include "policy/base/windows/wide.h"

/* Holds the handle of the shared memory. */
#define ORDER_VARIABLE "POSTERN_ORDER"

enum {
    ATTRIBUTES_MAX = 4,
    ATTRIBUTES_BYTES = 512,
    DESKTOP_NAME_SIZE = 256,
};

/* Windows keeps pointers to each attribute's value until the process is made. */
struct attributes {
    _Alignas(void *) char list[ATTRIBUTES_BYTES];
    HANDLE job, inherited[1 + ORDER_STREAMS];
    SECURITY_CAPABILITIES container;
    struct sid network[2];
    SID_AND_ATTRIBUTES capabilities[2];
};

static bool add(struct attributes *attributes, DWORD_PTR kind, void *value, size_t size)
{
    return UpdateProcThreadAttribute((void *)attributes->list, 0, kind, value, size, NULL, NULL);
}

/* With no capability, Windows' firewall lets a container reach only its own loopback ports. */
static bool add_container(struct attributes *attributes, const struct order_request *request)
{
    static const WELL_KNOWN_SID_TYPE kinds[] = {WinCapabilityInternetClientSid,
                                                WinCapabilityPrivateNetworkClientServerSid};
    SECURITY_CAPABILITIES *container = &attributes->container;

    *container = (SECURITY_CAPABILITIES){.AppContainerSid = request->identity->container.bytes};
    for (size_t i = 0; i < COUNT_OF(kinds) && request->opens_network; i++) {
        DWORD size = sizeof(struct sid);
        if (!CreateWellKnownSid(kinds[i], NULL, attributes->network[i].bytes, &size))
            return false;
        attributes->capabilities[container->CapabilityCount++] =
            (SID_AND_ATTRIBUTES){attributes->network[i].bytes, SE_GROUP_ENABLED};
        container->Capabilities = attributes->capabilities;
    }
    return add(attributes, PROC_THREAD_ATTRIBUTE_SECURITY_CAPABILITIES, container,
               sizeof(*container));
}

static bool add_all(struct attributes *attributes, const struct order_request *request,
                    HANDLE memory)
{
    size_t count = 0;

    attributes->job = request->job;
    attributes->inherited[count++] = memory;
    for (size_t i = 0; i < ORDER_STREAMS; i++)
        if (request->order->streams[i] != NULL)
            attributes->inherited[count++] = request->order->streams[i];
    return add(attributes, PROC_THREAD_ATTRIBUTE_JOB_LIST, &attributes->job, sizeof(HANDLE)) &&
           add(attributes, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, attributes->inherited,
               count * sizeof(HANDLE)) &&
           (request->console == NULL || add(attributes, PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE,
                                            request->console, sizeof(HPCON))) &&
           (!request->identity->has_container || add_container(attributes, request));
}

/* Sockets need the first of these, and Windows starts no container without the second. */
static wchar_t *make_environment(HANDLE memory)
{
    static const char *const needed[] = {"SYSTEMROOT", "LOCALAPPDATA"};
    AUTO_LIST struct list variables = {0};

    list_printf(&variables, ORDER_VARIABLE "=%ld", HandleToLong(memory));
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        list_set_variable(&variables, needed[i], getenv(needed[i]));
    return variables.failed ? NULL : process_environment(variables.at);
}

static bool name_desktop(const struct identity *identity, wchar_t name[DESKTOP_NAME_SIZE])
{
    const DWORD room = (DESKTOP_NAME_SIZE - IDENTITY_NAME_SIZE - 1) * sizeof(wchar_t);

    return GetUserObjectInformationW(GetProcessWindowStation(), UOI_NAME, name, room, NULL) &&
           wcscat_s(name, DESKTOP_NAME_SIZE, L"\\") == 0 &&
           wcscat_s(name, DESKTOP_NAME_SIZE, identity->name) == 0;
}

static bool create(const struct order_request *request, HANDLE memory, wchar_t *variables,
                   PROCESS_INFORMATION *made)
{
    wchar_t program[PATH_MAX], folder[PATH_MAX], line[NAME_MAX], desktop[DESKTOP_NAME_SIZE];
    struct attributes attributes;
    SIZE_T size = sizeof(attributes.list);
    /* Without this flag Windows would copy the supervisor's own streams into it. */
    STARTUPINFOEXW start = {
        .StartupInfo = {.cb = sizeof(start), .lpDesktop = desktop, .dwFlags = STARTF_USESTDHANDLES},
        .lpAttributeList = (void *)attributes.list};
    const DWORD flags = CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT |
                        (request->console == NULL ? DETACHED_PROCESS : 0U);

    if (!wide_from_plain_path(request->program, program) || !wide_from_plain_path("/", folder) ||
        !wide_from_text(sandbox_process_name, line, COUNT_OF(line)) ||
        !name_desktop(request->identity, desktop) ||
        !InitializeProcThreadAttributeList(start.lpAttributeList, ATTRIBUTES_MAX, 0, &size))
        return false;

    const bool is_made =
        add_all(&attributes, request, memory) &&
        CreateProcessAsUserW(request->identity->token, program, line, NULL, NULL, TRUE, flags,
                             variables, folder, &start.StartupInfo, made);
    DeleteProcThreadAttributeList(start.lpAttributeList);
    return is_made;
}

bool order_start(const struct order_request *request, struct order_process *started,
                 struct fault *fault)
{
    SECURITY_ATTRIBUTES inheritable = {sizeof(inheritable), NULL, TRUE};
    const size_t size = sizeof(struct order) + request->packed.length;
    AUTO_HANDLE HANDLE memory = CreateFileMappingW(
        INVALID_HANDLE_VALUE, &inheritable, PAGE_READWRITE, (DWORD)(size >> 32), (DWORD)size, NULL);
    struct order *order = memory != NULL ? MapViewOfFile(memory, FILE_MAP_WRITE, 0, 0, 0) : NULL;
    PROCESS_INFORMATION made = {0};

    if (order == NULL)
        return handle_fail(fault, "cannot share memory with the sandbox");
    started->answer = order;
    *order = *request->order;
    order->length = request->packed.length;
    memcpy(order->packed, request->packed.at, order->length);

    wchar_t *variables = make_environment(memory);
    const bool is_made = (variables != NULL && create(request, memory, variables, &made)) ||
                         handle_fail(fault, "cannot start a process in the sandbox");
    free(variables);
    handle_close(&made.hThread);
    started->process = made.hProcess;
    started->id = made.dwProcessId;
    return is_made;
}

bool order_read_why(const struct order_process *started, struct fault *why)
{
    for (size_t i = 0; i < FAULT_MAX - 1; i++)
        why->text[i] = started->answer->why.text[i];
    why->text[FAULT_MAX - 1] = '\0';
    return why->text[0] != '\0';
}

void order_release(struct order_process *started)
{
    if (started->answer != NULL)
        (void)UnmapViewOfFile((const void *)(uintptr_t)started->answer);
    handle_close(&started->process);
    *started = (struct order_process){0};
}

struct order *order_receive(void)
{
    const char *given = getenv(ORDER_VARIABLE);
    uint64_t value;

    if (given == NULL || !slice_number(slice_of(given), LONG_MAX, &value))
        return NULL;

    AUTO_HANDLE HANDLE memory = LongToHandle((long)value);
    return MapViewOfFile(memory, FILE_MAP_WRITE, 0, 0, 0);
}
