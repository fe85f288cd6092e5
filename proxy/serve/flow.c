#include "proxy/serve/flow.h"

#include "proxy/http/rewrite.h"

static bool scrubs(const struct flow *flow)
{
    return flow->swap != NULL && flow->is_response;
}

static void frame(struct flow *flow, struct slice data)
{
    if (data.length == 0)
        return;
    if (flow->chunked)
        buffer_printf(&flow->out, "%zx\r\n", data.length);
    buffer_add(&flow->out, data);
    if (flow->chunked)
        buffer_add_text(&flow->out, "\r\n");
}

static void add_data(struct flow *flow, struct slice data)
{
    AUTO_BUFFER struct buffer clean = {0};

    if (scrubs(flow)) {
        if (!swap_response_body(flow->swap, data, &clean) || clean.failed)
            flow->state = FLOW_BROKEN;
        data = buffer_slice(&clean);
    } else if (flow->swap != NULL) {
        swap_request_body(flow->swap, data);
    }
    frame(flow, data);
}

static void close_data(struct flow *flow)
{
    AUTO_BUFFER struct buffer kept = {0};

    if (flow->has_closed_data)
        return;
    flow->has_closed_data = true;
    if (scrubs(flow))
        swap_response_end(flow->swap, &kept);
    flow->out.failed |= kept.failed;
    frame(flow, buffer_slice(&kept));
    if (flow->chunked)
        buffer_add_text(&flow->out, "0\r\n");
}

static void add_trailer(struct flow *flow, struct slice text)
{
    struct buffer *out = flow->to.http2 != NULL ? &flow->trailers : &flow->out;
    AUTO_BUFFER struct buffer line = {0};
    struct http_field field;

    close_data(flow);
    if ((!flow->chunked && flow->to.http2 == NULL) ||
        http_parse_field(&field, text, false) != NULL || rewrite_drops_trailer(field.name) ||
        (flow->swap != NULL && !flow->is_response &&
         swap_withholds_trailer(flow->swap, field.name)))
        return;
    http_add_field(&line, field.name, field.value);
    out->failed |= line.failed;
    if (scrubs(flow))
        swap_response_trailers(flow->swap, buffer_slice(&line), out);
    else
        buffer_add(out, buffer_slice(&line));
}

static void add_end(struct flow *flow)
{
    close_data(flow);
    if (flow->chunked)
        buffer_add_text(&flow->out, "\r\n");
    flow->state = FLOW_DONE;
}

static void send_bytes(struct flow *flow, struct slice bytes)
{
    flow->bytes += bytes.length;
    if (bytes.length > 0 && !channel_send(flow->to, bytes))
        flow->state = FLOW_DEAF;
}

static void clear_out(struct flow *flow)
{
    /* A request's head may hold a secret's real value. */
    if (flow->swap != NULL && !flow->is_response)
        buffer_wipe(&flow->out);
    else
        buffer_free(&flow->out);
}

/* Sends nothing of input that turns out broken. */
static void send_out(struct flow *flow)
{
    if (flow->out.failed || flow->trailers.failed)
        flow->state = FLOW_BROKEN;
    if (flow->state != FLOW_BROKEN)
        send_bytes(flow, buffer_slice(&flow->out));
    clear_out(flow);
    if (flow->state == FLOW_DONE && flow->to.http2 != NULL) {
        flow->bytes += flow->trailers.length;
        http2_finish(flow->to.http2, buffer_slice(&flow->trailers));
    }
}

/* An HTTP/2 message ends with its stream, and trailers may follow even a body of known length. */
static enum body_step next_piece(struct flow *flow, struct slice *rest, struct slice *piece)
{
    const enum body_step step = body_next(&flow->body, rest, piece);

    if (step != BODY_END || flow->from.http2 == NULL)
        return step;
    return rest->length > 0 ? BODY_BROKEN : BODY_NEEDS_MORE;
}

static void pass_input(struct flow *flow)
{
    const struct slice all = channel_input(flow->from);
    struct slice rest = all;
    struct slice piece;

    for (enum body_step step = BODY_DATA; flow->state == FLOW_OPEN && step != BODY_NEEDS_MORE;) {
        step = next_piece(flow, &rest, &piece);
        if (step == BODY_DATA && flow->out.length == 0 && flow->swap == NULL && !flow->chunked &&
            flow->body.framing != BODY_CHUNKED)
            send_bytes(flow, piece);
        else if (step == BODY_DATA)
            add_data(flow, piece);
        else if (step == BODY_TRAILER)
            add_trailer(flow, piece);
        else if (step == BODY_END)
            add_end(flow);
        else if (step == BODY_BROKEN)
            flow->state = FLOW_BROKEN;
    }
    channel_consume(flow->from, all.length - rest.length);
    send_out(flow);
}

/* Whether the sink has room for more. */
static bool may_go_on(struct flow *flow)
{
    if (flow->state == FLOW_OPEN && channel_flushed(flow->to) == STREAM_FAILED)
        flow->state = FLOW_DEAF;
    return flow->state == FLOW_OPEN && channel_flushed(flow->to) == STREAM_OK;
}

/* HTTP/2 has frames of its own in place of chunks, and takes the head apart from the body. */
static void begin(struct flow *flow)
{
    flow->has_begun = true;
    if (flow->from.http2 != NULL && flow->body.framing == BODY_CHUNKED)
        flow->body = BODY_ENDLESS;
    if (flow->to.http2 == NULL)
        return;
    flow->chunked = false;
    flow->bytes += flow->out.length;
    http2_send_head(flow->to.http2, buffer_slice(&flow->out));
    clear_out(flow);
}

static void take_end_of_source(struct flow *flow)
{
    struct slice trailers =
        flow->from.http2 != NULL ? http2_trailers(flow->from.http2) : slice_of("");

    if (flow->body.framing != BODY_UNTIL_CLOSE && flow->body.state != BODY_DONE) {
        flow->state = FLOW_CUT;
        return;
    }
    for (struct slice line; slice_cut(&trailers, '\r', &line); trailers = slice_skip(trailers, 1))
        add_trailer(flow, line);
    add_end(flow);
    send_out(flow);
}

void flow_pump(struct flow *flow)
{
    enum stream_status status = STREAM_OK;

    if (!flow->has_begun)
        begin(flow);
    while (status == STREAM_OK && may_go_on(flow)) {
        pass_input(flow);
        if (may_go_on(flow))
            status = channel_fill(flow->from);
    }
    if (status == STREAM_ENDED)
        take_end_of_source(flow);
    else if (status == STREAM_FAILED)
        flow->state = FLOW_CUT;
}

void flow_release(struct flow *flow)
{
    clear_out(flow);
    buffer_free(&flow->trailers);
}
