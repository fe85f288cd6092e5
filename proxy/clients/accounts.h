/* The clients of `postern proxy` as the supervisor hands them over: digests, never passwords. */
#pragma once

#include "proxy/clients/clients.h"

struct account {
    char name[RECORD_NAME_SIZE];
    bool has_password;
    unsigned char digest[CLIENTS_DIGEST_SIZE];
};

struct accounts_header {
    size_t range_count, account_count;
    uint32_t cap; /* connections for each client; 0 for the default */
    bool trusts_certificates;
};

struct accounts {
    struct accounts_header header;
    struct address_range *ranges;
    struct account *accounts;
};

/* Reads what clients_gather wrote. The caller clears the accounts, whatever the result. */
bool accounts_unpack(struct accounts *accounts, struct slice bytes);

/* NULL if there is no such client. */
const struct account *accounts_find(const struct accounts *accounts, struct slice name);

void accounts_clear(struct accounts *accounts);
