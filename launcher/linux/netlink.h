/* Builds netlink requests, sends them to the kernel and reads its answers. */
#pragma once

#include <linux/netlink.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    NETLINK_BATCH_MAX = 2048
};

/* One or more messages. Zero is empty. An overflow sticks, and fails the exchange. */
struct netlink_batch {
    _Alignas(struct nlmsghdr) char bytes[NETLINK_BATCH_MAX];
    size_t length;
    size_t message; /* where the last one starts */
    size_t answers; /* how many asked for an acknowledgement or a dump */
    bool overflowed;
};

void netlink_begin(struct netlink_batch *batch, int type, int flags, const void *head, size_t size);
void netlink_put(struct netlink_batch *batch, int type, const void *value, size_t size);

/* What is put between these two is nested in one attribute. */
size_t netlink_open_nest(struct netlink_batch *batch, int type);
void netlink_close_nest(struct netlink_batch *batch, size_t nest);

typedef void netlink_visitor(void *context, const void *body, size_t size);

/* Sends a batch, and calls `visit` for each entry of a dump. False with errno set. */
bool netlink_exchange(int socket, const struct netlink_batch *batch, netlink_visitor *visit,
                      void *context);

/* Finds an attribute in an entry whose head has `head_size` bytes. NULL if there is none. */
const void *netlink_find(const void *body, size_t size, size_t head_size, int type, size_t *length);
