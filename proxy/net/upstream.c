#include "proxy/net/upstream.h"

#include "proxy/secrets/basic.h"

static void add_authorization(const struct endpoint *endpoint, struct buffer *out)
{
    AUTO_WIPE struct buffer plain = {0};

    buffer_printf(&plain, "%s:%s", endpoint->user,
                  endpoint->password != NULL ? endpoint->password : "");
    buffer_add_text(out, "Proxy-Authorization: Basic ");
    basic_encode(buffer_slice(&plain), out);
    buffer_add_text(out, "\r\n");
    out->failed |= plain.failed;
}

bool upstream_set(struct upstream *upstream, const struct endpoint *endpoint)
{
    struct upstream made = {
        .is_set = endpoint->is_set, .tls = endpoint->tls, .target = endpoint->target};

    if (endpoint->is_set && endpoint->user != NULL)
        add_authorization(endpoint, &made.authorization);
    if (made.authorization.failed) {
        upstream_clear(&made);
        return false;
    }
    upstream_clear(upstream);
    *upstream = made;
    return true;
}

void upstream_add_fields(const struct upstream *upstream, struct slice via, const char *pseudonym,
                         struct buffer *out)
{
    buffer_add_text(out, "Via: ");
    buffer_add(out, via);
    buffer_printf(out, "%s1.1 %s\r\n", via.length > 0 ? ", " : "", pseudonym);
    buffer_add(out, buffer_slice(&upstream->authorization));
}

void upstream_explain(const struct upstream *upstream, uint16_t status, struct fault *fault)
{
    char name[TARGET_TEXT_SIZE];
    const char *meaning = "";

    if (status == 407 || status == 401) /* tinyproxy answers a wrong password with 401 */
        meaning = upstream->authorization.length > 0
                      ? ": it does not accept the user and password in the upstream URL"
                      : ": it wants a user and password, as in http://USER:PASSWORD@HOST:PORT";
    else if (status == 403)
        meaning = ": its own rules refuse this host";
    else if (status == 508)
        meaning = ": the proxies form a loop; check upstream under [network]";
    fault_format(fault, 0, "the upstream proxy %s answered %u%s",
                 target_format(&upstream->target, name), status, meaning);
}

void upstream_clear(struct upstream *upstream)
{
    buffer_wipe(&upstream->authorization);
    *upstream = (struct upstream){0};
}
