/* What the handlers of socket calls share. */
#pragma once

#include "launcher/linux/broker/handlers.h"

/* A new descriptor for the socket that is the call's first argument, or -1 with errno set. */
int sockets_get(struct broker *broker, const struct call *call);

/* An int option of SOL_SOCKET, or -1 with errno set. */
int sockets_option(int socket, int option);

/* Copies the address that bind or connect was given. Returns 0 or an errno. */
int sockets_read_address(const struct call *call, struct sockaddr_storage *address,
                         socklen_t *length);
