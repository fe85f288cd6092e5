/*
 * The phase that follows when the upstream proxy gives no tunnel to an allowed target. A stock
 * squid gives one only to port 443, and takes plain HTTP as requests for whole URLs. So if what the
 * client sends is plain HTTP, it goes on in that form.
 */
#pragma once

#include "proxy/gate/permit.h"
#include "proxy/serve/connection.h"

enum {
    PLAIN_SILENCE_MS = 5000 /* after which the client is taken to wait for the host to speak */
};

/* Takes `permit`. `refusal` is what to record if the client does not speak HTTP. */
void plain_begin(struct connection *connection, struct permit *permit, const char *refusal);
