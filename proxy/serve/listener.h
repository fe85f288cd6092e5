/* On the first worker: accepts connections and deals them out, or turns them away when full. */
#pragma once

#include "proxy/worker.h"

enum {
    LISTENER_GOODBYES_MAX = 32, /* connections over the cap that may be open to hear their 503 */
};

/* How many connections there is room for, given max_connections (0 if unset) and ulimit -n. */
size_t listener_capacity(uint32_t configured, uint64_t descriptors);

/* All three take their descriptors, whatever the result. */
bool listener_adopt(struct worker *worker, int fd, bool is_transparent);

/* Serves a connection accepted elsewhere: as a request for `target`, or with NULL as the front. */
void listener_serve(struct worker *worker, int fd, const struct target *target);

/* Relays between two connected sockets, judging nothing. */
void listener_join(struct worker *worker, int one, int other);

/* With `serve_queued`, connections that the kernel has already accepted are served first. */
void listeners_close(struct worker *worker, bool serve_queued);
