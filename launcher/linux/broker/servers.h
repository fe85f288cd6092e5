/* Tells the sockets that listen inside the sandbox from those of the host. */
#pragma once

#include <sys/stat.h>

#include "policy/base/list.h"
#include "policy/net/target.h"

enum {
    SERVERS_MAX = 4096,
    SERVERS_OPEN_FILE = 0x89e0, /* SIOCUNIXFILE, whose header clashes with the C library's */
};

struct servers;

/*
 * Takes a sock_diag socket in the sandbox's network. `granted` has the
 * paths of the outside sockets that may be reached: they stand for the files that are there now.
 */
struct servers *servers_new(int diagnostics, const struct list *granted);

/* Counts a socket as the sandbox's own. False while SERVERS_MAX others are listening. */
bool servers_add(struct servers *servers, int socket);

/*
 * Takes `file`, which was seen to come alive as the added `socket` began to listen. Counts it as
 * that socket's if their inode numbers are the same.
 */
void servers_add_file(struct servers *servers, int socket, int file);

/* Whether the file of an added socket is known already. */
bool servers_know_file(struct servers *servers, int socket);

/* Each is true if something listens there, and whatever does is the sandbox's own or granted. */
bool servers_own_file(struct servers *servers, const struct stat *file);
bool servers_own_abstract(struct servers *servers, struct slice name, int type);

/* For a sandbox whose sockets are all pinned to the loopback device. */
bool servers_own_port(struct servers *servers, const struct address *address, uint16_t port);
