#include "launcher/windows/files/acl.h"

/*
 * A list is a header {revision, 0, size, count, 0}, and then its ACEs. A plain ACE is {type, flags,
 * size, rights, SID}. Numbers are little-endian. See MS-DTYP, sections 2.4.4 and 2.4.5.
 */
enum {
    LIST_HEADER_SIZE = 8,
    LIST_SIZE_AT = 2,
    LIST_COUNT_AT = 4,
    ACE_HEADER_SIZE = 4,
    ACE_SIZE_AT = 2,
    ACE_RIGHTS_AT = 4,
    ACE_SID_AT = 8,
};

enum {
    TYPE_ALLOW = 0,
    TYPE_DENY = 1,
    FLAGS_PASSED_DOWN = 0x03, /* to files and to folders */
    FLAG_NOT_FOR_ITSELF = 0x08,
    FLAG_INHERITED = 0x10,
};

#define RIGHT_READ_DATA 0x1U
#define RIGHT_DELETE 0x10000U
#define RIGHTS_GENERIC_READING 0x90000000U /* GENERIC_READ or GENERIC_ALL */
#define RIGHTS_LOOK 0x120080U              /* attributes and permissions; every open needs these */
#define RIGHTS_READ 0x29U                  /* data, extended attributes, execution */
#define RIGHTS_WRITE (0x116U | RIGHT_DELETE) /* data, appending, both kinds of attributes */
/* Never granted: to delete any child whatever its own list says, and to change list or owner. */
#define RIGHTS_CONTROL 0xc0040U

static const struct {
    uint32_t allowed, denied;
} rights[MARK_KINDS] = {
    [MARK_READ] = {RIGHTS_LOOK | RIGHTS_READ, 0},
    [MARK_WRITE] = {RIGHTS_LOOK | RIGHTS_READ | RIGHTS_WRITE, 0},
    [MARK_PROTECT] = {RIGHTS_LOOK | RIGHTS_READ, RIGHTS_WRITE | RIGHTS_CONTROL},
    [MARK_HIDE] = {0, RIGHTS_READ | RIGHTS_WRITE | RIGHTS_CONTROL},
    [MARK_PASS] = {RIGHTS_LOOK, 0},
    [MARK_PIN] = {0, RIGHT_DELETE | RIGHTS_CONTROL},
};

struct ace {
    uint8_t type, flags;
    uint32_t rights;
    struct slice sid; /* empty unless the ACE is a plain one */
    struct slice bytes;
};

static uint32_t number_at(struct slice bytes, size_t at, size_t size)
{
    uint32_t value = 0;

    while (size-- > 0)
        value = value << 8 | (uint8_t)bytes.at[at + size];
    return value;
}

static void put_number(char *at, uint32_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        at[i] = (char)(value >> 8 * i);
}

static bool next_ace(struct slice *rest, struct ace *ace)
{
    const size_t size = rest->length >= ACE_HEADER_SIZE ? number_at(*rest, ACE_SIZE_AT, 2) : 0;

    if (size < ACE_HEADER_SIZE || size > rest->length)
        return false;
    *ace = (struct ace){(uint8_t)rest->at[0], (uint8_t)rest->at[1], .bytes = {rest->at, size}};
    if (ace->type <= TYPE_DENY && size > ACE_SID_AT) {
        ace->rights = number_at(ace->bytes, ACE_RIGHTS_AT, 4);
        ace->sid = slice_skip(ace->bytes, ACE_SID_AT);
    }
    *rest = slice_skip(*rest, size);
    return true;
}

/* Finds the ACEs, without the header before them or any unused room after. */
static bool find_aces(struct slice acl, struct slice *aces)
{
    struct ace ace;

    if (acl.length < LIST_HEADER_SIZE || number_at(acl, LIST_SIZE_AT, 2) != acl.length)
        return false;

    struct slice rest = *aces = slice_skip(acl, LIST_HEADER_SIZE);
    for (uint32_t count = number_at(acl, LIST_COUNT_AT, 2); count > 0; count--) {
        if (!next_ace(&rest, &ace))
            return false;
    }
    aces->length -= rest.length;
    return true;
}

/* A SID states its own length, so none is the start of another. */
static bool is_for(const struct ace *ace, struct slice sid)
{
    return sid.length > 0 && ace->sid.length >= sid.length &&
           memcmp(ace->sid.at, sid.at, sid.length) == 0;
}

/* An inherited ACE counts for a grant. A denial must be explicit, so as to come first. */
static bool has_ace(struct slice aces, const struct ace *wanted)
{
    const int ignored = wanted->type == TYPE_ALLOW ? FLAG_INHERITED : 0;

    for (struct ace ace; next_ace(&aces, &ace);) {
        if (ace.type == wanted->type && (ace.flags & ~ignored) == wanted->flags &&
            ace.rights == wanted->rights && is_for(&ace, wanted->sid))
            return true;
    }
    return false;
}

static void add_if_missing(struct buffer *out, struct slice aces, const struct ace *ace)
{
    char head[ACE_SID_AT] = {(char)ace->type, (char)ace->flags};

    if (ace->rights == 0 || has_ace(aces, ace))
        return;
    put_number(head + ACE_SIZE_AT, (uint32_t)(sizeof(head) + ace->sid.length), 2);
    put_number(head + ACE_RIGHTS_AT, ace->rights, 4);
    buffer_add(out, (struct slice){head, sizeof(head)});
    buffer_add(out, ace->sid);
}

static void begin_list(struct buffer *out, struct slice acl)
{
    buffer_truncate(out, 0);
    buffer_add(out, (struct slice){acl.at, LIST_HEADER_SIZE});
}

/* Unused room is kept too, so that marking and unmarking gives back the very same bytes. */
static enum acl_result end_list(struct buffer *out, struct slice acl, struct slice old_aces)
{
    struct slice aces = slice_skip(buffer_slice(out), LIST_HEADER_SIZE);
    uint32_t count = 0;

    for (struct ace ace; next_ace(&aces, &ace);)
        count++;
    buffer_add(out, slice_skip(acl, LIST_HEADER_SIZE + old_aces.length));
    if (out->failed || out->length > UINT16_MAX)
        return ACL_FULL;
    put_number(out->at + LIST_SIZE_AT, (uint32_t)out->length, 2);
    put_number(out->at + LIST_COUNT_AT, count, 2);
    return out->length == acl.length ? ACL_UNCHANGED : ACL_CHANGED;
}

/* Windows expects explicit denials first, then explicit grants, then what is inherited. */
enum acl_result acl_mark(struct slice acl, const struct acl_sids *sids, enum mark mark,
                         bool is_folder, struct buffer *out)
{
    const uint8_t flags = is_folder && mark_descends(mark) ? FLAGS_PASSED_DOWN : 0;
    const struct ace denial = {TYPE_DENY, flags, rights[mark].denied, .sid = sids->denied};
    const struct ace grant = {TYPE_ALLOW, flags, rights[mark].allowed, .sid = sids->allowed};
    struct slice aces;
    struct ace ace;
    size_t explicit = 0;

    if (!find_aces(acl, &aces))
        return ACL_MALFORMED;
    for (struct slice rest = aces; next_ace(&rest, &ace) && !(ace.flags & FLAG_INHERITED);)
        explicit += ace.bytes.length;
    begin_list(out, acl);
    add_if_missing(out, aces, &denial);
    buffer_add(out, (struct slice){aces.at, explicit});
    add_if_missing(out, aces, &grant);
    buffer_add(out, slice_skip(aces, explicit));
    return end_list(out, acl, aces);
}

enum acl_result acl_unmark(struct slice acl, const struct acl_sids *sids, struct buffer *out)
{
    struct slice aces;
    struct ace ace;

    if (!find_aces(acl, &aces))
        return ACL_MALFORMED;
    begin_list(out, acl);
    for (struct slice rest = aces; next_ace(&rest, &ace);) {
        if (!is_for(&ace, sids->allowed) && !is_for(&ace, sids->denied))
            buffer_add(out, ace.bytes);
    }
    return end_list(out, acl, aces);
}

bool acl_is_public(struct slice acl, const struct acl_sids *sids, bool is_folder)
{
    struct slice aces;

    if (!find_aces(acl, &aces))
        return false;
    for (struct ace ace; next_ace(&aces, &ace);) {
        const bool applies = is_folder ? (ace.flags & FLAGS_PASSED_DOWN) == FLAGS_PASSED_DOWN
                                       : !(ace.flags & FLAG_NOT_FOR_ITSELF);
        if (applies && is_for(&ace, sids->everyone) &&
            (ace.rights & (RIGHT_READ_DATA | RIGHTS_GENERIC_READING)))
            return ace.type == TYPE_ALLOW;
    }
    return false;
}
