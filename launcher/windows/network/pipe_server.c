#include "launcher/windows/network/pipe_server.h"

#include "policy/base/windows/wide.h"

enum {
    BUFFER_BYTES = 65536,
    MAILED_MAX = 16, /* connections that the event loop has yet to take */
    RETRY_MS = 100,
};

struct pipe_server {
    wchar_t name[NAMED_PIPE_NAME_SIZE];
    PSECURITY_DESCRIPTOR descriptor;
    struct mailbox *mailbox;
    enum mail_topic topic;
    HANDLE waiting; /* an instance with no client. There always is one, so the name stays ours. */
    HANDLE stop, room, connected, thread;
};

static HANDLE make_instance(const struct pipe_server *server, DWORD flags)
{
    SECURITY_ATTRIBUTES security = {sizeof(security), server->descriptor, FALSE};

    return CreateNamedPipeW(server->name, PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | flags,
                            PIPE_TYPE_MESSAGE | PIPE_READMODE_MESSAGE | PIPE_REJECT_REMOTE_CLIENTS,
                            PIPE_UNLIMITED_INSTANCES, BUFFER_BYTES, BUFFER_BYTES, 0, &security);
}

static bool comes_before_stop(const struct pipe_server *server, HANDLE object)
{
    const HANDLE either[] = {server->stop, object};

    return WaitForMultipleObjects(2, either, FALSE, INFINITE) == WAIT_OBJECT_0 + 1;
}

/* False if it is time to stop. If the client has gone already, the first read finds that. */
static bool await_client(const struct pipe_server *server)
{
    OVERLAPPED operation = {.hEvent = server->connected};
    DWORD unused;

    if (ConnectNamedPipe(server->waiting, &operation) || GetLastError() != ERROR_IO_PENDING ||
        comes_before_stop(server, server->connected))
        return true;
    (void)CancelIoEx(server->waiting, &operation);
    (void)GetOverlappedResult(server->waiting, &operation, &unused, TRUE);
    return false;
}

static DWORD WINAPI serve(void *context)
{
    struct pipe_server *server = context;

    while (comes_before_stop(server, server->room) && await_client(server)) {
        HANDLE next;

        while (!handle_is_open(next = make_instance(server, 0)))
            if (WaitForSingleObject(server->stop, RETRY_MS) != WAIT_TIMEOUT)
                return 0;
        if (!mailbox_post(server->mailbox, server->topic, server->waiting)) {
            handle_close(&server->waiting);
            pipe_server_resume(server);
        }
        server->waiting = next;
    }
    return 0;
}

static bool start(struct pipe_server *server, const char *name, struct identity *identity)
{
    return wide_from_text(name, server->name, COUNT_OF(server->name)) &&
           (server->descriptor = identity_descriptor(identity, NAMED_PIPE_RIGHTS)) != NULL &&
           handle_is_open(server->waiting = make_instance(server, FILE_FLAG_FIRST_PIPE_INSTANCE)) &&
           (server->stop = CreateEventW(NULL, TRUE, FALSE, NULL)) != NULL &&
           (server->connected = CreateEventW(NULL, TRUE, FALSE, NULL)) != NULL &&
           (server->room = CreateSemaphoreW(NULL, MAILED_MAX, MAILED_MAX, NULL)) != NULL &&
           (server->thread = handle_start_thread(serve, server)) != NULL;
}

struct pipe_server *pipe_server_new(const char *name, struct identity *identity,
                                    struct mailbox *mailbox, enum mail_topic topic,
                                    struct fault *fault)
{
    struct pipe_server *server = malloc(sizeof(*server));

    if (server == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    *server = (struct pipe_server){.mailbox = mailbox, .topic = topic};
    if (start(server, name, identity))
        return server;
    (void)handle_fail(fault, "cannot make a named pipe for the sandbox");
    pipe_server_free(server);
    return NULL;
}

void pipe_server_resume(struct pipe_server *server)
{
    (void)ReleaseSemaphore(server->room, 1, NULL);
}

void pipe_server_free(struct pipe_server *server)
{
    if (server == NULL)
        return;
    if (server->thread != NULL && SetEvent(server->stop))
        (void)WaitForSingleObject(server->thread, INFINITE);
    handle_close(&server->thread);
    handle_close(&server->waiting);
    handle_close(&server->stop);
    handle_close(&server->room);
    handle_close(&server->connected);
    (void)LocalFree(server->descriptor);
    free(server);
}
