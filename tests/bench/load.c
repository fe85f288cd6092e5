/*
 * Both ends of the benchmark's traffic, each on one thread.
 *
 *   load serve PORT
 *   load bulk|rate|wait|idle COUNT MILLISECONDS ADDRESS PORT [CONNECT-REQUEST]
 *
 * A client sends one byte. The server answers DOWNLOAD with an endless stream, and echoes any
 * other. `bulk` prints bytes a second, and `rate` tunnels a second. `wait` opens COUNT tunnels, one
 * after another with that pause, and prints the milliseconds until each one's echo. `idle` says
 * when COUNT tunnels have each carried a byte both ways, and then holds them for that long.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    BLOCK = 256 * 1024,
    BATCH = 64,
    AT_ONCE = 32, /* tunnels being opened by `idle` */
    PATIENCE_MS = 20000,
    DOWNLOAD = 'D',
};

enum mode {
    BULK,
    RATE,
    WAIT,
    IDLE,
};

enum stage {
    CONNECTING,
    AWAITING_PROXY,
    AWAITING_DATA,
};

struct load {
    enum mode mode;
    int poller;
    struct sockaddr_in peer;
    const char *request; /* NULL when the peer needs none */
    long count;
    long opened;
    long done; /* bytes or tunnels */
    char block[BLOCK];
};

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static long number(const char *text)
{
    char *end;
    const long value = strtol(text, &end, 10);

    if (*end != '\0' || value <= 0)
        errx(2, "not a positive number: %s", text);
    return value;
}

/* An event carries its descriptor in the low half, and its stage in the high half. */
static void watch(const struct load *load, int operation, int fd, uint32_t events, enum stage stage)
{
    struct epoll_event event = {events, {.u64 = (uint64_t)stage << 32 | (uint32_t)fd}};

    if (epoll_ctl(load->poller, operation, fd, &event) != 0)
        err(1, "epoll_ctl");
}

static int new_socket(void)
{
    const int on = 1;
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0)
        err(1, "socket");
    return fd;
}

static void answer(struct load *load, int fd, uint32_t events)
{
    char byte = 0;
    const ssize_t moved =
        events & EPOLLOUT ? send(fd, load->block, BLOCK, MSG_NOSIGNAL) : recv(fd, &byte, 1, 0);

    if (moved < 0 && errno == EAGAIN)
        return;
    if (byte == DOWNLOAD)
        watch(load, EPOLL_CTL_MOD, fd, EPOLLOUT, AWAITING_DATA);
    else if (moved <= 0 || (byte != 0 && send(fd, &byte, 1, MSG_NOSIGNAL) != 1))
        close(fd);
}

static _Noreturn void serve(struct load *load)
{
    const int listener = new_socket();
    struct epoll_event ready[BATCH];

    if (bind(listener, (struct sockaddr *)&load->peer, sizeof(load->peer)) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        err(1, "listen");
    watch(load, EPOLL_CTL_ADD, listener, EPOLLIN, CONNECTING);
    for (;;) {
        const int count = epoll_wait(load->poller, ready, BATCH, -1);

        for (int i = 0; i < count; i++) {
            int fd = (int)(uint32_t)ready[i].data.u64;

            if (fd != listener)
                answer(load, fd, ready[i].events);
            else
                while ((fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0)
                    watch(load, EPOLL_CTL_ADD, fd, EPOLLIN, AWAITING_DATA);
        }
    }
}

static void open_tunnel(struct load *load)
{
    const int fd = new_socket();

    if (connect(fd, (struct sockaddr *)&load->peer, sizeof(load->peer)) != 0 &&
        errno != EINPROGRESS)
        err(1, "connect");
    watch(load, EPOLL_CTL_ADD, fd, EPOLLOUT, CONNECTING);
    load->opened++;
}

static void say(struct load *load, int fd, const char *text, enum stage next)
{
    if (send(fd, text, strlen(text), MSG_NOSIGNAL) != (ssize_t)strlen(text))
        err(1, "send");
    watch(load, EPOLL_CTL_MOD, fd, EPOLLIN, next);
}

static void advance(struct load *load, int fd, enum stage stage)
{
    const char first[] = {load->mode == BULK ? DOWNLOAD : 'e', '\0'};

    if (stage == CONNECTING) {
        const bool proxied = load->request != NULL;

        say(load, fd, proxied ? load->request : first, proxied ? AWAITING_PROXY : AWAITING_DATA);
        return;
    }

    const ssize_t got = recv(fd, load->block, BLOCK, 0);
    if (got <= 0)
        errx(1, "a tunnel ended: %s", got == 0 ? "closed" : strerror(errno));
    if (stage == AWAITING_PROXY) {
        /* The head may come in pieces. */
        if (memcmp(load->block, "HTTP/", 5) == 0 && memcmp(load->block + 9, "200", 3) != 0)
            errx(1, "refused: %.*s", (int)got, load->block);
        if ((got == 2 && load->block[0] == '\r') ||
            memmem(load->block, (size_t)got, "\r\n\r\n", 4) != NULL)
            say(load, fd, first, AWAITING_DATA);
        return;
    }
    load->done += load->mode == BULK ? got : 1;
    if (load->mode == RATE || load->mode == WAIT)
        close(fd);
    if (load->mode == RATE || (load->mode == IDLE && load->opened < load->count))
        open_tunnel(load);
}

static void take_events(struct load *load)
{
    struct epoll_event ready[BATCH];
    const int count = epoll_wait(load->poller, ready, BATCH, PATIENCE_MS);

    if (count == 0)
        errx(1, "stalled");
    for (int i = 0; i < count; i++)
        advance(load, (int)(uint32_t)ready[i].data.u64, (enum stage)(ready[i].data.u64 >> 32));
}

static void time_each(struct load *load, double pause)
{
    while (load->opened < load->count) {
        const double began = now();

        open_tunnel(load);
        while (load->done < load->opened)
            take_events(load);
        printf("%f\n", (now() - began) * 1000);
        usleep((useconds_t)(pause * 1e6));
    }
}

static void drive(struct load *load, double seconds)
{
    const double began = now();

    while (load->opened < load->count && (load->mode != IDLE || load->opened < AT_ONCE))
        open_tunnel(load);
    while (load->mode == IDLE ? load->done < load->count : now() < began + seconds)
        take_events(load);
    if (load->mode != IDLE) {
        printf("%f\n", (double)load->done / (now() - began));
        return;
    }
    warnx("holding");
    sleep((unsigned)seconds);
}

int main(int argc, char **argv)
{
    static const char *const modes[] = {[BULK] = "bulk", [RATE] = "rate", [WAIT] = "wait"};
    static struct load load = {.peer.sin_family = AF_INET};

    if ((load.poller = epoll_create1(0)) < 0)
        err(1, "epoll_create1");
    if (argc == 3 && strcmp(argv[1], "serve") == 0) {
        load.peer.sin_port = htons((uint16_t)number(argv[2]));
        memset(load.block, 'x', BLOCK);
        serve(&load);
    }
    if (argc < 6 || inet_pton(AF_INET, argv[4], &load.peer.sin_addr) != 1)
        errx(2, "usage: load bulk|rate|wait|idle COUNT MILLISECONDS ADDRESS PORT [REQUEST]");
    while (load.mode < IDLE && strcmp(argv[1], modes[load.mode]) != 0)
        load.mode++;
    load.count = number(argv[2]);
    load.peer.sin_port = htons((uint16_t)number(argv[5]));
    load.request = argv[6];
    (load.mode == WAIT ? time_each : drive)(&load, (double)number(argv[3]) / 1000);
    return 0;
}
