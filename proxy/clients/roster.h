/* The clients of `postern proxy` as the supervisor hands them over: digests, never passwords. */
#pragma once

#include "proxy/clients/clients.h"

struct member {
    char name[RECORD_NAME_SIZE];
    bool has_password;
    unsigned char proof[CLIENTS_PROOF_SIZE];
};

struct roster_terms {
    size_t range_count, member_count;
    uint32_t cap; /* connections for each client; 0 for the default */
    bool trusts_certificates;
};

struct roster {
    struct roster_terms terms;
    struct address_range *ranges;
    struct member *members;
};

/* Reads what clients_gather wrote. The caller clears the roster, whatever the result. */
bool roster_unpack(struct roster *roster, struct slice bytes);

/* NULL if there is no such client. */
const struct member *roster_find(const struct roster *roster, struct slice name);

void roster_clear(struct roster *roster);
