/* What <ifaddrs.h>, <netdb.h> and <sys/socket.h> declare, with errno and int descriptors. */
#pragma once

#define socklen_t unsigned
#define SHUT_RD SD_RECEIVE
#define SHUT_WR SD_SEND
#define SHUT_RDWR SD_BOTH
#define MSG_NOSIGNAL 0
#define MSG_DONTWAIT 0x40000000
#define EAI_SYSTEM (-11)
#ifndef TCP_KEEPIDLE
#define TCP_KEEPIDLE 3
#endif

typedef ADDRESS_FAMILY sa_family_t;
typedef uint16_t in_port_t;

struct sockaddr_un {
    sa_family_t sun_family;
    char sun_path[108];
};

struct ifaddrs {
    struct ifaddrs *ifa_next;
    struct sockaddr *ifa_addr;
};

/* With brackets round the name, as in (send)(...), a call still goes to Winsock's own. */
int posix_socket(int family, int type, int protocol);
int posix_bind(int fd, const struct sockaddr *address, socklen_t length);
int posix_listen(int fd, int backlog);
int posix_accept(int listener, struct sockaddr *address, socklen_t *length);
int posix_connect(int fd, const struct sockaddr *address, socklen_t length);
int posix_shutdown(int fd, int how);
int posix_getsockname(int fd, struct sockaddr *address, socklen_t *length);
int posix_getpeername(int fd, struct sockaddr *address, socklen_t *length);
int posix_getsockopt(int fd, int level, int name, void *value, socklen_t *length);
int posix_setsockopt(int fd, int level, int name, const void *value, socklen_t length);
ssize_t posix_send(int fd, const void *bytes, size_t size, int flags);
ssize_t posix_recv(int fd, void *out, size_t size, int flags);
ssize_t posix_sendto(int fd, const void *bytes, size_t size, int flags,
                     const struct sockaddr *address, socklen_t length);
ssize_t posix_recvfrom(int fd, void *out, size_t size, int flags, struct sockaddr *address,
                       socklen_t *length);
#define socket(...) posix_socket(__VA_ARGS__)
#define bind(...) posix_bind(__VA_ARGS__)
#define listen(...) posix_listen(__VA_ARGS__)
#define accept(...) posix_accept(__VA_ARGS__)
#define connect(...) posix_connect(__VA_ARGS__)
#define shutdown(...) posix_shutdown(__VA_ARGS__)
#define getsockname(...) posix_getsockname(__VA_ARGS__)
#define getpeername(...) posix_getpeername(__VA_ARGS__)
#define getsockopt(...) posix_getsockopt(__VA_ARGS__)
#define setsockopt(...) posix_setsockopt(__VA_ARGS__)
#define send(...) posix_send(__VA_ARGS__)
#define recv(...) posix_recv(__VA_ARGS__)
#define sendto(...) posix_sendto(__VA_ARGS__)
#define recvfrom(...) posix_recvfrom(__VA_ARGS__)
#define gethostname(out, size) gethostname(out, (int)(size))

/* A TCP connection over loopback, whatever the family. */
int socketpair(int family, int type, int protocol, int ends[2]);

int getifaddrs(struct ifaddrs **first);
void freeifaddrs(struct ifaddrs *first);
