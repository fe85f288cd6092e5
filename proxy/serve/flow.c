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
    AUTO_BUFFER struct buffer line = {0};
    struct http_field field;

    close_data(flow);
    if (!flow->chunked || http_parse_field(&field, text, false) != NULL ||
        rewrite_drops_trailer(field.name) ||
        (flow->swap != NULL && !flow->is_response &&
         swap_withholds_trailer(flow->swap, field.name)))
        return;
    http_add_field(&line, field.name, field.value);
    flow->out.failed |= line.failed;
    if (scrubs(flow))
        swap_response_trailers(flow->swap, buffer_slice(&line), &flow->out);
    else
        buffer_add(&flow->out, buffer_slice(&line));
}

static void add_end(struct flow *flow)
{
    close_data(flow);
    if (flow->chunked)
        buffer_add_text(&flow->out, "\r\n");
    flow->state = FLOW_DONE;
}

static void send_to(struct flow *flow, struct stream *to, struct slice bytes)
{
    flow->bytes += bytes.length;
    if (bytes.length > 0 && !stream_send(to, bytes))
        flow->state = FLOW_DEAF;
}

/* Sends nothing of input that turns out broken. */
static void send_out(struct flow *flow, struct stream *to)
{
    if (flow->out.failed)
        flow->state = FLOW_BROKEN;
    if (flow->state != FLOW_BROKEN)
        send_to(flow, to, buffer_slice(&flow->out));
    flow_release(flow);
}

static void pass_input(struct flow *flow, struct stream *from, struct stream *to)
{
    const struct slice all = stream_input(from);
    struct slice rest = all;
    struct slice piece;

    for (enum body_step step = BODY_DATA; flow->state == FLOW_OPEN && step != BODY_NEEDS_MORE;) {
        step = body_next(&flow->body, &rest, &piece);
        if (step == BODY_DATA && flow->out.length == 0 && flow->swap == NULL &&
            flow->body.framing != BODY_CHUNKED)
            send_to(flow, to, piece);
        else if (step == BODY_DATA)
            add_data(flow, piece);
        else if (step == BODY_TRAILER)
            add_trailer(flow, piece);
        else if (step == BODY_END)
            add_end(flow);
        else if (step == BODY_BROKEN)
            flow->state = FLOW_BROKEN;
    }
    stream_consume(from, all.length - rest.length);
    send_out(flow, to);
}

/* Whether the sink has room for more. */
static bool may_go_on(struct flow *flow, const struct stream *to)
{
    if (flow->state == FLOW_OPEN && stream_flushed(to) == STREAM_FAILED)
        flow->state = FLOW_DEAF;
    return flow->state == FLOW_OPEN && stream_flushed(to) == STREAM_OK;
}

void flow_pump(struct flow *flow, struct stream *from, struct stream *to)
{
    enum stream_status status = STREAM_OK;

    while (status == STREAM_OK && may_go_on(flow, to)) {
        pass_input(flow, from, to);
        if (may_go_on(flow, to))
            status = stream_fill(from);
    }
    if (status == STREAM_ENDED && flow->body.framing == BODY_UNTIL_CLOSE) {
        add_end(flow);
        send_out(flow, to);
    } else if (status == STREAM_ENDED || status == STREAM_FAILED) {
        flow->state = FLOW_CUT;
    }
}

void flow_release(struct flow *flow)
{
    /* A request's head may hold a secret's real value. */
    if (flow->swap != NULL && !flow->is_response)
        buffer_wipe(&flow->out);
    else
        buffer_free(&flow->out);
}
