/*
 * macOS has no SOCK_SEQPACKET, so each message is a frame in a stream: a header, then the bytes. A
 * frame is written with one call, into a buffer that has room for all of it. So a small one arrives
 * whole, and a peer that sends only a part of one gets no chance to keep the reader waiting.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "logs/message_posix.h"
#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/storage.h"

struct header {
    uint32_t length;
    uint32_t has_receipt; /* the last descriptor is not the message's: see send_with_receipt */
};

enum {
    FRAME_MAX = MESSAGE_MAX + 4096, /* with the header and the descriptors */
    BUFFER_BYTES = 2 * FRAME_MAX,
    WHOLE_MAX = 16384, /* a kernel may deliver a longer message in pieces */
    PIECE_WAIT_MS = 5000,
    RECEIPT_WAIT_MS = 2000,
    KERNEL_FDS_MAX = 512, /* in one message on macOS, and more than Linux allows */
};

const int message_socket_type = SOCK_STREAM;

/*
 * With these, a socket polls as writable only if a whole frame fits. Linux refuses the last, and
 * needs three quarters of its buffer free instead. macOS refuses all once the peer has gone.
 */
void message_tune(int socket)
{
    const int buffer = BUFFER_BYTES, room = FRAME_MAX;

    (void)setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof(buffer));
    (void)setsockopt(socket, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof(buffer));
    (void)setsockopt(socket, SOL_SOCKET, SO_SNDLOWAT, &room, sizeof(room));
}

static bool wait_for(int fd, short events, int64_t deadline_ms)
{
    struct pollfd state = {.fd = fd, .events = events};

    for (;;) {
        const int64_t left = deadline_ms - clock_now_ms();
        const int ready = poll(&state, 1, left > 0 ? (int)left : 0);
        if (ready >= 0 || errno != EINTR)
            return ready > 0;
    }
}

/* After a part of a frame nothing on the stream makes sense, so it is ended for both sides. */
static bool break_off(int socket, int error)
{
    (void)shutdown(socket, SHUT_RDWR);
    errno = error;
    return false;
}

static bool send_frame(int socket, struct slice bytes, const int *fds, size_t fd_count,
                       bool has_receipt)
{
    const struct header header = {(uint32_t)bytes.length, has_receipt};
    AUTO_WIPE struct buffer frame = {0};

    buffer_add(&frame, (struct slice){(const char *)&header, sizeof(header)});
    buffer_add(&frame, bytes);
    if (frame.failed) {
        errno = ENOMEM;
        return false;
    }
    if ((fcntl(socket, F_GETFL) & O_NONBLOCK) != 0 && !wait_for(socket, POLLOUT, 0)) {
        errno = EAGAIN;
        return false;
    }

    const ssize_t sent = message_write(socket, buffer_slice(&frame), fds, fd_count);
    return sent >= 0 && ((size_t)sent == frame.length || break_off(socket, EPIPE));
}

/*
 * macOS takes a socket for garbage if it is open only in a message, and shuts its reading side. So
 * the caller's copy must stay open until the peer has its own. The message carries one end of a
 * pipe too, which the peer closes on arrival.
 */
static bool send_with_receipt(int socket, struct slice bytes, const int *fds, size_t fd_count)
{
    int all[MESSAGE_FDS_MAX + 1], ends[2];

    /* Without a pipe the socket still arrives, and is seldom harmed. */
    if (!fd_pipe(ends, 0))
        return send_frame(socket, bytes, fds, fd_count, false);

    AUTO_CLOSE int receipt = ends[0];
    memcpy(all, fds, fd_count * sizeof(int));
    all[fd_count] = ends[1];

    const bool is_sent = send_frame(socket, bytes, all, fd_count + 1, true);
    storage_close(&ends[1]);
    if (is_sent)
        (void)wait_for(receipt, POLLIN, clock_now_ms() + clock_limit("MESSAGE", RECEIPT_WAIT_MS));
    return is_sent;
}

bool message_send(int socket, struct slice bytes, const int *fds, size_t fd_count)
{
    struct stat status;

    if (bytes.length > MESSAGE_MAX || fd_count > MESSAGE_FDS_MAX) {
        errno = EMSGSIZE;
        return false;
    }
    for (size_t i = 0; i < fd_count; i++)
        if (fstat(fds[i], &status) == 0 && S_ISSOCK(status.st_mode))
            return send_with_receipt(socket, bytes, fds, fd_count);
    return send_frame(socket, bytes, fds, fd_count, false);
}

/* The descriptors that have come with a frame. */
struct arrival {
    int at[MESSAGE_FDS_MAX + 1];
    size_t count;
    bool has_lost_some;
};

static void collect_fds(const struct cmsghdr *part, struct arrival *arrival)
{
    const size_t count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);

    for (size_t i = 0; i < count; i++) {
        int fd;

        memcpy(&fd, (const char *)part + CMSG_LEN(i * sizeof(int)), sizeof(fd));
        if (arrival->count < COUNT_OF(arrival->at) && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0) {
            arrival->at[arrival->count++] = fd;
        } else {
            storage_close(&fd);
            arrival->has_lost_some = true;
        }
    }
}

/* There is room for all the descriptors that can come: macOS opens even those that do not fit. */
static ssize_t read_some(int socket, void *out, size_t size, int flags, struct arrival *arrival)
{
    union {
        struct cmsghdr aligned;
        char bytes[CMSG_SPACE(KERNEL_FDS_MAX * sizeof(int))];
    } control;
    struct iovec part = {out, size};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    ssize_t got;

    /* If the descriptors cannot be opened, macOS drops them and fails, but keeps the bytes. */
    do {
        got = recvmsg(socket, &message, flags);
        if (got >= 0 || (errno != EMSGSIZE && errno != EMFILE))
            continue;
        arrival->has_lost_some = true;
        got = recvmsg(socket, &message, flags);
    } while (got < 0 && errno == EINTR);
    if (got < 0)
        return -1;
    arrival->has_lost_some |= (message.msg_flags & MSG_CTRUNC) != 0;
    for (struct cmsghdr *each = CMSG_FIRSTHDR(&message); each != NULL;
         each = CMSG_NXTHDR(&message, each))
        if (each->cmsg_level == SOL_SOCKET && each->cmsg_type == SCM_RIGHTS)
            collect_fds(each, arrival);
    return got;
}

/* Reads a frame's bytes. Of more than `size`, it keeps nothing and waits for nothing. */
static bool read_body(int socket, char *out, size_t size, size_t length, struct arrival *arrival)
{
    const bool fits = length <= size;
    const int64_t deadline_ms = clock_now_ms() + clock_limit("MESSAGE", PIECE_WAIT_MS);
    char unwanted[WHOLE_MAX] UNZEROED;

    for (size_t done = 0; done < length;) {
        const size_t wanted = fits || length - done < WHOLE_MAX ? length - done : WHOLE_MAX;
        const ssize_t got =
            read_some(socket, fits ? out + done : unwanted, wanted, MSG_DONTWAIT, arrival);

        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EAGAIN || !fits || length <= WHOLE_MAX ||
                 !wait_for(socket, POLLIN, deadline_ms))
            return break_off(socket, fits ? EBADMSG : EMSGSIZE);
    }
    errno = EMSGSIZE;
    return fits;
}

static ssize_t read_frame(int socket, void *out, size_t size, struct arrival *arrival)
{
    struct header header;
    const ssize_t got = read_some(socket, &header, sizeof(header), 0, arrival);

    if (got <= 0)
        return got;
    if ((size_t)got < sizeof(header) || header.length > MESSAGE_MAX) {
        (void)break_off(socket, EBADMSG);
        return -1;
    }
    if (header.has_receipt != 0 && arrival->count > 0)
        storage_close(&arrival->at[--arrival->count]);
    return read_body(socket, out, size, header.length, arrival) ? (ssize_t)header.length : -1;
}

ssize_t message_receive(int socket, void *out, size_t size, struct message_fds *fds)
{
    struct arrival arrival = {0};
    ssize_t length = read_frame(socket, out, size, &arrival);

    if (length >= 0 &&
        (arrival.has_lost_some || arrival.count > (fds != NULL ? MESSAGE_FDS_MAX : 0))) {
        errno = EMSGSIZE;
        length = -1;
    }
    while (length <= 0 && arrival.count > 0)
        storage_close(&arrival.at[--arrival.count]);
    if (fds != NULL) {
        *fds = (struct message_fds){.count = arrival.count};
        memcpy(fds->at, arrival.at, arrival.count * sizeof(int));
    }
    return length;
}
