/*
 * Who a sandbox's processes are to Windows. Each run has a random id, and from that two security
 * identifiers (SIDs) that nothing else has: its AppContainer's, and one that restricts its token.
 *
 * Windows opens a file only if the user's own SIDs, the restricting SIDs and the container's each
 * allow it. So a grant to the container lets a sandbox in, and a denial to the restricting SID
 * keeps it out, and neither means anything to another process.
 */
#pragma once

#include "launcher/windows/files/acl.h"
#include "launcher/windows/handle.h"

enum {
    IDENTITY_ID_LENGTH = 32, /* hexadecimal digits */
    IDENTITY_NAME_SIZE = 48,
};

struct sid {
    _Alignas(DWORD) char bytes[SECURITY_MAX_SID_SIZE];
};

/* Starts as zero, and must not move. */
struct identity {
    char id[IDENTITY_ID_LENGTH + 1];
    wchar_t name[IDENTITY_NAME_SIZE]; /* of the container and of the desktop */
    bool has_container;
    struct sid user, restricting, container, everyone;
    struct acl_sids sids; /* points into the last three */
    HANDLE token;
    HDESK desktop;
};

/* Whether this Windows has the calls for AppContainers. Wine has not. */
bool identity_can_contain(void);

bool identity_new_id(char id[IDENTITY_ID_LENGTH + 1], struct fault *fault);

/* Works out the SIDs for an id, and makes nothing. False also if `id` is none. */
bool identity_name(struct identity *identity, struct slice id, bool has_container,
                   struct fault *fault);

/* Registers the container, and makes the token and a desktop with none of the user's windows. */
bool identity_open(struct identity *identity, struct fault *fault);

/* For an object that the user owns and the sandbox has `rights` to. The caller calls LocalFree. */
PSECURITY_DESCRIPTOR identity_descriptor(struct identity *identity, ACCESS_MASK rights);

/* Also removes the container's registration, whichever process made it. */
void identity_close(struct identity *identity);
