#include "launcher/linux/netlink.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

enum {
    ANSWER_MAX = 32768
};

static size_t aligned(size_t size)
{
    return (size + NLMSG_ALIGNTO - 1) / NLMSG_ALIGNTO * NLMSG_ALIGNTO;
}

static void append(struct netlink_batch *batch, const void *bytes, size_t size)
{
    if (aligned(size) > sizeof(batch->bytes) - batch->length)
        batch->overflowed = true;
    if (batch->overflowed || size == 0)
        return;
    memcpy(batch->bytes + batch->length, bytes, size);
    batch->length += aligned(size);

    const uint32_t length = (uint32_t)(batch->length - batch->message);
    memcpy(batch->bytes + batch->message, &length, sizeof(length));
}

void netlink_begin(struct netlink_batch *batch, int type, int flags, const void *head, size_t size)
{
    const struct nlmsghdr header = {.nlmsg_type = (uint16_t)type,
                                    .nlmsg_flags = (uint16_t)(flags | NLM_F_REQUEST)};

    if ((flags & NLM_F_ACK) || (flags & NLM_F_DUMP) == NLM_F_DUMP)
        batch->answers++;
    batch->message = batch->length;
    append(batch, &header, sizeof(header));
    append(batch, head, size);
}

void netlink_put(struct netlink_batch *batch, int type, const void *value, size_t size)
{
    const struct nlattr header = {(uint16_t)(sizeof(header) + size), (uint16_t)type};

    append(batch, &header, sizeof(header));
    append(batch, value, size);
}

size_t netlink_open_nest(struct netlink_batch *batch, int type)
{
    const size_t nest = batch->length;

    netlink_put(batch, type | NLA_F_NESTED, NULL, 0);
    return nest;
}

void netlink_close_nest(struct netlink_batch *batch, size_t nest)
{
    const uint16_t length = (uint16_t)(batch->length - nest);

    if (!batch->overflowed)
        memcpy(batch->bytes + nest, &length, sizeof(length));
}

struct reader {
    netlink_visitor *visit;
    void *context;
    size_t answers;
    int error; /* the first one */
};

static void read_messages(struct reader *reader, const char *bytes, size_t size)
{
    struct nlmsghdr header;
    int result;

    for (size_t at = 0; at + sizeof(header) <= size; at += aligned(header.nlmsg_len)) {
        memcpy(&header, bytes + at, sizeof(header));
        if (header.nlmsg_len < sizeof(header) + sizeof(result) || header.nlmsg_len > size - at) {
            reader->error = EBADMSG;
            return;
        }
        const char *body = bytes + at + sizeof(header);
        if (header.nlmsg_type == NLMSG_ERROR || header.nlmsg_type == NLMSG_DONE) {
            memcpy(&result, body, sizeof(result));
            reader->answers++;
            if (reader->error == 0)
                reader->error = -result;
        } else if (reader->visit != NULL) {
            reader->visit(reader->context, body, header.nlmsg_len - sizeof(header));
        }
    }
}

/* The kernel answers during the send, and goes on with a dump during each read: nothing waits. */
bool netlink_exchange(int socket, const struct netlink_batch *batch, netlink_visitor *visit,
                      void *context)
{
    _Alignas(uint64_t) char bytes[ANSWER_MAX];
    struct reader reader = {.visit = visit, .context = context};
    ssize_t size;

    if (batch->overflowed) {
        errno = EMSGSIZE;
        return false;
    }
    if (send(socket, batch->bytes, batch->length, 0) < 0)
        return false;
    while (reader.answers < batch->answers &&
           (size = recv(socket, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0)
        read_messages(&reader, bytes, (size_t)size);
    errno = reader.error != 0 ? reader.error : EPROTO;
    return reader.error == 0 && reader.answers >= batch->answers;
}

const void *netlink_find(const void *body, size_t size, size_t head_size, int type, size_t *length)
{
    struct nlattr header;

    for (size_t at = aligned(head_size); at + sizeof(header) <= size;
         at += aligned(header.nla_len)) {
        memcpy(&header, (const char *)body + at, sizeof(header));
        if (header.nla_len < sizeof(header) || header.nla_len > size - at)
            break;
        if (header.nla_type == type) {
            *length = header.nla_len - sizeof(header);
            return (const char *)body + at + sizeof(header);
        }
    }
    return NULL;
}
