/*
 * libevent can wait only for sockets, so a message is a frame on a TCP connection over loopback: a
 * header, a description of each descriptor that it carries, and the bytes.
 *
 * Any program can connect to a port. So a listener's name is a file that only its user can read,
 * which holds the port and a random key, and a caller sends that key before its first frame.
 */
#include <mbedtls/constant_time.h>

#include "logs/message.h"
#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/storage.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/named_pipe.h"
#include "policy/base/windows/wide.h"

enum {
    KEY_BYTES = 32,
    BACKLOG = 128,
    BUFFER_BYTES = 4 * MESSAGE_MAX,
    PIECE_WAIT_MS = 5000,
};

/* What a listener's file holds. */
struct listing {
    uint8_t key[KEY_BYTES];
    pid_t pid;
    uint16_t port;
};

struct greeting {
    uint8_t key[KEY_BYTES];
    pid_t pid;
    uint32_t is_outgoing;
};

struct header {
    uint32_t length, fd_count;
};

/* A descriptor, which the sender has already copied into the receiving process. */
struct description {
    HANDLE handle; /* NULL for a socket */
    WSAPROTOCOL_INFOW socket;
};

static int fail(int error)
{
    errno = error;
    return -1;
}

/* After a part of a frame nothing on the stream makes sense, so it is ended for both sides. */
static int break_off(int socket, int error)
{
    (void)shutdown(socket, SHUT_RDWR);
    return fail(error);
}

/* Where it is writable at all, a socket then takes a whole frame. */
static bool tune(int socket)
{
    const int on = 1, bytes = BUFFER_BYTES;

    return setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0 &&
           setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes)) == 0;
}

static bool set_greeting(int socket, const uint8_t key[KEY_BYTES], bool is_outgoing)
{
    struct greeting *greeting = malloc(sizeof(*greeting));

    if (greeting == NULL)
        return false;
    *greeting = (struct greeting){.pid = getpid(), .is_outgoing = is_outgoing};
    memcpy(greeting->key, key, KEY_BYTES);
    descriptor_state(socket)->greeting = greeting;
    return true;
}

static void drop_greeting(int socket)
{
    free(descriptor_state(socket)->greeting);
    descriptor_state(socket)->greeting = NULL;
}

static struct sockaddr_in loopback_at(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = port, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

bool message_pair(int ends[2], int flags)
{
    if (socketpair(AF_INET, SOCK_STREAM, 0, ends) != 0)
        return false;
    if (tune(ends[0]) && tune(ends[1]) && fcntl(ends[0], F_SETFL, flags) == 0 &&
        fcntl(ends[1], F_SETFL, flags) == 0)
        return true;
    storage_close(&ends[0]);
    storage_close(&ends[1]);
    return false;
}

/* The file stays locked while the listener lasts, so nobody is sent to the port's next owner. */
int message_listen(int folder, const char *name)
{
    AUTO_CLOSE int fd = fd_socket(AF_INET, SOCK_STREAM);
    struct sockaddr_in address = loopback_at(0);
    socklen_t length = sizeof(address);
    struct listing listing = {.pid = getpid()};
    const int on = 1;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, &on, sizeof(on)) != 0 ||
        bind(fd, (struct sockaddr *)&address, length) != 0 || listen(fd, BACKLOG) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) != 0 ||
        getentropy(listing.key, KEY_BYTES) != 0 || !set_greeting(fd, listing.key, false))
        return -1;
    listing.port = address.sin_port;

    AUTO_CLOSE int file = openat(folder, name, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (file < 0 || flock(file, LOCK_EX | LOCK_NB) != 0 ||
        !storage_write_fd(file, (struct slice){(const char *)&listing, sizeof(listing)}))
        return -1;
    descriptor_state(fd)->held_file = storage_take(&file);
    return storage_take(&fd);
}

int message_accept(int listener)
{
    const struct greeting *expected = descriptor_state(listener)->greeting;
    AUTO_CLOSE int fd = expected != NULL ? fd_accept(listener, NULL, NULL) : fail(EINVAL);

    return fd >= 0 && tune(fd) && set_greeting(fd, expected->key, false) ? storage_take(&fd) : -1;
}

/* From inside a sandbox no port can be reached, so the supervisor has a named pipe there. */
int message_connect(int folder, const char *name, int64_t patience_ms)
{
    if (slice_starts(slice_of(name), NAMED_PIPE_PREFIX)) {
        HANDLE pipe = named_pipe_connect(name, (DWORD)patience_ms);
        return pipe != NULL ? descriptor_adopt(pipe) : -1;
    }

    const struct timeval patience = {(long)(patience_ms / 1000), (long)(patience_ms % 1000 * 1000)};
    AUTO_CLOSE int file = openat(folder, name, O_RDONLY | O_NOFOLLOW);
    struct listing listing;

    if (file < 0)
        return -1;
    if (flock(file, LOCK_SH | LOCK_NB) == 0 ||
        read(file, &listing, sizeof(listing)) != sizeof(listing))
        return fail(ECONNREFUSED);

    const struct sockaddr_in address = loopback_at(listing.port);
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || !tune(fd) || !set_greeting(fd, listing.key, true) ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) != 0)
        return -1;
    /* Windows also refuses a connection for which the listener has no room. */
    if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) != 0)
        return fail(errno == ECONNREFUSED ? EAGAIN : errno);
    descriptor_state(fd)->peer = listing.pid;
    return storage_take(&fd);
}

/* Moves the rest of a frame that has begun. Such a peer has shown its key, and is sending. */
static bool transfer(int socket, char *bytes, size_t length, short direction)
{
    const int64_t deadline_ms = clock_now_ms() + clock_limit("MESSAGE", PIECE_WAIT_MS);
    struct pollfd ready = {.fd = socket, .events = direction};

    for (size_t done = 0; done < length;) {
        const ssize_t count = direction == POLLIN ? recv(socket, bytes + done, length - done, 0)
                                                  : send(socket, bytes + done, length - done, 0);
        const int64_t left_ms = deadline_ms - clock_now_ms();
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EAGAIN || left_ms <= 0 ||
                 poll(&ready, 1, (int)left_ms) <= 0)
            return break_off(socket, direction == POLLIN ? EBADMSG : EPIPE) == 0;
    }
    return true;
}

static bool copy_handle(int fd, pid_t peer, HANDLE *copy)
{
    const HANDLE process = OpenProcess(PROCESS_DUP_HANDLE, FALSE, (DWORD)peer);
    const bool is_copied =
        process != NULL && DuplicateHandle(GetCurrentProcess(), descriptor_handle(fd), process,
                                           copy, 0, FALSE, DUPLICATE_SAME_ACCESS);

    (void)wide_fail();
    if (process != NULL)
        (void)CloseHandle(process);
    return is_copied;
}

static bool describe(int fd, pid_t peer, struct buffer *frame)
{
    struct description description = {0};

    if (peer == 0)
        return fail(ENOTSUP) == 0;
    if (!descriptor_state(fd)->is_socket) {
        if (!copy_handle(fd, peer, &description.handle))
            return false;
    } else if (WSADuplicateSocketW((SOCKET)fd, (DWORD)peer, &description.socket) != 0) {
        return wide_fail() == 0;
    }
    buffer_add(frame, (struct slice){(const char *)&description, sizeof(description)});
    return true;
}

static bool send_on_pipe(int pipe, struct slice bytes, size_t fd_count)
{
    struct named_pipe_message message = {0};

    if (bytes.length > sizeof(message.bytes) || fd_count > 0)
        return fail(EMSGSIZE) == 0;
    memcpy(message.bytes, bytes.at, bytes.length);
    return named_pipe_send(descriptor_handle(pipe), &message, bytes.length, PIECE_WAIT_MS);
}

static ssize_t receive_on_pipe(int pipe, void *out, size_t size, struct message_fds *fds)
{
    struct named_pipe_message message;
    const ssize_t length = named_pipe_receive(descriptor_handle(pipe), &message, INFINITE);

    if (length <= 0)
        return length;
    if ((size_t)length > size || (message.handle_count > 0 && fds == NULL))
        return fail(EMSGSIZE);
    for (size_t i = 0; i < message.handle_count; i++)
        fds->at[fds->count++] = descriptor_adopt(LongToHandle(message.handles[i]));
    memcpy(out, message.bytes, (size_t)length);
    return length;
}

bool message_send(int socket, struct slice bytes, const int *fds, size_t fd_count)
{
    const struct descriptor *state = descriptor_state(socket);
    const struct header header = {(uint32_t)bytes.length, (uint32_t)fd_count};
    const bool greets = state->greeting != NULL && state->greeting->is_outgoing;
    struct pollfd room = {.fd = socket, .events = POLLOUT};
    AUTO_WIPE struct buffer frame = {0};

    if (!state->is_socket)
        return send_on_pipe(socket, bytes, fd_count);
    if (bytes.length > MESSAGE_MAX || fd_count > MESSAGE_FDS_MAX)
        return fail(EMSGSIZE) == 0;
    if (state->greeting != NULL && !greets)
        return fail(EACCES) == 0;
    if (state->is_nonblocking && poll(&room, 1, 0) == 0)
        return fail(EAGAIN) == 0;
    if (greets)
        buffer_add(&frame, (struct slice){(const char *)state->greeting, sizeof(struct greeting)});
    buffer_add(&frame, (struct slice){(const char *)&header, sizeof(header)});
    for (size_t i = 0; i < fd_count; i++)
        if (!describe(fds[i], state->peer, &frame))
            return false;
    buffer_add(&frame, bytes);
    if (frame.failed)
        return fail(ENOMEM) == 0;
    drop_greeting(socket);
    return transfer(socket, frame.at, frame.length, POLLOUT);
}

/* The key must come in one piece: nobody who lacks it can keep this process waiting. */
static bool take_greeting(int socket)
{
    struct descriptor *state = descriptor_state(socket);
    struct greeting given;
    const ssize_t length = recv(socket, &given, sizeof(given), 0);

    if (length < 0 && errno == EAGAIN)
        return false;
    if (length != sizeof(given) ||
        mbedtls_ct_memcmp(given.key, state->greeting->key, KEY_BYTES) != 0)
        return break_off(socket, EACCES) == 0;
    state->peer = given.pid;
    drop_greeting(socket);
    return true;
}

static bool take_descriptor(int socket, struct message_fds *fds)
{
    struct description description;

    if (!transfer(socket, (char *)&description, sizeof(description), POLLIN))
        return false;

    const int fd = description.handle != NULL ? descriptor_adopt(description.handle)
                                              : descriptor_adopt_copy(&description.socket);
    if (fd < 0)
        return break_off(socket, EMSGSIZE) == 0;
    fds->at[fds->count++] = fd;
    return true;
}

ssize_t message_receive(int socket, void *out, size_t size, struct message_fds *fds)
{
    const struct greeting *greeting = descriptor_state(socket)->greeting;
    struct message_fds arrived = {0};
    struct header header;

    if (fds != NULL)
        *fds = arrived;
    if (!descriptor_state(socket)->is_socket)
        return receive_on_pipe(socket, out, size, fds);
    if (greeting != NULL && !greeting->is_outgoing && !take_greeting(socket))
        return -1;

    /* Windows resets the connections of a process that ends. */
    const ssize_t begun = recv(socket, &header, sizeof(header), 0);
    if (begun <= 0)
        return begun == 0 || errno == ECONNRESET ? 0 : fail(errno == ETIMEDOUT ? EAGAIN : errno);
    if (!transfer(socket, (char *)&header + begun, sizeof(header) - (size_t)begun, POLLIN))
        return -1;
    if (header.length > size || header.fd_count > (fds != NULL ? MESSAGE_FDS_MAX : 0))
        return break_off(socket, EMSGSIZE);

    bool is_whole = true;
    for (size_t i = 0; i < header.fd_count && is_whole; i++)
        is_whole = take_descriptor(socket, &arrived);
    is_whole = is_whole && transfer(socket, out, header.length, POLLIN);
    if (is_whole && header.length > 0 && fds != NULL)
        *fds = arrived;
    else
        message_fds_close(&arrived);
    return is_whole ? (ssize_t)header.length : -1;
}

pid_t message_peer(int socket)
{
    return descriptor_state(socket)->peer;
}
