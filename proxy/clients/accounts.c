#include "proxy/clients/accounts.h"

#include <stdlib.h>
#include <string.h>

#include "policy/base/pack.h"
#include "policy/base/storage.h"
#include "proxy/tls/library.h"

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

static bool read_password(const struct client *client, struct account *account, struct fault *fault)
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
    account->has_password = true;
    return library_digest(password, account->digest) || fault_memory(fault);
}

bool clients_gather(const struct policy *policy, struct buffer *out, struct fault *fault)
{
    struct accounts_header header;

    if (!check_listener(policy, fault))
        return false;
    memset(&header, 0, sizeof(header)); /* padding too: it crosses to the other process */
    header.range_count = policy->proxy.client_range_count;
    header.account_count = policy->client_count;
    header.cap = policy->proxy.max_client_connections;
    header.trusts_certificates = policy->proxy.client_ca != NULL;
    pack_add_value(out, &header, sizeof(header));
    pack_add_value(out, policy->proxy.client_ranges,
                   header.range_count * sizeof(struct address_range));

    for (size_t i = 0; i < policy->client_count; i++) {
        const struct client *client = &policy->clients[i];
        struct account account = {0};

        if (!slice_copy(slice_of(client->name), account.name, sizeof(account.name)))
            return fault_set(fault, "[client %s]: a name has at most %d characters", client->name,
                             RECORD_NAME_SIZE - 1);
        if (client->password_file != NULL && !read_password(client, &account, fault))
            return false;
        pack_add_value(out, &account, sizeof(account));
    }
    return !out->failed || fault_memory(fault);
}

bool accounts_unpack(struct accounts *accounts, struct slice bytes)
{
    const struct accounts_header *header = &accounts->header;

    if (!pack_take_value(&bytes, &accounts->header, sizeof(*header)) ||
        header->range_count > bytes.length || header->account_count > bytes.length)
        return false;
    accounts->ranges = calloc(header->range_count + 1, sizeof(*accounts->ranges));
    accounts->accounts = calloc(header->account_count + 1, sizeof(*accounts->accounts));
    if (accounts->ranges == NULL || accounts->accounts == NULL ||
        !pack_take_value(&bytes, accounts->ranges, header->range_count * sizeof(*accounts->ranges)))
        return false;
    for (size_t i = 0; i < header->account_count; i++)
        if (!pack_take_value(&bytes, &accounts->accounts[i], sizeof(*accounts->accounts)))
            return false;
    return bytes.length == 0;
}

const struct account *accounts_find(const struct accounts *accounts, struct slice name)
{
    const struct account *found = NULL;

    /* To the end, so that the time taken says little of which names exist. */
    for (size_t i = 0; i < accounts->header.account_count; i++)
        if (slice_is(name, accounts->accounts[i].name))
            found = &accounts->accounts[i];
    return found;
}

void accounts_clear(struct accounts *accounts)
{
    free(accounts->ranges);
    free(accounts->accounts);
    *accounts = (struct accounts){0};
}
