/* Accepts connections, and turns away those for which there is no room. */
#pragma once

#include "proxy/server.h"

enum {
    LISTENER_GOODBYES_MAX = 32, /* connections over the cap that may be open to hear their 503 */
};

/* How many connections there is room for, given max_connections (0 if unset) and ulimit -n. */
size_t listener_capacity(uint32_t configured, uint64_t descriptors);

/* All three take their descriptors, whatever the result. */
bool listener_adopt(struct server *server, int fd, bool is_transparent);

/* Serves a connection accepted elsewhere: as a request for `target`, or with NULL as the front. */
void listener_serve(struct server *server, int fd, const struct target *target);

/* Relays between two connected sockets, judging nothing. */
void listener_join(struct server *server, int one, int other);

/* With `serve_queued`, connections that the kernel has already accepted are served first. */
void listeners_close(struct server *server, bool serve_queued);
