/*
 * A descriptor is the value of a HANDLE or a SOCKET, so libevent takes a socket's as it is. Windows
 * keeps those values small, and multiples of four. 0, 1 and 2 are the standard streams.
 */
#pragma once

enum {
    DESCRIPTORS_MAX = 1 << 17
};

/* What Windows does not keep for us. It belongs to whichever thread is using the descriptor. */
struct descriptor {
    bool is_socket;
    bool is_nonblocking;
    bool is_connecting;
    bool is_root;   /* stands for "/", the folder of the drives */
    bool is_locked; /* by flock */
    int held_file;  /* 0, or a file that is locked in its place and closed with it */
    /* For logs/message.h. */
    int other_end;             /* of a pair, while both are in this process */
    pid_t peer;                /* the process that has the other end, or 0 */
    struct greeting *greeting; /* freed with it */
};

/* Both take over what they are given. -1 with errno set, also if the call that made it failed. */
int descriptor_adopt(HANDLE handle);
int descriptor_adopt_socket(SOCKET socket);

/* The socket that another process has copied with WSADuplicateSocket. It does not block. */
int descriptor_adopt_copy(WSAPROTOCOL_INFOW *description);

/* It stays the descriptor's. */
HANDLE descriptor_handle(int fd);

/* Never NULL. */
struct descriptor *descriptor_state(int fd);
