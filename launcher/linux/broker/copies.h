/*
 * The broker's copies of the sockets that it made for the command. Containers forbid taking a
 * descriptor from a process, so a copy is kept from the start, until the socket connects or
 * listens.
 */
#pragma once

#include "launcher/linux/broker/call.h"

enum {
    COPIES_MAX = 512
};

struct copies;

struct copies *copies_new(void);

/* Gives the caller the socket, and takes `fd` as the copy. Returns the call's result. */
int copies_give(struct copies *copies, const struct call *call, int fd, bool close_on_exec);

/*
 * A new descriptor for the caller's `fd`, or -1 with errno set: EISCONN for a socket of which there
 * is no copy.
 */
int copies_find(struct copies *copies, const struct call *call, int fd);

/* Before the caller binds `fd`: frees the addresses that nothing but a copy still holds. */
void copies_before_bind(struct copies *copies, const struct call *call, int fd);

void copies_drop(struct copies *copies, uint64_t cookie);

/* The number that the kernel gives to no other socket, or 0. */
uint64_t copies_cookie(int socket);
