#include "launcher/windows/network/bridge.h"

#include <sys/socket.h>

#include "policy/base/slice.h"
#include "policy/base/storage.h"

enum {
    DATA_MAX = 32768,
    TAG_DATA = 'D',
    TAG_END = 'E',
};

enum direction {
    TO_PIPE,
    TO_SOCKET,
    DIRECTIONS,
};

/* Each direction has one read or one write under way, until it has ended. */
struct flow {
    enum {
        READING,
        WRITING,
        ENDED,
    } state;
    OVERLAPPED operation;
    DWORD length; /* of the write */
    char message[1 + DATA_MAX];
};

struct bridge {
    HANDLE pipe, slot;
    int socket;
    bool is_broken;
    struct flow flows[DIRECTIONS];
};

static bool uses_pipe(const struct bridge *bridge, enum direction direction)
{
    return (direction == TO_PIPE) == (bridge->flows[direction].state == WRITING);
}

static HANDLE handle_in_use(const struct bridge *bridge, enum direction direction)
{
    return uses_pipe(bridge, direction) ? bridge->pipe : LongToHandle(bridge->socket);
}

/* A side that takes no more may still have an answer to give, so a failed write ends one flow. */
static void fail(struct bridge *bridge, struct flow *flow)
{
    bridge->is_broken |= flow->state == READING;
    flow->state = ENDED;
}

static void begin(struct bridge *bridge, enum direction direction)
{
    struct flow *flow = &bridge->flows[direction];
    const bool reads = flow->state == READING;
    WSABUF data = {reads ? DATA_MAX : flow->length, flow->message + 1};
    const SOCKET socket = (SOCKET)bridge->socket;
    DWORD flags = 0;
    bool is_done;

    flow->operation = (OVERLAPPED){.hEvent = flow->operation.hEvent};
    (void)ResetEvent(flow->operation.hEvent);
    if (!uses_pipe(bridge, direction))
        is_done = (reads ? WSARecv(socket, &data, 1, NULL, &flags, &flow->operation, NULL)
                         : WSASend(socket, &data, 1, NULL, 0, &flow->operation, NULL)) == 0;
    else if (reads)
        is_done =
            ReadFile(bridge->pipe, flow->message, sizeof(flow->message), NULL, &flow->operation);
    else
        is_done = WriteFile(bridge->pipe, flow->message, flow->length, NULL, &flow->operation);
    if (!is_done && GetLastError() != ERROR_IO_PENDING)
        fail(bridge, flow);
}

static void on_read(struct bridge *bridge, enum direction direction, DWORD count)
{
    struct flow *flow = &bridge->flows[direction];

    if (direction == TO_PIPE) {
        flow->message[0] = count > 0 ? TAG_DATA : TAG_END;
        flow->length = 1 + count;
        flow->state = WRITING;
    } else if (count > 1 && flow->message[0] == TAG_DATA) {
        flow->length = count - 1;
        flow->state = WRITING;
    } else if (count == 1 && flow->message[0] == TAG_END) {
        (void)shutdown(bridge->socket, SHUT_WR);
        flow->state = ENDED;
    } else {
        fail(bridge, flow);
    }
}

static void advance(struct bridge *bridge, enum direction direction)
{
    struct flow *flow = &bridge->flows[direction];
    DWORD count;

    if (!GetOverlappedResult(handle_in_use(bridge, direction), &flow->operation, &count, FALSE) ||
        (flow->state == WRITING && count != flow->length))
        fail(bridge, flow);
    else if (flow->state == READING)
        on_read(bridge, direction, count);
    else
        flow->state = flow->message[0] == TAG_END ? ENDED : READING;
    if (flow->state != ENDED)
        begin(bridge, direction);
}

static void bridge_free(struct bridge *bridge)
{
    const struct linger reset = {.l_onoff = 1};

    /* The client must not take what it has so far for the whole. */
    if (bridge->is_broken && bridge->flows[TO_SOCKET].message[0] != TAG_END)
        (void)setsockopt(bridge->socket, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
    storage_close(&bridge->socket);
    handle_close(&bridge->pipe);
    for (size_t i = 0; i < DIRECTIONS; i++)
        handle_close(&bridge->flows[i].operation.hEvent);
    handle_return_slot(&bridge->slot);
    free(bridge);
}

static DWORD list_open(const struct bridge *bridge, HANDLE events[DIRECTIONS])
{
    DWORD count = 0;

    for (size_t i = 0; i < DIRECTIONS; i++)
        if (bridge->flows[i].state != ENDED)
            events[count++] = bridge->flows[i].operation.hEvent;
    return count;
}

static DWORD WINAPI relay(void *context)
{
    struct bridge *bridge = context;
    HANDLE events[DIRECTIONS];

    begin(bridge, TO_PIPE);
    begin(bridge, TO_SOCKET);
    for (DWORD count; !bridge->is_broken && (count = list_open(bridge, events)) > 0;) {
        bridge->is_broken = WaitForMultipleObjects(count, events, FALSE, INFINITE) == WAIT_FAILED;
        for (enum direction each = 0; each < DIRECTIONS; each++)
            if (bridge->flows[each].state != ENDED &&
                WaitForSingleObject(bridge->flows[each].operation.hEvent, 0) == WAIT_OBJECT_0)
                advance(bridge, each);
    }
    /* Windows writes to a flow until its operation is over. */
    for (enum direction each = 0; each < DIRECTIONS; each++) {
        if (bridge->flows[each].state == ENDED)
            continue;
        (void)CancelIoEx(handle_in_use(bridge, each), &bridge->flows[each].operation);
        (void)WaitForSingleObject(bridge->flows[each].operation.hEvent, INFINITE);
    }
    bridge_free(bridge);
    return 0;
}

bool bridge_start(HANDLE pipe, int socket, HANDLE slots)
{
    struct bridge *bridge = calloc(1, sizeof(*bridge));
    AUTO_HANDLE HANDLE thread = NULL;

    if (bridge == NULL) {
        handle_close(&pipe);
        storage_close(&socket);
        return false;
    }
    bridge->pipe = pipe;
    bridge->socket = socket;

    bool is_ready = slots == NULL || (bridge->slot = handle_take_slot(slots)) != NULL;
    for (size_t i = 0; i < DIRECTIONS && is_ready; i++)
        is_ready = (bridge->flows[i].operation.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL));
    if (is_ready)
        thread = handle_start_thread(relay, bridge);
    if (thread == NULL)
        bridge_free(bridge);
    return thread != NULL;
}
