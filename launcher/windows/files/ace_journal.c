#include "launcher/windows/files/ace_journal.h"

#include <sys/file.h>

#include "launcher/windows/files/journal_format.h"
#include "launcher/windows/files/marks.h"
#include "policy/base/clock.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

#define FOLDER "sandboxes"
#define KIND_CONTAINER "container"
#define KIND_TOKEN "token"

enum {
    JOURNAL_MAX = 256 << 20,
    TURN_WAIT_MS = 300000,
    TURN_PAUSE_MS = 20,
};

static bool take_turn(int turn, struct fault *fault)
{
    const int64_t deadline = clock_now_ms() + clock_limit("ACES", TURN_WAIT_MS);

    while (flock(turn, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            return fault_errno(fault, "cannot lock " FOLDER "/lock in the state folder");
        if (clock_now_ms() > deadline)
            return fault_set(fault, "another run has been editing permissions for too long");
        Sleep(TURN_PAUSE_MS);
    }
    return true;
}

static bool revoke_recorded(int file, const struct acl_sids *sids, struct fault *fault)
{
    AUTO_BUFFER struct buffer content = {0};
    AUTO_PLAN struct plan plan = {0};

    if (lseek(file, 0, SEEK_SET) != 0 || !storage_read_fd(file, JOURNAL_MAX, &content))
        return fault_errno(fault, "cannot read it");
    if (!journal_format_parse(buffer_slice(&content), &plan))
        return fault_set(fault, "it is damaged, or from a newer postern");
    return marks_revoke(&plan, sids, fault);
}

/* The journal goes last, and stays if anything else does. The caller has the turn. */
static bool undo(struct ace_journal *journal, const struct acl_sids *sids, struct fault *fault)
{
    uint64_t size = 0;

    if (!revoke_recorded(journal->file, sids, fault))
        return false;
    if (!tree_remove(AT_FDCWD, journal->folder, &size) && errno != ENOENT)
        return fault_errno(fault, "cannot remove %s", journal->folder);
    storage_close(&journal->file);
    return unlink(journal->path) == 0 || fault_errno(fault, "cannot remove it");
}

static void say_unfinished(const char *path, const struct fault *why, struct list *notices)
{
    list_printf(notices, "what %s records is not all undone; the next launch tries again: %s", path,
                why->text);
}

static void sweep_one(const char *path, struct list *notices)
{
    struct ace_journal journal = ACE_JOURNAL_CLOSED;
    struct slice kind = slice_of(path_name(path)), id;
    struct identity identity = {0};
    struct fault why;

    if (!slice_cut(&kind, '.', &id) ||
        !(slice_is(kind, KIND_CONTAINER) || slice_is(kind, KIND_TOKEN)) ||
        !slice_copy(slice_of(path), journal.path, PATH_MAX) ||
        !slice_copy((struct slice){path, strlen(path) - kind.length - 1}, journal.folder, PATH_MAX))
        return;
    journal.file = open(path, O_RDWR | O_NOFOLLOW);
    if (journal.file >= 0 && flock(journal.file, LOCK_EX | LOCK_NB) == 0) {
        if (!identity_name(&identity, id, slice_is(kind, KIND_CONTAINER), &why) ||
            !undo(&journal, &identity.sids, &why))
            say_unfinished(path, &why, notices);
        identity_close(&identity);
    }
    storage_close(&journal.file);
}

/* With the turn held, so that no sweep finds the journal before it is locked. */
static bool begin(struct ace_journal *journal, const char *folder, const struct identity *identity,
                  struct fault *fault)
{
    if (!path_join(journal->folder, folder, identity->id) ||
        snprintf(journal->path, PATH_MAX, "%s.%s", journal->folder,
                 identity->has_container ? KIND_CONTAINER : KIND_TOKEN) >= PATH_MAX)
        return fault_set(fault, "the path of the state folder is too long");
    journal->file = open(journal->path, O_RDWR | O_CREAT | O_EXCL, 0600);
    return (journal->file >= 0 && flock(journal->file, LOCK_EX | LOCK_NB) == 0 &&
            mkdir(journal->folder, 0700) == 0) ||
           fault_errno(fault, "cannot write in %s", folder);
}

bool ace_journal_open(struct ace_journal *journal, const char *state,
                      const struct identity *identity, struct list *notices, struct fault *fault)
{
    AUTO_LIST struct list names = {0};
    char folder[PATH_MAX], lock[PATH_MAX];

    if (!path_join(folder, state, FOLDER) || !path_join(lock, folder, "lock"))
        return fault_set(fault, "the path of the state folder is too long");
    if (!storage_make_folder(folder, fault))
        return false;
    journal->turn = open(lock, O_RDWR | O_CREAT, 0600);
    if (journal->turn < 0)
        return fault_errno(fault, "cannot open %s", lock);
    if (!take_turn(journal->turn, fault))
        return false;
    path_list_children(folder, &names);
    for (size_t i = 0; i < names.count; i++)
        sweep_one(names.at[i], notices);

    const bool has_begun = begin(journal, folder, identity, fault);
    (void)flock(journal->turn, LOCK_UN);
    return has_begun;
}

bool ace_journal_grant(struct ace_journal *journal, struct plan *plan, const struct acl_sids *sids,
                       struct list *notices, struct fault *fault)
{
    AUTO_BUFFER struct buffer records = {0};

    marks_prune(plan, sids);
    journal_format_add(&records, plan);
    if (records.failed)
        return fault_memory(fault);
    if (!storage_write_fd(journal->file, buffer_slice(&records)) || fsync(journal->file) != 0)
        return fault_errno(fault, "cannot write %s", journal->path);
    if (!take_turn(journal->turn, fault))
        return false;

    const bool is_applied = marks_apply(plan, sids, notices, fault);
    (void)flock(journal->turn, LOCK_UN);
    return is_applied;
}

bool ace_journal_renew(const struct ace_journal *journal, const struct plan *plan,
                       const struct acl_sids *sids, struct fault *fault)
{
    if (flock(journal->turn, LOCK_EX | LOCK_NB) != 0)
        return true;

    const bool holds = marks_renew(plan, sids, fault);
    (void)flock(journal->turn, LOCK_UN);
    return holds;
}

void ace_journal_close(struct ace_journal *journal, const struct acl_sids *sids,
                       struct list *notices)
{
    struct fault why;

    if (journal->file >= 0 && !(take_turn(journal->turn, &why) && undo(journal, sids, &why)))
        say_unfinished(journal->path, &why, notices);
    storage_close(&journal->file);
    storage_close(&journal->turn);
}
