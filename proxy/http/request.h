/* What a request's head asks for: one canonical target, and how its body is framed. Pure. */
#pragma once

#include "policy/net/rules.h"
#include "proxy/http/body.h"

/* Its slices point into the head's bytes. */
struct request {
    struct target target;
    struct slice method;
    struct slice path; /* with any query; may lack the first slash: see request_add_path */
    struct body body;
    uint8_t minor;
    bool is_connect;
    bool is_secure; /* it goes on over TLS */
    bool keep_alive;
    bool wants_trailers;  /* "TE: trailers", without which gRPC servers refuse a call */
    struct slice upgrade; /* the protocols asked for, or empty */
};

/* Where an inspected tunnel leads. */
struct request_scope {
    struct target target;
    bool is_secure;
};

enum request_reading {
    REQUEST_MALFORMED,
    REQUEST_MISDIRECTED, /* it names a host other than its tunnel's */
    REQUEST_SOUND,
};

/* `scope` is NULL for a request made to the proxy itself. Sets the head's `problem`. */
enum request_reading request_read(struct request *request, struct http_head *head,
                                  const struct request_scope *scope);

/* Appends the origin-form target: the one that is judged and the one that is sent. */
void request_add_path(const struct request *request, struct buffer *out);

/* Judges it by the host's [inspect] section, and so too what its headers ask to be taken for. */
struct verdict request_judge(const struct request *request, const struct http_head *head,
                             const struct rules *rules);

/* Whether a field of that name is one of those. */
bool request_is_override(struct slice name);

/*
 * Whether it has a body though its method calls for none. Many servers leave such a body unread,
 * and would take it for a further request that nobody has judged.
 */
bool request_has_odd_body(const struct request *request);

/* Whether it can be sent again when a kept connection turns out to have closed. */
bool request_is_repeatable(const struct request *request);

/* Whether the sender of a request or a response will keep its connection open. */
bool request_peer_stays(const struct http_head *head);
