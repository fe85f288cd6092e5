#include "proxy/clients/clients.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "logs/format/hash.h"
#include "policy/base/clock.h"
#include "proxy/clients/accounts.h"
#include "proxy/clients/guesses.h"
#include "proxy/secrets/basic.h"
#include "proxy/threads/thread.h"
#include "proxy/tls/library.h"

enum {
    DEFAULT_CAP = 4096
};

_Static_assert((int)CLIENTS_DIGEST_SIZE == (int)DIGEST_SIZE, "a proof is a digest");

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
    struct account token;     /* of a run, if it has a password */
    struct accounts accounts; /* replaced only while the workers are paused */
    pthread_mutex_t lock;     /* for the rest */
    void *tallies;            /* a tree, of those with a connection open */
    struct guesses *guesses;  /* from the first wrong password */
};

struct clients *clients_new(void)
{
    struct clients *clients = malloc(sizeof(*clients));

    if (clients != NULL)
        *clients = (struct clients){.lock = PTHREAD_MUTEX_INITIALIZER};
    return clients;
}

bool clients_require_token(struct clients *clients, struct slice token)
{
    clients->token.has_password = true;
    return library_digest(token, clients->token.digest);
}

bool clients_load(struct clients *clients, struct slice bytes, struct fault *fault)
{
    struct accounts fresh = {0};

    if (!accounts_unpack(&fresh, bytes)) {
        accounts_clear(&fresh);
        return fault_set(fault, "the list of clients did not reach the proxy whole");
    }
    accounts_clear(&clients->accounts);
    clients->accounts = fresh;
    clients->is_loaded = true;
    return true;
}

static bool needs_identity(const struct clients *clients)
{
    return clients->accounts.header.account_count > 0 ||
           clients->accounts.header.trusts_certificates;
}

bool clients_cover(const struct clients *clients, const struct address *source)
{
    const struct accounts *accounts = &clients->accounts;

    for (size_t i = 0; i < accounts->header.range_count; i++)
        if (address_range_has(&accounts->ranges[i], source))
            return true;
    if (accounts->header.range_count > 0)
        return false;
    /* A reload can drop every restriction while the listener stays bound where it was. */
    return !clients->is_loaded || needs_identity(clients) || address_is_loopback(source);
}

/* With no [client] sections, any certificate from client_ca will do. */
static bool knows_certificate(const struct clients *clients, const char *name)
{
    const struct accounts *accounts = &clients->accounts;

    return name != NULL && name[0] != '\0' && accounts->header.trusts_certificates &&
           (accounts->header.account_count == 0 || accounts_find(accounts, slice_of(name)) != NULL);
}

/* Digests have one length, so this takes the same time for every password, right or wrong. */
static bool has_digest(const struct account *account,
                       const unsigned char digest[CLIENTS_DIGEST_SIZE])
{
    volatile unsigned difference = !account->has_password;

    for (size_t i = 0; i < CLIENTS_DIGEST_SIZE; i++)
        difference |= (unsigned)(account->digest[i] ^ digest[i]);
    return difference == 0;
}

static bool knows_password(const struct clients *clients, struct slice name,
                           const unsigned char digest[CLIENTS_DIGEST_SIZE])
{
    static const struct account nobody;
    const struct account *found = accounts_find(&clients->accounts, name);

    return has_digest(found != NULL ? found : &nobody, digest);
}

bool clients_need_password(const struct clients *clients, const char *certificate_name)
{
    return clients->token.has_password ||
           (needs_identity(clients) && !knows_certificate(clients, certificate_name));
}

/* Sets `user` and `password`, from SOCKS or from the header. They may point into `decoded`. */
static void read_password(const struct credentials *shown, struct buffer *decoded,
                          struct slice *user, struct slice *password)
{
    *user = shown->user;
    *password = shown->password;
    if (shown->authorization.length > 0 && basic_decode(shown->authorization, decoded)) {
        *password = buffer_slice(decoded);
        (void)slice_cut(password, ':', user);
    }
}

/* A token is too long to guess, so a wrong one costs no wait that a stranger could inflict. */
static bool shows_token(const struct clients *clients, const struct credentials *shown)
{
    AUTO_WIPE struct buffer decoded = {0};
    unsigned char digest[CLIENTS_DIGEST_SIZE];
    struct slice user, password;

    read_password(shown, &decoded, &user, &password);
    return password.length > 0 && library_digest(password, digest) &&
           has_digest(&clients->token, digest);
}

/* Without memory to count a wrong password, it gets the longest wait. */
static struct guess_answer take_turn(struct clients *clients, const struct identity *who,
                                     struct slice user, bool is_right)
{
    const bool has_account = accounts_find(&clients->accounts, user) != NULL;
    const struct guess guess = {
        .source = &who->address,
        .name = has_account ? UINT64_C(1) << hash_bytes(user, 0) % 64 : 0,
        .is_right = is_right,
        .now_ms = clock_now_ms(),
    };
    THREAD_LOCK(&clients->lock);

    if (clients->guesses == NULL && !is_right)
        clients->guesses = calloc(1, sizeof(*clients->guesses));
    if (clients->guesses == NULL)
        return (struct guess_answer){is_right ? 0 : GUESSES_WAIT_MAX_MS, is_right};
    return guesses_answer(clients->guesses, guess);
}

/* `before` is whom the connection's last request proved it to be. */
static bool identify(struct clients *clients, const struct credentials *shown,
                     const struct identity *before, struct identity *who, int64_t *delay_ms)
{
    AUTO_WIPE struct buffer decoded = {0};
    struct slice user, password;

    if (!needs_identity(clients))
        return true;
    if (knows_certificate(clients, shown->certificate_name))
        return slice_copy(slice_of(shown->certificate_name), who->name, sizeof(who->name));
    read_password(shown, &decoded, &user, &password);
    who->by_password = true;
    if (user.length == 0 || password.length == 0 || !library_digest(password, who->digest))
        return false;

    struct guess_answer answer = {.is_right = knows_password(clients, user, who->digest)};
    if (!answer.is_right || !slice_is(user, before->name))
        answer = take_turn(clients, who, user, answer.is_right);
    *delay_ms = answer.delay_ms;
    return answer.is_right && slice_copy(user, who->name, sizeof(who->name));
}

static int compare_tallies(const void *one, const void *other)
{
    const struct tally *tally = one;

    return memcmp(&tally->key, &((const struct tally *)other)->key, sizeof(tally->key));
}

static struct tally *tally_of(struct clients *clients, const struct identity *who)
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

/* By default a nameless client has none: its address may be a load balancer's. */
static uint32_t cap_of(const struct clients *clients, const struct identity *who)
{
    if (clients->accounts.header.cap > 0)
        return clients->accounts.header.cap;
    return who->name[0] != '\0' ? DEFAULT_CAP : UINT32_MAX;
}

enum admission clients_admit(struct clients *clients, struct identity *identity,
                             const struct credentials *credentials, int64_t *delay_ms)
{
    const struct identity before = *identity;
    struct identity who = {.address = identity->address};

    *delay_ms = 0;
    if (clients->token.has_password && !shows_token(clients, credentials))
        return ADMISSION_UNKNOWN;
    if (!clients->is_loaded)
        return ADMISSION_GRANTED;
    /* Each request stands alone: a balancer may send several clients' down one connection. */
    clients_leave(clients, identity);
    *identity = who;
    if (!clients_cover(clients, &who.address) ||
        !identify(clients, credentials, &before, &who, delay_ms))
        return ADMISSION_UNKNOWN;
    *identity = who;

    THREAD_LOCK(&clients->lock);
    struct tally *tally = tally_of(clients, identity);
    if (tally == NULL || tally->count >= cap_of(clients, identity))
        return ADMISSION_FULL;
    tally->count++;
    identity->tally = tally;
    return ADMISSION_GRANTED;
}

bool clients_count_extra(struct clients *clients, const struct identity *identity)
{
    if (identity->tally == NULL)
        return true;

    THREAD_LOCK(&clients->lock);
    if (identity->tally->count >= cap_of(clients, identity))
        return false;
    identity->tally->count++;
    return true;
}

void clients_drop_extra(struct clients *clients, const struct identity *identity)
{
    THREAD_LOCK(&clients->lock);

    if (identity->tally != NULL)
        identity->tally->count--;
}

bool clients_still_admit(const struct clients *clients, const struct identity *identity)
{
    if (!clients_cover(clients, &identity->address))
        return false;
    if (!needs_identity(clients))
        return true;
    return identity->by_password
               ? knows_password(clients, slice_of(identity->name), identity->digest)
               : knows_certificate(clients, identity->name);
}

void clients_leave(struct clients *clients, struct identity *identity)
{
    struct tally *tally = identity->tally;

    identity->tally = NULL;
    if (tally == NULL)
        return;

    THREAD_LOCK(&clients->lock);
    if (--tally->count > 0)
        return;
    (void)tdelete(tally, &clients->tallies, compare_tallies);
    free(tally);
}

void clients_free(struct clients *clients)
{
    if (clients == NULL)
        return;
    accounts_clear(&clients->accounts);
    tdestroy(clients->tallies, free);
    free(clients->guesses);
    free(clients);
}
