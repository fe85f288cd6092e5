/* Java's trust stores: reads the certificates out of one, and writes one as JKS. Pure. */
#pragma once

#include "policy/base/buffer.h"

/* What every JDK's own store has, and what tools that open it expect. */
#define KEYSTORE_PASSWORD "changeit"

/* A store that is being put together. Zero is an empty one. */
struct keystore {
    struct buffer entries;
    uint32_t count;
    unsigned sources; /* that it has been given */
};

#define AUTO_KEYSTORE __attribute__((cleanup(keystore_free)))

/*
 * Adds what a store trusts, and none of its keys. It takes JKS, and PKCS #12 with no password, as
 * JDKs have it from 18 on. False for anything else, of which a part may have been added.
 */
bool keystore_add_store(struct keystore *store, struct slice bytes);

void keystore_add_pem(struct keystore *store, struct slice pem);

/* Appends the file. */
void keystore_write(const struct keystore *store, struct buffer *out);

void keystore_free(struct keystore *store);
