/* The last phase: says why a connection ends, once that is in the log, and closes it gently. */
#pragma once

#include "proxy/gate/gate.h"
#include "proxy/http/reply.h"
#include "proxy/serve/connection.h"

enum {
    FAREWELL_FLUSH_MS = 60000, /* for the client to take the last bytes */
    FAREWELL_LINGER_MS = 2000, /* for it to stop sending: closing sooner would reset the answer */
};

/* What the client understands at this point. */
enum dialect {
    DIALECT_UNKNOWN, /* it gets a reset */
    DIALECT_HTTP,
    DIALECT_HTTP_HEAD,
    DIALECT_SOCKS,
    DIALECT_TLS,
};

/* Delivers what is queued, and closes. */
void farewell_quiet(struct connection *connection);

/* Sends these last bytes; with none, resets. */
void farewell_say(struct connection *connection, struct slice last);

/* For a refusal or a failure that has been reported. `failure` is for the second. */
void farewell_explain(struct connection *connection, enum dialect dialect,
                      const struct record *record, enum dial_outcome failure);

/* An HTTP answer for which there is no record. */
void farewell_reply(struct connection *connection, struct reply reply, const char *text);

/* Reports input that could not be read. `target` may be NULL. The record is left for explaining. */
void farewell_note_malformed(struct connection *connection, enum via via,
                             const struct target *target, const char *problem,
                             struct record *record);

/* An HTTP answer with a status of its own for such a record. */
void farewell_explain_as(struct connection *connection, struct reply reply,
                         const struct record *record);
