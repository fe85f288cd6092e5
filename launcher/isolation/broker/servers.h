/* Tells the sockets that listen inside the sandbox from those of the host. */
#pragma once

#include <sys/stat.h>

#include "policy/net/target.h"
#include "policy/text/list.h"

enum {
    SERVERS_MAX = 4096
};

struct servers;

/*
 * Takes a sock_diag socket in the sandbox's network, even when it returns NULL. `granted` has the
 * paths of the outside sockets that may be reached: they stand for the files that are there now.
 */
struct servers *servers_new(int diagnostics, const struct list *granted);
void servers_free(struct servers *servers);

/* Counts a socket as the sandbox's own. False while SERVERS_MAX others are listening. */
bool servers_add(struct servers *servers, uint64_t cookie);

/* Each is true if something listens there, and whatever does is the sandbox's own or granted. */
bool servers_own_file(struct servers *servers, const struct stat *file);
bool servers_own_abstract(struct servers *servers, struct slice name, int type);

/* For a sandbox whose sockets are all pinned to the loopback device. */
bool servers_own_port(struct servers *servers, const struct address *address, uint16_t port);
