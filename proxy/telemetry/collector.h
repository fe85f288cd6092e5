/* Posts one OTLP request at a time to a collector, each on a connection of its own. */
#pragma once

#include "proxy/net/dial.h"

enum {
    COLLECTOR_PROBE_MS = 2000
};

enum post_outcome {
    POST_RETRY, /* it may work later */
    POST_REJECTED,
    POST_ACCEPTED,
};

struct post_result {
    enum post_outcome outcome;
    struct fault fault;      /* unless it was accepted; it names the collector */
    uint64_t rejected;       /* the records of an accepted request that were not kept */
    uint32_t retry_after_ms; /* 0 if the collector named no time */
};

typedef void post_handler(void *context, const struct post_result *result);

struct collector;

/* Copies the policy's endpoint and headers. NULL when out of memory. */
struct collector *collector_new(struct event_base *base, struct dialer *dialer,
                                const struct policy *policy, post_handler *on_result,
                                void *context);

/* SCHEME://HOST:PORT, for messages: a path may hold a token. */
const char *collector_name(const struct collector *collector);

/* The handler is called once, from the loop and within `timeout_ms`, and may post again. */
void collector_post(struct collector *collector, struct slice json, uint32_t timeout_ms);

/* Abandons any request, without calling the handler. */
void collector_free(struct collector *collector);
