#include "proxy/clients/clients.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/clients/roster.h"
#include "proxy/secrets/basic.h"
#include "proxy/tls/library.h"

enum {
    DEFAULT_CAP = 4096
};

_Static_assert((int)CLIENTS_PROOF_SIZE == (int)DIGEST_SIZE, "a proof is a digest");

/* The open connections of one client: by its name, or with none by its address. */
struct tally {
    struct {
        char name[RECORD_NAME_SIZE];
        struct address address;
    } key;
    uint32_t count;
};

struct clients {
    bool is_loaded;
    struct roster roster;
    void *tallies; /* a tree, of those with a connection open */
};

struct clients *clients_new(void)
{
    return calloc(1, sizeof(struct clients));
}

bool clients_load(struct clients *clients, struct slice bytes, struct fault *fault)
{
    struct roster fresh = {0};

    if (!roster_unpack(&fresh, bytes)) {
        roster_clear(&fresh);
        return fault_set(fault, "the list of clients did not reach the proxy whole");
    }
    roster_clear(&clients->roster);
    clients->roster = fresh;
    clients->is_loaded = true;
    return true;
}

static bool needs_identity(const struct clients *clients)
{
    return clients->roster.terms.member_count > 0 || clients->roster.terms.trusts_certificates;
}

bool clients_cover(const struct clients *clients, const struct address *source)
{
    const struct roster *roster = &clients->roster;

    for (size_t i = 0; i < roster->terms.range_count; i++)
        if (address_range_has(&roster->ranges[i], source))
            return true;
    if (roster->terms.range_count > 0)
        return false;
    /* A reload can drop every restriction while the listener stays bound where it was. */
    return !clients->is_loaded || needs_identity(clients) || address_is_loopback(source);
}

/* With no [client] sections, any certificate from client_ca will do. */
static bool knows_certificate(const struct clients *clients, const char *name)
{
    const struct roster *roster = &clients->roster;

    return name != NULL && name[0] != '\0' && roster->terms.trusts_certificates &&
           (roster->terms.member_count == 0 || roster_find(roster, slice_of(name)) != NULL);
}

/* Digests have one length, so this takes the same time for every password, right or wrong. */
static bool knows_proof(const struct clients *clients, struct slice name,
                        const unsigned char proof[CLIENTS_PROOF_SIZE])
{
    static const struct member nobody;
    const struct member *found = roster_find(&clients->roster, name);
    const struct member *member = found != NULL ? found : &nobody;
    volatile unsigned difference = !member->has_password;

    for (size_t i = 0; i < CLIENTS_PROOF_SIZE; i++)
        difference |= (unsigned)(member->proof[i] ^ proof[i]);
    return difference == 0;
}

bool clients_need_password(const struct clients *clients, const char *certificate_name)
{
    return needs_identity(clients) && !knows_certificate(clients, certificate_name);
}

static bool identify(const struct clients *clients, const struct credentials *shown,
                     struct caller *who)
{
    AUTO_WIPE struct buffer decoded = {0};
    struct slice user = shown->user;
    struct slice password = shown->password;

    if (!needs_identity(clients))
        return true;
    if (knows_certificate(clients, shown->certificate_name))
        return slice_copy(slice_of(shown->certificate_name), who->name, sizeof(who->name));
    if (shown->authorization.length > 0 && basic_decode(shown->authorization, &decoded)) {
        password = buffer_slice(&decoded);
        (void)slice_cut(&password, ':', &user);
    }
    who->by_password = true;
    return user.length > 0 && password.length > 0 && library_digest(password, who->proof) &&
           knows_proof(clients, user, who->proof) && slice_copy(user, who->name, sizeof(who->name));
}

static int compare_tallies(const void *one, const void *other)
{
    const struct tally *tally = one;

    return memcmp(&tally->key, &((const struct tally *)other)->key, sizeof(tally->key));
}

static struct tally *tally_of(struct clients *clients, const struct caller *who)
{
    struct tally wanted = {0};

    memcpy(wanted.key.name, who->name, strlen(who->name));
    if (who->name[0] == '\0')
        wanted.key.address = who->address;
    struct tally **found = tfind(&wanted, &clients->tallies, compare_tallies);
    if (found != NULL)
        return *found;

    struct tally *tally = malloc(sizeof(*tally));
    if (tally == NULL)
        return NULL;
    *tally = wanted;
    if (tsearch(tally, &clients->tallies, compare_tallies) == NULL) {
        free(tally);
        return NULL;
    }
    return tally;
}

/* By default a nameless caller has none: its address may be a load balancer's. */
static uint32_t cap_of(const struct clients *clients, const struct caller *who)
{
    if (clients->roster.terms.cap > 0)
        return clients->roster.terms.cap;
    return who->name[0] != '\0' ? DEFAULT_CAP : UINT32_MAX;
}

enum admission clients_admit(struct clients *clients, struct caller *caller,
                             const struct credentials *credentials)
{
    struct caller who = {.address = caller->address};

    if (!clients->is_loaded)
        return ADMISSION_GRANTED;
    /* Each request stands alone: a balancer may send several clients' down one connection. */
    clients_leave(clients, caller);
    *caller = who;
    if (!clients_cover(clients, &who.address) || !identify(clients, credentials, &who))
        return ADMISSION_UNKNOWN;
    *caller = who;

    struct tally *tally = tally_of(clients, caller);
    if (tally == NULL || tally->count >= cap_of(clients, caller))
        return ADMISSION_FULL;
    tally->count++;
    caller->tally = tally;
    return ADMISSION_GRANTED;
}

bool clients_still_admit(const struct clients *clients, const struct caller *caller)
{
    if (!clients_cover(clients, &caller->address))
        return false;
    if (!needs_identity(clients))
        return true;
    return caller->by_password ? knows_proof(clients, slice_of(caller->name), caller->proof)
                               : knows_certificate(clients, caller->name);
}

void clients_leave(struct clients *clients, struct caller *caller)
{
    struct tally *tally = caller->tally;

    caller->tally = NULL;
    if (tally == NULL || --tally->count > 0)
        return;
    (void)tdelete(tally, &clients->tallies, compare_tallies);
    free(tally);
}

void clients_free(struct clients *clients)
{
    if (clients == NULL)
        return;
    roster_clear(&clients->roster);
    tdestroy(clients->tallies, free);
    free(clients);
}
