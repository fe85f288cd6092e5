#include "proxy/net/dial.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "proxy/net/race.h"
#include "proxy/net/upstream.h"

struct dialer {
    struct tls_context *tls;
    struct resolver *resolver;
    struct upstream upstream;
    char pseudonym[sizeof("postern-0123456789abcdef")];
};

/* In order. A dial passes over the stages that it does not need. */
enum stage {
    STAGE_LOOKING_UP,
    STAGE_CONNECTING,
    STAGE_SECURING_UPSTREAM,
    STAGE_ASKING_UPSTREAM,
    STAGE_SECURING_TARGET,
    STAGE_DONE,
};

struct dial {
    struct dialer *dialer;
    struct dial_request request;
    struct target target;
    struct target hop; /* what is connected to: the target or the upstream */
    bool hop_tls;
    struct negotiation negotiation;
    enum stage stage;
    struct event *timer; /* the deadline, and then what delivers the result */
    struct lookup lookup;
    struct race race;
    struct dial_result result;
    struct fault cause;
};

struct dialer *dialer_new(struct event_base *base, struct tls_context *tls)
{
    struct dialer *dialer = calloc(1, sizeof(*dialer));
    unsigned long long token = 0;

    if (dialer == NULL)
        return NULL;
    dialer->tls = tls;
    dialer->resolver = resolver_new(base);
    if (dialer->resolver == NULL || getentropy(&token, sizeof(token)) != 0) {
        dialer_free(dialer);
        return NULL;
    }
    (void)snprintf(dialer->pseudonym, sizeof(dialer->pseudonym), "postern-%016llx", token);
    return dialer;
}

bool dialer_set_upstream(struct dialer *dialer, const struct endpoint *upstream)
{
    return upstream_set(&dialer->upstream, upstream);
}

const char *dialer_pseudonym(const struct dialer *dialer)
{
    return dialer->pseudonym;
}

void dialer_add_upstream_fields(const struct dialer *dialer, struct slice via, struct buffer *out)
{
    upstream_add_fields(&dialer->upstream, via, dialer->pseudonym, out);
}

void dialer_explain_upstream(const struct dialer *dialer, uint16_t status, struct fault *fault)
{
    upstream_explain(&dialer->upstream, status, fault);
}

void dialer_free(struct dialer *dialer)
{
    if (dialer == NULL)
        return;
    resolver_free(dialer->resolver);
    upstream_clear(&dialer->upstream);
    free(dialer);
}

static void finish(struct dial *dial, enum dial_outcome outcome)
{
    resolver_cancel(dial->dialer->resolver, &dial->lookup);
    race_stop(&dial->race);
    if (dial->result.stream != NULL)
        stream_own(dial->result.stream, NULL, NULL);
    dial->stage = STAGE_DONE;
    dial->result.outcome = outcome;
    event_active(dial->timer, EV_TIMEOUT, 0);
}

/* Says whose failure it is, where it is not the target's. */
static void fail(struct dial *dial, enum dial_outcome outcome, const char *cause)
{
    char name[TARGET_TEXT_SIZE];

    if (dial->result.through_upstream && dial->stage < STAGE_SECURING_TARGET)
        fault_format(&dial->cause, 0, "the upstream proxy %s: %s", target_format(&dial->hop, name),
                     cause);
    else
        fault_format(&dial->cause, 0, "%s", cause);
    finish(dial, outcome);
}

static void fail_with_errno(struct dial *dial, int error)
{
    static const struct {
        int error;
        enum dial_outcome outcome;
        const char *cause;
    } known[] = {
        {ECONNREFUSED, DIAL_REFUSED, "connection refused"},
        {ETIMEDOUT, DIAL_TIMEOUT, "the connection timed out"},
        {EHOSTUNREACH, DIAL_UNREACHABLE, "no route to the host"},
        {ENETUNREACH, DIAL_UNREACHABLE, "the network is unreachable"},
        {EAFNOSUPPORT, DIAL_UNREACHABLE, "this machine has no IPv6"},
        {EMFILE, DIAL_EXHAUSTED, "the proxy has run out of descriptors; raise ulimit -n"},
        {ENFILE, DIAL_EXHAUSTED, "the system has run out of descriptors"},
        {ENOMEM, DIAL_EXHAUSTED, "the proxy has run out of memory"},
        {EAGAIN, DIAL_EXHAUSTED, "the proxy cannot start another thread"},
        {EBUSY, DIAL_EXHAUSTED, "too many names are waiting for the resolver"},
    };

    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (known[i].error == error) {
            fail(dial, known[i].outcome, known[i].cause);
            return;
        }
    }
    fail(dial, DIAL_FAILED, strerror(error));
}

static void secure(struct dial *dial, const struct target *peer)
{
    struct stream *stream = dial->result.stream;
    struct fault fault = {"it sent more than its answer"};

    if (!stream_secure(stream,
                       tls_connect(dial->dialer->tls, stream_carrier(stream), peer, &fault)))
        fail(dial, DIAL_TLS_FAILED, fault.text);
    else if (dial->stage == STAGE_SECURING_TARGET && dial->request.offers_http2)
        tls_offer_http2(stream_tls(stream));
}

static void ask_upstream(struct dial *dial)
{
    if (!stream_send(dial->result.stream, buffer_slice(&dial->negotiation.message)))
        fail(dial, DIAL_UPSTREAM_FAILED, stream_problem(dial->result.stream));
}

/* Enters the next stage that this dial needs. */
static void move_on(struct dial *dial)
{
    if (dial->stage < STAGE_SECURING_UPSTREAM && dial->hop_tls) {
        dial->stage = STAGE_SECURING_UPSTREAM;
        secure(dial, &dial->hop);
    } else if (dial->stage < STAGE_ASKING_UPSTREAM && dial->negotiation.step != NEGOTIATION_NONE) {
        dial->stage = STAGE_ASKING_UPSTREAM;
        ask_upstream(dial);
    } else if (dial->stage < STAGE_SECURING_TARGET && dial->request.tls) {
        dial->stage = STAGE_SECURING_TARGET;
        secure(dial, &dial->target);
    } else {
        finish(dial, DIAL_CONNECTED);
    }
}

/* Both are true when their stage is complete. */

static bool shake_hands(struct dial *dial)
{
    const enum stream_status status = stream_handshake(dial->result.stream);

    if (status == STREAM_FAILED)
        fail(dial, DIAL_TLS_FAILED, stream_problem(dial->result.stream));
    return status == STREAM_OK;
}

static bool read_upstream_answer(struct dial *dial)
{
    struct stream *stream = dial->result.stream;

    while (dial->stage == STAGE_ASKING_UPSTREAM) {
        struct slice rest = stream_input(stream);
        const enum negotiation_result result =
            negotiation_hear(&dial->negotiation, &rest, &dial->cause);

        stream_consume(stream, stream_input(stream).length - rest.length);
        if (result == NEGOTIATION_DONE)
            return true;
        if (result == NEGOTIATION_GOES_ON) {
            ask_upstream(dial);
        } else if (result != NEGOTIATION_INCOMPLETE) {
            dial->result.upstream_gives_no_tunnel = result == NEGOTIATION_NO_TUNNEL;
            finish(dial, result == NEGOTIATION_LOOP ? DIAL_LOOP : DIAL_UPSTREAM_FAILED);
        } else {
            const enum stream_status status = stream_fill(stream);
            if (status == STREAM_AGAIN)
                break;
            if (status != STREAM_OK)
                fail(dial, DIAL_UPSTREAM_FAILED, stream_problem(stream));
        }
    }
    return false;
}

static void on_stream(void *context)
{
    struct dial *dial = context;

    while (dial->stage != STAGE_DONE &&
           (dial->stage == STAGE_ASKING_UPSTREAM ? read_upstream_answer(dial) : shake_hands(dial)))
        move_on(dial);
}

static void on_race_finish(void *context)
{
    struct dial *dial = context;

    if (dial->race.fd < 0) {
        fail_with_errno(dial, dial->race.error);
        return;
    }
    dial->result.address = dial->race.winner;
    dial->result.stream = stream_new(dial->request.base, dial->race.fd);
    if (dial->result.stream == NULL) {
        fail_with_errno(dial, ENOMEM);
        return;
    }
    stream_own(dial->result.stream, on_stream, dial);
    /* Nothing can have arrived yet, so the first read is not worth a system call. */
    (void)stream_take_turn(dial->result.stream);
    move_on(dial);
    on_stream(dial);
}

static bool passes(const struct dial *dial, const struct address *address)
{
    return dial->request.passes == NULL || dial->request.passes(dial->request.context, address);
}

static void on_answer(void *context, const struct answer *answer)
{
    struct dial *dial = context;
    struct answer *kept = &dial->race.answer;

    if (answer->error == EAI_SYSTEM) {
        fail_with_errno(dial, answer->system_error);
    } else if (answer->error == EAI_AGAIN) {
        fail(dial, DIAL_NO_SUCH_NAME, "the name does not resolve: the resolver gave no answer");
    } else if (answer->count == 0) {
        fail(dial, DIAL_NO_SUCH_NAME, "the name does not resolve");
    } else {
        for (size_t i = 0; i < answer->count; i++)
            if (dial->result.through_upstream || passes(dial, &answer->addresses[i]))
                kept->addresses[kept->count++] = answer->addresses[i];
        dial->stage = STAGE_CONNECTING;
        if (kept->count == 0)
            fail(dial, DIAL_NO_ADDRESS_PASSED, "none of its addresses may be dialled");
        else if (race_start(&dial->race))
            on_race_finish(dial);
    }
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct dial *dial = context;

    (void)fd;
    (void)what;
    if (dial->stage == STAGE_LOOKING_UP)
        fail(dial, DIAL_LOOKUP_TIMEOUT, "the resolver did not answer in time");
    else if (dial->stage == STAGE_CONNECTING)
        fail_with_errno(dial, ETIMEDOUT);
    else if (dial->stage != STAGE_DONE)
        fail(dial, DIAL_TIMEOUT, "it accepted the connection, but did not answer in time");

    struct dial_result result = dial->result;
    result.cause = dial->cause.text;
    if (result.outcome == DIAL_CONNECTED)
        dial->result.stream = NULL;
    else
        result.stream = NULL;
    dial->request.on_done(dial->request.context, &result);
    dial_cancel(dial);
}

static bool is_loopback(const struct target *target)
{
    return target->is_address ? address_is_loopback(&target->address)
                              : strcmp(target->host, "localhost") == 0;
}

/* False when out of memory. */
static bool choose_hop(struct dial *dial)
{
    const struct dial_request *request = &dial->request;
    const struct upstream *upstream = &dial->dialer->upstream;

    dial->hop = dial->target;
    if (!request->use_upstream || !upstream->is_set || is_loopback(&dial->target))
        return true;
    dial->result.through_upstream = true;
    dial->hop = upstream->target;
    dial->hop_tls = upstream->tls;
    dial->result.wants_whole_url = request->forward_http && !request->tls && !upstream->is_socks;
    return dial->result.wants_whole_url ||
           negotiation_begin(&dial->negotiation, upstream, &dial->target, request->via,
                             dial->dialer->pseudonym);
}

static void begin(struct dial *dial)
{
    const bool has_hop = choose_hop(dial);

    dial->lookup = (struct lookup){.base = dial->request.base,
                                   .on_answer = on_answer,
                                   .context = dial,
                                   .answer = {.count = 1, .addresses = {dial->hop.address}}};
    dial->race.base = dial->request.base;
    dial->race.port = dial->hop.port;
    dial->race.on_finish = on_race_finish;
    dial->race.context = dial;
    if (!has_hop)
        fail_with_errno(dial, ENOMEM);
    else if (dial->result.through_upstream && dial->target.is_address &&
             !passes(dial, &dial->target.address))
        fail(dial, DIAL_NO_ADDRESS_PASSED, "that address may not be dialled");
    else if (dial->hop.is_address ||
             resolver_find(dial->dialer->resolver, dial->hop.host, &dial->lookup))
        on_answer(dial, &dial->lookup.answer);
}

struct dial *dial_start(struct dialer *dialer, const struct dial_request *request)
{
    struct dial *dial = calloc(1, sizeof(*dial));

    if (dial == NULL)
        return NULL;
    dial->dialer = dialer;
    dial->request = *request;
    dial->target = *request->target;
    dial->timer = evtimer_new(request->base, on_timer, dial);
    if (dial->timer == NULL) {
        free(dial);
        return NULL;
    }
    begin(dial);
    if (dial->stage != STAGE_DONE &&
        !loop_timer(dial->timer, request->timeout_ms > 0 ? request->timeout_ms
                                                         : clock_limit("PROXY", DIAL_TIMEOUT_MS)))
        fail_with_errno(dial, ENOMEM);
    return dial;
}

void dial_cancel(struct dial *dial)
{
    if (dial == NULL)
        return;
    resolver_cancel(dial->dialer->resolver, &dial->lookup);
    race_stop(&dial->race);
    stream_free(dial->result.stream);
    negotiation_clear(&dial->negotiation);
    event_free(dial->timer);
    free(dial);
}
