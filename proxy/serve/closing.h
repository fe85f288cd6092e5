/* The last phase: says why a connection ends, once that is in the log, and closes it gently. */
#pragma once

#include "proxy/gate/gate.h"
#include "proxy/http/reply.h"
#include "proxy/serve/connection.h"

enum {
    CLOSING_FLUSH_MS = 60000, /* for the client to take the last bytes */
    CLOSING_LINGER_MS = 2000, /* for it to stop sending: closing sooner would reset the answer */
};

/* What the client understands at this point. */
enum protocol {
    PROTOCOL_UNKNOWN, /* it gets a reset */
    PROTOCOL_HTTP,
    PROTOCOL_SOCKS,
    PROTOCOL_TLS,
};

/* Delivers what is queued, and closes. */
void closing_begin(struct connection *connection);

/* Sends these last bytes; with none, resets. */
void closing_send(struct connection *connection, struct slice last);

/* For a refusal or a failure that has been reported. `failure` is for the second. */
void closing_explain(struct connection *connection, enum protocol protocol,
                     const struct record *record, enum dial_outcome failure);

/* An HTTP answer for which there is no record. */
void closing_reply(struct connection *connection, struct reply reply, const char *text);

/* Reports input that could not be read. `target` may be NULL. The record is left for explaining. */
void closing_record_malformed(struct connection *connection, enum via via,
                              const struct target *target, const char *problem,
                              struct record *record);

/* The status for a refusal or a failure. */
struct reply closing_reply_for(const struct record *record, enum dial_outcome failure);

/* Appends the HTTP response that explains a record to this client. */
void closing_format(const struct connection *connection, struct reply reply,
                    const struct record *record, struct buffer *out);
