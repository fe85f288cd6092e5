#include "proxy/secrets/swap.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/http/head.h"
#include "proxy/secrets/basic.h"
#include "proxy/secrets/envelopes.h"
#include "proxy/secrets/frames.h"

enum {
    FIELD_SHOWN_SIZE = 48,
    BASIC_FORMS_MAX = 4 /* later ones are still scrubbed, but for up to four bits at either end */
};

struct swap {
    const struct secrets *secrets;
    struct scrub values; /* of this host's secrets */
    struct scrub strays; /* the stand-ins of all others */
    struct buffer request_held, response_held;
    struct frames frames;
    struct envelopes envelopes;
    size_t basic_forms;
    bool is_websocket, has_envelopes;
    struct {
        bool applies, was_reported;
        char misplaced_in[FIELD_SHOWN_SIZE]; /* a field that is not its own, or "" */
    } states[];
};

/* With these a server could send what the scrub cannot read. */
static const char *const withheld_fields[] = {"Accept-Encoding", "TE", "Sec-WebSocket-Extensions",
                                              "grpc-accept-encoding", "Connect-Accept-Encoding"};

/* With these a server could send an echo of a value in pieces, none of which the scrub knows. */
static const char *const range_fields[] = {"Range", "If-Range", "Request-Range"};

/* These ask for an echo of the request, and are to carry no credentials (RFC 9110, 9.3.8). */
static const char *const echoing_methods[] = {"TRACE", "TRACK"};

/* The only value that each of these may have in a response. */
static const struct {
    const char *name, *value;
} readable_codings[] = {
    {"Content-Encoding", "identity"},
    {"Transfer-Encoding", "chunked"},
    {"Sec-WebSocket-Extensions", ""},
    {"Connect-Content-Encoding", "identity"},
};

struct field {
    struct slice line; /* with its line end */
    struct slice name, value;
};

/* False at the empty line that ends a head. */
static bool next_field(struct slice *rest, struct field *field)
{
    struct slice after = *rest;

    if (!slice_cut(&after, '\n', &field->value))
        return false;
    field->line = (struct slice){rest->at, rest->length - after.length};
    if (slice_ends(field->value, "\r"))
        field->value.length--;
    if (field->value.length == 0)
        return false;
    (void)slice_cut(&field->value, ':', &field->name);
    field->value = slice_trim(field->value);
    *rest = after;
    return true;
}

struct swap *swap_new(const struct secrets *secrets, const struct rules *rules,
                      const struct target *target, bool verified)
{
    const size_t count = secrets != NULL ? secrets->count : 0;
    struct swap *swap = calloc(1, sizeof(*swap) + count * sizeof(swap->states[0]));

    if (swap == NULL)
        return NULL;
    swap->secrets = secrets;
    for (size_t i = 0; i < count; i++) {
        const struct held_secret *secret = &secrets->at[i];
        const struct slice stand_in = buffer_slice(&secret->stand_in);

        swap->states[i].applies = verified && rules_secret_applies(rules, secret->name.at, target);
        if (swap->states[i].applies) {
            const struct slice value = buffer_slice(&secret->value);
            scrub_add_with_base64(&swap->values, value, stand_in, secret->name.at);
            scrub_add_escaped(&swap->values, value, stand_in, secret->name.at);
        } else {
            scrub_add_with_base64(&swap->strays, stand_in, stand_in, secret->name.at);
        }
    }
    if (swap->values.failed || swap->strays.failed) {
        swap_free(swap);
        return NULL;
    }
    return swap;
}

/* Swaps in place the stand-ins that belong in a field of that name. Whether there were any. */
static bool put_values(struct swap *swap, struct slice name, char *text, size_t length)
{
    bool is_changed = false;

    for (size_t i = 0; i < swap->secrets->count; i++) {
        const struct held_secret *secret = &swap->secrets->at[i];
        const size_t size = secret->value.length;

        if (!swap->states[i].applies)
            continue;
        if (!http_is_among(name, (const char *const *)secret->headers.at, secret->headers.count)) {
            if (memmem(text, length, secret->stand_in.at, size) != NULL)
                (void)slice_copy(name, swap->states[i].misplaced_in, FIELD_SHOWN_SIZE);
            continue;
        }
        for (char *at = memmem(text, length, secret->stand_in.at, size); at != NULL;
             at = memmem(at + size, length - (size_t)(at + size - text), secret->stand_in.at,
                         size)) {
            memcpy(at, secret->value.at, size);
            is_changed = true;
        }
    }
    return is_changed;
}

/* The base64 digits that have a bit of `count` bytes from `start` in them. */
static struct slice digits_over(const struct buffer *digits, size_t start, size_t count)
{
    return slice_skip((struct slice){digits->at, ((start + count) * 8 + 5) / 6}, start * 8 / 6);
}

/*
 * The digit at either end of a value's base64 depends on its neighbour too, so it is known only
 * now. The rest of the credentials is the client's choice, and must stay out of the needle.
 */
static void expect_echo(struct swap *swap, struct slice credentials, const struct buffer *real,
                        const struct buffer *given)
{
    for (size_t i = 0; i < swap->secrets->count; i++) {
        const struct held_secret *secret = &swap->secrets->at[i];
        const size_t size = secret->value.length;
        const char *at = memmem(credentials.at, credentials.length, secret->value.at, size);

        if (!swap->states[i].applies || at == NULL)
            continue;
        const size_t start = (size_t)(at - credentials.at);
        scrub_add(&swap->values, digits_over(real, start, size), digits_over(given, start, size),
                  secret->name.at);
    }
}

/* False, with nothing appended, unless the field has Basic credentials with a stand-in in them. */
static bool add_basic_field(struct swap *swap, const struct field *field, struct buffer *out)
{
    AUTO_WIPE struct buffer credentials = {0};
    AUTO_WIPE struct buffer real = {0};
    AUTO_BUFFER struct buffer given = {0};

    if (!basic_decode(field->value, &credentials))
        return false;
    basic_encode(buffer_slice(&credentials), &given);
    if (!put_values(swap, field->name, credentials.at, credentials.length))
        return false;
    basic_encode(buffer_slice(&credentials), &real);
    out->failed |= real.failed || given.failed;
    if (!out->failed && swap->basic_forms++ < BASIC_FORMS_MAX)
        expect_echo(swap, buffer_slice(&credentials), &real, &given);
    buffer_printf(out, "%.*s: Basic %s\r\n", SLICE_ARGS(field->name), buffer_text(&real));
    out->failed |= swap->values.failed;
    return true;
}

/* Whether a value went into it. */
static bool add_swapped_field(struct swap *swap, const struct field *field, struct buffer *out)
{
    if (add_basic_field(swap, field, out))
        return true;

    const size_t value_start = out->length + (size_t)(field->value.at - field->line.at);
    buffer_add(out, field->line);
    return !out->failed && field->value.length > 0 &&
           put_values(swap, field->name, out->at + value_start, field->value.length);
}

/* Moves `head` on to its last, empty line. */
static void add_fields(struct swap *swap, struct slice *head, bool may_swap, struct buffer *out)
{
    AUTO_BUFFER struct buffer ranges = {0};
    struct field field;
    bool has_value = false;

    while (next_field(head, &field)) {
        if (http_is_among(field.name, withheld_fields, COUNT_OF(withheld_fields)))
            continue;
        if (http_is_among(field.name, range_fields, COUNT_OF(range_fields)))
            buffer_add(&ranges, field.line);
        else if (may_swap)
            has_value |= add_swapped_field(swap, &field, out);
        else
            buffer_add(out, field.line);
    }
    if (!has_value)
        buffer_add(out, buffer_slice(&ranges));
    out->failed |= ranges.failed;
    buffer_add_text(out, "Accept-Encoding: identity\r\n");
}

void swap_request_head(struct swap *swap, struct slice head, struct buffer *out)
{
    struct field first;
    struct slice method;

    if (swap->strays.count > 0)
        scrub_text(&swap->strays, head, NULL);
    if (swap->values.count > 0 && next_field(&head, &first)) {
        /* All at once, since growing would leave values behind in freed memory. */
        (void)buffer_reserve(out, 2 * (first.line.length + head.length) + 64);
        buffer_add(out, first.line);
        (void)slice_cut(&first.line, ' ', &method);
        add_fields(swap, &head, !http_is_among(method, echoing_methods, COUNT_OF(echoing_methods)),
                   out);
    }
    buffer_add(out, head);
}

void swap_request_body(struct swap *swap, struct slice bytes)
{
    if (swap->strays.count == 0)
        return;
    scrub_feed(&swap->strays, &swap->request_held, bytes, false, NULL);
    /* The body may end here, with a whole stand-in among the bytes that are held. */
    scrub_text(&swap->strays, buffer_slice(&swap->request_held), NULL);
}

bool swap_withholds_trailer(const struct swap *swap, struct slice name)
{
    return swap->values.count > 0 &&
           (http_is_among(name, withheld_fields, COUNT_OF(withheld_fields)) ||
            http_is_among(name, range_fields, COUNT_OF(range_fields)));
}

const char *swap_next_stray(struct swap *swap)
{
    for (size_t n = 0; n < swap->strays.count; n++) {
        const struct needle *needle = &swap->strays.needles[n];

        for (size_t i = 0; needle->was_seen && i < swap->secrets->count; i++) {
            if (swap->secrets->at[i].name.at == needle->owner && !swap->states[i].was_reported) {
                swap->states[i].was_reported = true;
                return needle->owner;
            }
        }
    }
    return NULL;
}

bool swap_next_misplaced(struct swap *swap, struct fault *notice)
{
    for (size_t i = 0; swap->secrets != NULL && i < swap->secrets->count; i++) {
        const char *name = swap->secrets->at[i].name.at;
        const char *field = swap->states[i].misplaced_in;

        if (field[0] == '\0' || swap->states[i].was_reported)
            continue;
        swap->states[i].was_reported = true;
        fault_format(notice, 0,
                     "the stand-in for %s was sent in the header %s, where it is not swapped; if "
                     "the key belongs there, add under [secret %s]: header = %s",
                     name, field, name, field);
        return true;
    }
    return false;
}

static bool check_response(struct swap *swap, struct slice head, struct fault *fault)
{
    struct field field;
    struct slice version;
    bool names_websocket = false;

    if (!next_field(&head, &field) || !slice_cut(&field.line, ' ', &version))
        return fault_set(fault, "its reply has no status line");
    const bool switches = slice_starts(field.line, "101");
    const bool is_ok = slice_starts(field.line, "200");

    while (next_field(&head, &field)) {
        for (size_t i = 0; i < COUNT_OF(readable_codings); i++)
            if (slice_is_nocase(field.name, readable_codings[i].name) && field.value.length > 0 &&
                !slice_is_nocase(field.value, readable_codings[i].value))
                return fault_set(fault,
                                 "it sent a compressed reply (%s) although asked not to, and that "
                                 "cannot be searched for secrets",
                                 readable_codings[i].name);
        if (slice_is_nocase(field.name, "Upgrade"))
            names_websocket = slice_is_nocase(field.value, "websocket");
        if (slice_is_nocase(field.name, "Content-Type") && is_ok)
            swap->has_envelopes = envelopes_are_used_by(field.value);
    }
    if (switches && !names_websocket)
        return fault_set(fault, "it switched to a protocol that cannot be searched for secrets");
    swap->is_websocket = switches;
    return true;
}

bool swap_response_head(struct swap *swap, struct slice head, struct buffer *out,
                        struct fault *fault)
{
    if (swap->values.count > 0 && !check_response(swap, head, fault))
        return false;
    scrub_text(&swap->values, head, out);
    return true;
}

bool swap_response_body(struct swap *swap, struct slice bytes, struct buffer *out)
{
    if (swap->is_websocket)
        return frames_feed(&swap->frames, &swap->values, bytes, out);

    const enum envelopes_place place =
        swap->has_envelopes ? envelopes_follow(&swap->envelopes, bytes) : ENVELOPES_WITHIN;
    if (place == ENVELOPES_UNREADABLE)
        return false;
    if (swap->values.count > 0)
        scrub_feed(&swap->values, &swap->response_held, bytes, place == ENVELOPES_BETWEEN, out);
    else
        buffer_add(out, bytes);
    return true;
}

void swap_response_end(struct swap *swap, struct buffer *out)
{
    scrub_feed(&swap->values, &swap->response_held, slice_of(""), true, out);
}

void swap_response_trailers(struct swap *swap, struct slice lines, struct buffer *out)
{
    scrub_text(&swap->values, lines, out);
}

void swap_free(struct swap *swap)
{
    if (swap == NULL)
        return;
    scrub_clear(&swap->values);
    scrub_clear(&swap->strays);
    buffer_free(&swap->request_held);
    buffer_wipe(&swap->response_held);
    frames_clear(&swap->frames);
    free(swap);
}
