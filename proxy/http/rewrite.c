#include "proxy/http/rewrite.h"

#include <inttypes.h>

enum {
    OPTIONS_MAX = 256 /* of Connection, each of which is compared with every field */
};

static bool is_hop_by_hop(struct slice name)
{
    static const char *const own[] = {
        "Connection",
        "Content-Length",
        "Host",
        "Keep-Alive",
        "Proxy-Authenticate",
        "Proxy-Authorization",
        "Proxy-Connection",
        "TE",
        "Transfer-Encoding",
        "Upgrade",
    };

    return http_is_among(name, own, COUNT_OF(own));
}

/* Some servers add a request's trailers to its head, where nobody has judged them. */
bool rewrite_drops_trailer(struct slice name)
{
    return is_hop_by_hop(name) || request_is_override(name);
}

/*
 * Via is written afresh. Max-Forwards could make the upstream answer a TRACE itself, with an echo
 * of the request that holds its password.
 */
static bool is_kept_from_upstream(struct slice name)
{
    return slice_is_nocase(name, "Via") || slice_is_nocase(name, "Max-Forwards");
}

static void add_end_to_end(const struct http_head *head, bool to_upstream, struct buffer *out)
{
    bool is_listed[HTTP_FIELDS_MAX] = {0};
    struct http_cursor cursor = {0};
    struct slice option;

    for (size_t count = 0;
         count < OPTIONS_MAX && http_next_item(head, "Connection", &cursor, &option); count++)
        for (size_t i = 0; i < head->field_count; i++)
            is_listed[i] |= http_same_name(option, head->fields[i].name);
    for (size_t i = 0; i < head->field_count; i++) {
        const struct http_field *field = &head->fields[i];
        if (!is_listed[i] && !is_hop_by_hop(field->name) &&
            !(to_upstream && is_kept_from_upstream(field->name)))
            http_add_field(out, field->name, field->value);
    }
}

static void add_framing(const struct body *body, bool chunked, struct buffer *out)
{
    if (chunked)
        buffer_add_text(out, "Transfer-Encoding: chunked\r\n");
    else if (body->framing == BODY_LENGTH)
        buffer_printf(out, "Content-Length: %" PRIu64 "\r\n", body->left);
}

static void add_upgrade(struct slice protocols, struct buffer *out)
{
    buffer_add_text(out, "Connection: Upgrade\r\n");
    http_add_field(out, slice_of("Upgrade"), protocols);
}

void rewrite_request(const struct request *request, const struct http_head *head, bool whole_url,
                     struct buffer *out)
{
    struct target target = request->target;
    char host[TARGET_TEXT_SIZE];

    if (target.port == (request->is_secure ? PORT_HTTPS : PORT_HTTP))
        target.port = 0;
    (void)target_format(&target, host);
    buffer_add(out, request->method);
    buffer_add_text(out, whole_url ? " http://" : " ");
    buffer_add_text(out, whole_url ? host : "");
    request_add_path(request, out);
    buffer_add_text(out, " HTTP/1.1\r\n");
    http_add_field(out, slice_of("Host"), slice_of(host));
    add_end_to_end(head, whole_url, out);
    add_framing(&request->body, request->body.framing == BODY_CHUNKED, out);
    if (request_has_odd_body(request))
        buffer_add_text(out, "Connection: close\r\n");
    else if (request->upgrade.length > 0)
        add_upgrade(request->upgrade, out);
}

void rewrite_response(const struct http_head *head, struct rewrite_framing framing,
                      struct buffer *out)
{
    struct slice value;
    uint64_t length = 0;

    buffer_printf(out, "HTTP/1.1 %u %.*s\r\n", head->status, SLICE_ARGS(head->phrase));
    add_end_to_end(head, false, out);
    add_framing(framing.body, framing.chunked, out);
    /* The answer to HEAD, and a 304, tell the length of a body that they do not have. */
    if (framing.body->framing == BODY_NONE && head->status >= 200 && head->status != 204 &&
        http_find(head, "Content-Length", &value) == 1 && slice_number(value, INT64_MAX, &length))
        http_add_field(out, slice_of("Content-Length"), value);
    if (head->status == 101 && http_find(head, "Upgrade", &value) > 0)
        add_upgrade(value, out);
    else if (framing.closing)
        buffer_add_text(out, "Connection: close\r\n");
    buffer_add_text(out, "\r\n");
}
