#include "proxy/net/upstream.h"

#include "policy/net/wire.h"
#include "proxy/secrets/basic.h"
#include "proxy/socks/messages.h"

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
    struct upstream made = {.is_set = endpoint->is_set,
                            .tls = endpoint->tls,
                            .is_socks = endpoint->is_socks,
                            .target = endpoint->target};

    if (endpoint->is_set && endpoint->user != NULL && endpoint->is_socks)
        socks_add_password(slice_of(endpoint->user),
                           slice_of(endpoint->password != NULL ? endpoint->password : ""),
                           &made.authorization);
    else if (endpoint->is_set && endpoint->user != NULL)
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

bool negotiation_begin(struct negotiation *negotiation, const struct upstream *upstream,
                       const struct target *target, struct slice via, const char *pseudonym)
{
    struct buffer *message = &negotiation->message;
    char name[TARGET_TEXT_SIZE];

    *negotiation = (struct negotiation){
        .step = upstream->is_socks ? NEGOTIATION_SOCKS_METHOD : NEGOTIATION_CONNECT,
        .upstream = *upstream,
        .target = *target,
    };
    negotiation->upstream.authorization = (struct buffer){0};
    buffer_add(&negotiation->upstream.authorization, buffer_slice(&upstream->authorization));
    if (upstream->is_socks) {
        socks_add_greeting(upstream->authorization.length > 0, message);
    } else {
        (void)target_format(target, name);
        buffer_printf(message, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", name, name);
        upstream_add_fields(upstream, via, pseudonym, message);
        buffer_add_text(message, "\r\n");
    }
    return !message->failed && !negotiation->upstream.authorization.failed;
}

static enum negotiation_result fail(const struct negotiation *negotiation, const char *cause,
                                    struct fault *fault)
{
    char name[TARGET_TEXT_SIZE];

    fault_format(fault, 0, "the upstream proxy %s: %s",
                 target_format(&negotiation->upstream.target, name), cause);
    return NEGOTIATION_FAILED;
}

static enum negotiation_result hear_http(const struct negotiation *negotiation, struct slice *input,
                                         struct fault *fault)
{
    HTTP_HEAD(head);
    const enum http_parse parsed = http_parse_response(&head, *input);

    if (parsed == HTTP_INCOMPLETE)
        return NEGOTIATION_INCOMPLETE;
    if (parsed != HTTP_COMPLETE)
        return fail(negotiation, "its answer is not HTTP", fault);
    *input = slice_skip(*input, head.length);
    if (head.status / 100 == 2)
        return NEGOTIATION_DONE;
    upstream_explain(&negotiation->upstream, head.status, fault);
    if (head.status == 403 || head.status == 405)
        return NEGOTIATION_NO_TUNNEL;
    return head.status == 508 ? NEGOTIATION_LOOP : NEGOTIATION_FAILED;
}

/* Both the choice of a method and the verdict on a password are a version and one byte. */
static enum negotiation_result hear_socks_login(struct negotiation *negotiation,
                                                struct slice *input, struct fault *fault)
{
    const struct slice password = buffer_slice(&negotiation->upstream.authorization);
    const bool chooses = negotiation->step == NEGOTIATION_SOCKS_METHOD;
    struct slice answer;

    if (!wire_bytes(input, 2, &answer))
        return NEGOTIATION_INCOMPLETE;
    if (chooses && answer.at[0] != SOCKS_VERSION)
        return fail(negotiation, "its answer is not SOCKS5", fault);
    buffer_wipe(&negotiation->message);
    if (chooses && answer.at[1] == SOCKS_PASSWORD && password.length > 0) {
        negotiation->step = NEGOTIATION_SOCKS_PASSWORD;
        buffer_add(&negotiation->message, password);
    } else if (answer.at[1] == 0) {
        negotiation->step = NEGOTIATION_SOCKS_REQUEST;
        socks_add_request(&negotiation->target, &negotiation->message);
    } else {
        return fail(negotiation,
                    password.length > 0
                        ? "it does not accept the user and password in the upstream URL"
                        : "it wants a user and password, as in socks5h://USER:PASSWORD@HOST:PORT",
                    fault);
    }
    return negotiation->message.failed ? fail(negotiation, "out of memory", fault)
                                       : NEGOTIATION_GOES_ON;
}

static enum negotiation_result hear_socks_reply(const struct negotiation *negotiation,
                                                struct slice *input, struct fault *fault)
{
    static const char *const causes[] = {
        [SOCKS_FAILED] = "it could not connect",
        [SOCKS_NOT_ALLOWED] = "its own rules refuse this host",
        [SOCKS_NETWORK_UNREACHABLE] = "it cannot reach that network",
        [SOCKS_HOST_UNREACHABLE] = "it cannot resolve or reach the host",
        [SOCKS_CONNECTION_REFUSED] = "the host refused its connection",
        [SOCKS_TIMED_OUT] = "its connection timed out",
        [SOCKS_BAD_COMMAND] = "it does not serve CONNECT",
        [SOCKS_BAD_ADDRESS_TYPE] = "it does not take that kind of address",
    };
    struct socks_message reply = {0};
    const enum socks_parse parsed = socks_parse_reply(&reply, *input);

    if (parsed == SOCKS_INCOMPLETE)
        return NEGOTIATION_INCOMPLETE;
    if (parsed == SOCKS_MALFORMED || reply.code != SOCKS_SUCCEEDED)
        return fail(negotiation, parsed == SOCKS_MALFORMED ? reply.problem : causes[reply.code],
                    fault);
    *input = slice_skip(*input, reply.length);
    return NEGOTIATION_DONE;
}

enum negotiation_result negotiation_hear(struct negotiation *negotiation, struct slice *input,
                                         struct fault *fault)
{
    if (negotiation->step == NEGOTIATION_CONNECT)
        return hear_http(negotiation, input, fault);
    return negotiation->step == NEGOTIATION_SOCKS_REQUEST
               ? hear_socks_reply(negotiation, input, fault)
               : hear_socks_login(negotiation, input, fault);
}

void negotiation_clear(struct negotiation *negotiation)
{
    upstream_clear(&negotiation->upstream);
    buffer_wipe(&negotiation->message);
}
