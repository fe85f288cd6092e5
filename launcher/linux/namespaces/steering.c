#include "launcher/linux/namespaces/steering.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "launcher/linux/netlink.h"
#include "policy/base/storage.h"

#define TABLE "postern"
#define CHAIN "steer"

struct protocol {
    uint8_t number;
    uint32_t destination_offset, address_size;
    uint8_t loopback[16];
    uint32_t loopback_prefix_size;
};

static const struct protocol ipv4 = {
    NFPROTO_IPV4, offsetof(struct iphdr, daddr), 4, {127, 0, 0, 1}, 1};
static const struct protocol ipv6 = {
    NFPROTO_IPV6, offsetof(struct ip6_hdr, ip6_dst), 16, {[15] = 1}, 16};

/* One step of a rule: up to four numbers, and perhaps a constant. Attribute 0 is unused. */
struct expression {
    const char *name;
    struct {
        int attribute;
        uint32_t value;
    } numbers[4];
    struct {
        int attribute;
        const void *bytes;
        size_t size;
    } constant;
};

static void put_number(struct netlink_batch *batch, int type, uint32_t value)
{
    const uint32_t wire = htonl(value);

    netlink_put(batch, type, &wire, sizeof(wire));
}

static void put_text(struct netlink_batch *batch, int type, const char *text)
{
    netlink_put(batch, type, text, strlen(text) + 1);
}

static void put_expression(struct netlink_batch *batch, const struct expression *expression)
{
    const size_t element = netlink_open_nest(batch, NFTA_LIST_ELEM);

    put_text(batch, NFTA_EXPR_NAME, expression->name);
    const size_t data = netlink_open_nest(batch, NFTA_EXPR_DATA);
    for (size_t i = 0; i < COUNT_OF(expression->numbers); i++)
        if (expression->numbers[i].attribute != 0)
            put_number(batch, expression->numbers[i].attribute, expression->numbers[i].value);
    if (expression->constant.attribute != 0) {
        const size_t constant = netlink_open_nest(batch, expression->constant.attribute);

        netlink_put(batch, NFTA_DATA_VALUE, expression->constant.bytes, expression->constant.size);
        netlink_close_nest(batch, constant);
    }
    netlink_close_nest(batch, data);
    netlink_close_nest(batch, element);
}

static struct expression compare(enum nft_cmp_ops operation, const void *bytes, size_t size)
{
    return (struct expression){"cmp",
                               {{NFTA_CMP_SREG, NFT_REG_1}, {NFTA_CMP_OP, operation}},
                               {NFTA_CMP_DATA, bytes, size}};
}

static struct expression load(enum nft_registers target, const void *bytes, size_t size)
{
    return (struct expression){
        "immediate", {{NFTA_IMMEDIATE_DREG, target}}, {NFTA_IMMEDIATE_DATA, bytes, size}};
}

static void begin(struct netlink_batch *batch, const struct protocol *protocol, int message)
{
    const struct nfgenmsg head = {.nfgen_family = protocol->number};

    netlink_begin(batch, NFNL_SUBSYS_NFTABLES << 8 | message, NLM_F_ACK | NLM_F_CREATE, &head,
                  sizeof(head));
}

static void put_chain(struct netlink_batch *batch, const struct protocol *protocol)
{
    begin(batch, protocol, NFT_MSG_NEWTABLE);
    put_text(batch, NFTA_TABLE_NAME, TABLE);

    begin(batch, protocol, NFT_MSG_NEWCHAIN);
    put_text(batch, NFTA_CHAIN_TABLE, TABLE);
    put_text(batch, NFTA_CHAIN_NAME, CHAIN);
    const size_t hook = netlink_open_nest(batch, NFTA_CHAIN_HOOK);
    put_number(batch, NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
    put_number(batch, NFTA_HOOK_PRIORITY, 0);
    netlink_close_nest(batch, hook);
}

/* meta l4proto tcp, daddr != LOOPBACK, daddr != OWN, tproxy to LOOPBACK:PORT */
static void put_rule(struct netlink_batch *batch, const struct protocol *protocol,
                     const uint8_t *own, uint16_t port)
{
    const uint8_t tcp = IPPROTO_TCP;
    const uint16_t wire_port = htons(port);
    const struct expression steps[] = {
        {"meta", {{NFTA_META_DREG, NFT_REG_1}, {NFTA_META_KEY, NFT_META_L4PROTO}}, {0}},
        compare(NFT_CMP_EQ, &tcp, sizeof(tcp)),
        {"payload",
         {{NFTA_PAYLOAD_DREG, NFT_REG_1},
          {NFTA_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER},
          {NFTA_PAYLOAD_OFFSET, protocol->destination_offset},
          {NFTA_PAYLOAD_LEN, protocol->address_size}},
         {0}},
        compare(NFT_CMP_NEQ, protocol->loopback, protocol->loopback_prefix_size),
        compare(NFT_CMP_NEQ, own, protocol->address_size),
        load(NFT_REG_1, protocol->loopback, protocol->address_size),
        load(NFT_REG_2, &wire_port, sizeof(wire_port)),
        {"tproxy",
         {{NFTA_TPROXY_FAMILY, protocol->number},
          {NFTA_TPROXY_REG_ADDR, NFT_REG_1},
          {NFTA_TPROXY_REG_PORT, NFT_REG_2}},
         {0}},
    };

    begin(batch, protocol, NFT_MSG_NEWRULE);
    put_text(batch, NFTA_RULE_TABLE, TABLE);
    put_text(batch, NFTA_RULE_CHAIN, CHAIN);
    const size_t list = netlink_open_nest(batch, NFTA_RULE_EXPRESSIONS);
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        put_expression(batch, &steps[i]);
    netlink_close_nest(batch, list);
}

bool steering_install(int family, const uint8_t *own, uint16_t port)
{
    const struct protocol *protocol = family == AF_INET ? &ipv4 : &ipv6;
    const struct nfgenmsg subsystem = {.res_id = htons(NFNL_SUBSYS_NFTABLES)};
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    struct netlink_batch batch = {0};

    netlink_begin(&batch, NFNL_MSG_BATCH_BEGIN, 0, &subsystem, sizeof(subsystem));
    put_chain(&batch, protocol);
    put_rule(&batch, protocol, own, port);
    netlink_begin(&batch, NFNL_MSG_BATCH_END, 0, &subsystem, sizeof(subsystem));
    return fd >= 0 && netlink_exchange(fd, &batch, NULL, NULL);
}
