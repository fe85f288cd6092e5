#include "proxy/clients/roster.h"

#include <stdlib.h>
#include <string.h>

#include "policy/config/storage.h"
#include "proxy/tls/library.h"
#include "proxy/tls/parcel.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    PASSWORD_MAX = 255, /* the most that SOCKS5 can carry */
    PASSWORD_FILE_MAX = 4096,
};

static bool check_listener(const struct policy *policy, struct fault *fault)
{
    const struct target *listen = &policy->proxy.listen;
    char text[TARGET_TEXT_SIZE];

    if (listen->is_address ? address_is_loopback(&listen->address)
                           : strcmp(listen->host, "localhost") == 0)
        return true;
    if (policy->proxy.client_range_count > 0 || policy->client_count > 0 ||
        policy->proxy.client_ca != NULL)
        return true;
    return fault_set(fault,
                     "listening on %s would make an open proxy. Say who may connect: \"clients = "
                     "10.0.0.0/8\" or \"client_ca\" under [proxy], or a [client NAME] section with "
                     "a password_file",
                     target_format(listen, text));
}

static bool read_password(const struct client *client, struct member *member, struct fault *fault)
{
    AUTO_WIPE struct buffer content = {0};
    struct fault cause;

    if (!storage_read(client->password_file, PASSWORD_FILE_MAX, &content, &cause))
        return fault_set(fault, "[client %s] password_file: %s", client->name, cause.text);

    struct slice password = buffer_slice(&content);
    if (slice_starts(password, BYTE_ORDER_MARK))
        password = slice_skip(password, strlen(BYTE_ORDER_MARK));
    while (slice_ends(password, "\n") || slice_ends(password, "\r"))
        password.length--;
    if (password.length == 0 || password.length > PASSWORD_MAX ||
        memchr(password.at, '\n', password.length) != NULL)
        return fault_set(fault, "[client %s] password_file: %s must hold one line of 1 to %d bytes",
                         client->name, client->password_file, PASSWORD_MAX);
    member->has_password = true;
    return library_digest(password, member->proof) || fault_memory(fault);
}

bool clients_gather(const struct policy *policy, struct buffer *out, struct fault *fault)
{
    struct roster_terms terms;

    if (!check_listener(policy, fault))
        return false;
    memset(&terms, 0, sizeof(terms)); /* padding too: it crosses to the other process */
    terms.range_count = policy->proxy.client_range_count;
    terms.member_count = policy->client_count;
    terms.cap = policy->proxy.max_client_connections;
    terms.trusts_certificates = policy->proxy.client_ca != NULL;
    parcel_add(out, (struct slice){(const char *)&terms, sizeof(terms)});
    parcel_add(out, (struct slice){(const char *)policy->proxy.client_ranges,
                                   terms.range_count * sizeof(struct address_range)});

    for (size_t i = 0; i < policy->client_count; i++) {
        const struct client *client = &policy->clients[i];
        struct member member = {0};

        if (!slice_copy(slice_of(client->name), member.name, sizeof(member.name)))
            return fault_set(fault, "[client %s]: a name has at most %d characters", client->name,
                             RECORD_NAME_SIZE - 1);
        if (client->password_file != NULL && !read_password(client, &member, fault))
            return false;
        parcel_add(out, (struct slice){(const char *)&member, sizeof(member)});
    }
    return !out->failed || fault_memory(fault);
}

bool roster_unpack(struct roster *roster, struct slice bytes)
{
    const struct roster_terms *terms = &roster->terms;

    if (!parcel_take_exactly(&bytes, &roster->terms, sizeof(*terms)) ||
        terms->range_count > bytes.length || terms->member_count > bytes.length)
        return false;
    roster->ranges = calloc(terms->range_count + 1, sizeof(*roster->ranges));
    roster->members = calloc(terms->member_count + 1, sizeof(*roster->members));
    if (roster->ranges == NULL || roster->members == NULL ||
        !parcel_take_exactly(&bytes, roster->ranges, terms->range_count * sizeof(*roster->ranges)))
        return false;
    for (size_t i = 0; i < terms->member_count; i++)
        if (!parcel_take_exactly(&bytes, &roster->members[i], sizeof(*roster->members)))
            return false;
    return bytes.length == 0;
}

const struct member *roster_find(const struct roster *roster, struct slice name)
{
    const struct member *found = NULL;

    /* To the end, so that the time taken says little of which names exist. */
    for (size_t i = 0; i < roster->terms.member_count; i++)
        if (slice_is(name, roster->members[i].name))
            found = &roster->members[i];
    return found;
}

void roster_clear(struct roster *roster)
{
    free(roster->ranges);
    free(roster->members);
    *roster = (struct roster){0};
}
