#include "proxy/secrets/secrets.h"

#include <stdlib.h>
#include <string.h>

#include "policy/agents/credentials.h"
#include "policy/base/storage.h"
#include "proxy/tls/library.h"
#include "proxy/tls/store.h"

#define KEPT_FILE "stand-in.%s"

/* Projects may give one name different keys, so runs keep a stand-in for each length and prefix. */
#define RUN_FILE "run-stand-in.%s.%zu.%.*s"

enum {
    SECRET_MIN = 6, /* a shorter one would turn up, and be replaced, in innocent replies */
    SECRET_MAX = 8192,
};

/* Where a secret is swapped if its section names no header. */
static const char *const usual_headers[] = {"Authorization", "X-Api-Key", "X-Goog-Api-Key",
                                            "Api-Key", "Private-Token"};

static bool make_stand_in(struct slice value, struct buffer *out, struct fault *fault)
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    unsigned char noise[64];

    buffer_truncate(out, 0);
    buffer_add(out, (struct slice){value.at, credentials_prefix_length(value)});
    while (out->length < value.length && !out->failed) {
        if (library_random(NULL, noise, sizeof(noise)) != 0)
            return fault_errno(fault, "cannot get random bytes for a stand-in");
        for (size_t i = 0; i < sizeof(noise) && out->length < value.length; i++)
            if (noise[i] % 64 < sizeof(alphabet) - 1)
                buffer_add_byte(out, alphabet[noise[i] % 64]);
    }
    return !out->failed || fault_memory(fault);
}

static bool has_control(struct slice text)
{
    for (size_t i = 0; i < text.length; i++)
        if ((uint8_t)text.at[i] < ' ' || text.at[i] == '\x7f')
            return true;
    return false;
}

static bool check_value(const char *name, struct slice value, struct fault *fault)
{
    if (value.length < SECRET_MIN || value.length > SECRET_MAX)
        return fault_set(fault, "secret %s is too %s: a value has from %d to %d bytes", name,
                         value.length < SECRET_MIN ? "short" : "long", SECRET_MIN, SECRET_MAX);
    if (has_control(value))
        return fault_set(fault,
                         "secret %s has a line break or a control character in it, which no HTTP "
                         "header can carry: give it one line",
                         name);
    return true;
}

bool secrets_read_kept(const struct policy *policy, const char *name, struct buffer *out,
                       struct fault *fault)
{
    AUTO_BUFFER struct buffer file = {0};

    buffer_printf(&file, KEPT_FILE, name);
    return file.failed ? fault_memory(fault) : store_read(policy, file.at, out, fault);
}

bool secrets_stand_in_suits(struct slice stand_in, struct slice value)
{
    return stand_in.length == value.length && !has_control(stand_in) &&
           memcmp(stand_in.at, value.at, credentials_prefix_length(value)) == 0;
}

/* Stand-ins are kept, since programs save them as they would save the key. */
static bool keep_stand_in(const struct policy *policy, struct held_secret *secret, bool standalone,
                          struct fault *fault)
{
    AUTO_CLOSE int lock = store_lock(policy, fault);
    AUTO_BUFFER struct buffer file = {0};
    const struct slice value = buffer_slice(&secret->value);
    struct buffer *kept = &secret->stand_in;

    if (standalone)
        buffer_printf(&file, KEPT_FILE, secret->name.at);
    else
        buffer_printf(&file, RUN_FILE, secret->name.at, value.length,
                      (int)credentials_prefix_length(value), value.at);
    if (file.failed)
        return fault_memory(fault);
    if (lock < 0 || !store_read(policy, file.at, kept, fault))
        return false;
    if (slice_is(value, buffer_text(kept)))
        return fault_set(fault,
                         "secret %s holds its own stand-in, as %s sets it: start %s from a shell "
                         "that has the real value",
                         secret->name.at, standalone ? "\"postern env\"" : "a run",
                         standalone ? "the proxy" : "postern");
    return secrets_stand_in_suits(buffer_slice(kept), value) ||
           (make_stand_in(value, kept, fault) &&
            store_write(policy, file.at, buffer_slice(kept), fault));
}

static bool hold(struct held_secret *held, const struct secret *secret, struct slice value,
                 struct fault *fault)
{
    value = slice_trim(value); /* as a server trims the header, and would echo it */
    if (!check_value(secret->name, value, fault))
        return false;
    buffer_add_text(&held->name, secret->name);
    buffer_add(&held->value, value);
    for (size_t i = 0; i < secret->headers.count; i++)
        list_add(&held->headers, slice_of(secret->headers.at[i].text));
    for (size_t i = 0; secret->headers.count == 0 && i < COUNT_OF(usual_headers); i++)
        list_add(&held->headers, slice_of(usual_headers[i]));
    return !(held->name.failed || held->value.failed || held->headers.failed) ||
           fault_memory(fault);
}

struct secrets *secrets_new(const struct policy *policy, const struct buffer *values,
                            bool standalone, struct fault *fault)
{
    struct secrets *secrets =
        calloc(1, sizeof(*secrets) + policy->secret_count * sizeof(secrets->at[0]));

    if (secrets == NULL) {
        fault_format(fault, 0, "out of memory");
        return NULL;
    }
    secrets->count = values != NULL ? policy->secret_count : 0;
    for (size_t i = 0; i < secrets->count; i++) {
        struct held_secret *held = &secrets->at[i];

        if (!hold(held, &policy->secrets[i], buffer_slice(&values[i]), fault) ||
            !(policy->places.state_folder != NULL
                  ? keep_stand_in(policy, held, standalone, fault)
                  : make_stand_in(buffer_slice(&held->value), &held->stand_in, fault))) {
            secrets_free(secrets);
            return NULL;
        }
    }
    return secrets;
}

void secrets_variables(const struct secrets *secrets, struct list *variables)
{
    for (size_t i = 0; i < secrets->count; i++)
        list_set_variable(variables, secrets->at[i].name.at, secrets->at[i].stand_in.at);
}

static bool has_same_source(const struct secret *one, const struct secret *other)
{
    if (one->source != other->source || one->words.count != other->words.count)
        return false;
    for (size_t i = 0; i < one->words.count; i++)
        if (strcmp(one->words.at[i], other->words.at[i]) != 0)
            return false;
    return true;
}

static bool adds_host(const struct secret *first, const struct secret *next)
{
    for (size_t n = 0; n < next->hosts.count; n++) {
        bool is_known = false;

        for (size_t f = 0; f < first->hosts.count; f++)
            is_known |= strcmp(first->hosts.at[f].text, next->hosts.at[n].text) == 0;
        if (!is_known)
            return true;
    }
    return false;
}

bool secrets_may_follow(const struct policy *first, const struct policy *next, struct fault *fault)
{
    for (size_t f = 0; f < first->secret_count; f++) {
        for (size_t n = 0; n < next->secret_count; n++) {
            const struct secret *held = &first->secrets[f];
            const struct secret *wanted = &next->secrets[n];

            if (strcmp(held->name, wanted->name) == 0 && !has_same_source(held, wanted) &&
                adds_host(held, wanted))
                return fault_set(fault,
                                 "secret %s has a new source and a new host, which would get the "
                                 "old value: start postern again",
                                 held->name);
        }
    }
    return true;
}

void secrets_free(struct secrets *secrets)
{
    for (size_t i = 0; secrets != NULL && i < secrets->count; i++) {
        buffer_free(&secrets->at[i].name);
        buffer_wipe(&secrets->at[i].value);
        buffer_free(&secrets->at[i].stand_in);
        list_free(&secrets->at[i].headers);
    }
    free(secrets);
}
