#include "launcher/windows/files/marks.h"

#include <dirent.h>

#include "policy/base/storage.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/file.h"
#include "policy/base/windows/wide.h"

#define KEPT_FLAGS (SE_DACL_PROTECTED | SE_DACL_AUTO_INHERITED)

enum {
    DESCRIPTOR_MAX = 65536 + 1024, /* the longest list, and the header before it */
    DEPTH_MAX = 256,
};

struct permissions {
    struct buffer room;
    struct slice acl; /* empty if the file has no list, and so lets everybody in */
    SECURITY_DESCRIPTOR_CONTROL flags;
};

struct walk {
    const struct plan *plan;
    const struct acl_sids *sids;
    bool revokes;
    enum mark mark;
    char path[PATH_MAX];
    struct permissions old;
    struct buffer edited;
    size_t failures;
    bool could_retry;     /* some failure was not for lack of a right */
    struct fault failure; /* the first */
};

static void walk_free(struct walk *walk)
{
    buffer_free(&walk->old.room);
    buffer_free(&walk->edited);
}

static bool read_permissions(int fd, struct permissions *permissions)
{
    struct buffer *room = &permissions->room;
    DWORD size, revision;
    BOOL is_present, is_default;
    ACL *acl;

    if (!buffer_reserve(room, DESCRIPTOR_MAX))
        return false;
    if (!GetKernelObjectSecurity(descriptor_handle(fd), DACL_SECURITY_INFORMATION, room->at,
                                 DESCRIPTOR_MAX, &size) ||
        !GetSecurityDescriptorControl(room->at, &permissions->flags, &revision) ||
        !GetSecurityDescriptorDacl(room->at, &is_present, &acl, &is_default))
        return wide_fail() == 0;
    permissions->flags &= KEPT_FLAGS;
    permissions->acl = (struct slice){0};
    if (is_present && acl != NULL)
        permissions->acl = (struct slice){(char *)acl, acl->AclSize};
    return true;
}

/* The kernel keeps SE_DACL_AUTO_INHERITED only if it comes with the flag that asks for it. */
static bool write_permissions(int fd, void *acl, SECURITY_DESCRIPTOR_CONTROL flags)
{
    SECURITY_DESCRIPTOR descriptor;

    if (flags & SE_DACL_AUTO_INHERITED)
        flags |= SE_DACL_AUTO_INHERIT_REQ;
    return (InitializeSecurityDescriptor(&descriptor, SECURITY_DESCRIPTOR_REVISION) &&
            SetSecurityDescriptorDacl(&descriptor, TRUE, acl, FALSE) &&
            SetSecurityDescriptorControl(&descriptor, KEPT_FLAGS | SE_DACL_AUTO_INHERIT_REQ,
                                         flags) &&
            SetKernelObjectSecurity(descriptor_handle(fd), DACL_SECURITY_INFORMATION,
                                    &descriptor)) ||
           wide_fail() == 0;
}

static int open_for(int folder, const char *path, ACCESS_MASK rights)
{
    return file_open(
        folder, path,
        (struct file_request){.rights = rights, .disposition = FILE_OPEN, .opens_link = true});
}

/* A plan's paths have no link in them. If one leads elsewhere now, something has made a link. */
static int open_top(const char *path, ACCESS_MASK rights)
{
    AUTO_CLOSE int fd = open_for(AT_FDCWD, path, rights);
    char real[PATH_MAX];

    if (fd < 0 || !file_path(fd, real))
        return -1;
    errno = ELOOP;
    return path_compare(real, path) == 0 ? storage_take(&fd) : -1;
}

static bool is_folder(int fd)
{
    FILE_ATTRIBUTE_TAG_INFO kind;

    return GetFileInformationByHandleEx(descriptor_handle(fd), FileAttributeTagInfo, &kind,
                                        sizeof(kind)) &&
           (kind.FileAttributes & FILE_ATTRIBUTE_DIRECTORY) &&
           !file_is_link(kind.FileAttributes, kind.ReparseTag);
}

static void note_failure(struct walk *walk, const char *why)
{
    if (why == NULL && (errno == ENOENT || errno == ENOTDIR))
        return;
    walk->could_retry |= why == NULL && errno != EACCES && errno != EPERM && errno != ELOOP;
    if (walk->failures++ == 0)
        fault_format(&walk->failure, 0, "%s: %s", walk->path, why != NULL ? why : strerror(errno));
}

/* True if the file's list was changed. */
static bool edit(struct walk *walk, int fd, bool as_folder)
{
    if (!read_permissions(fd, &walk->old)) {
        note_failure(walk, NULL);
        return false;
    }

    const struct slice acl = walk->old.acl;
    const enum acl_result result =
        walk->revokes ? acl_unmark(acl, walk->sids, &walk->edited)
                      : acl_mark(acl, walk->sids, walk->mark, as_folder, &walk->edited);
    if (result == ACL_CHANGED && write_permissions(fd, walk->edited.at, walk->old.flags))
        return true;
    if (result == ACL_CHANGED)
        note_failure(walk, NULL);
    else if (result != ACL_UNCHANGED)
        note_failure(walk, result == ACL_FULL ? "its access control list is full"
                                              : "it has no access control list");
    return false;
}

/* The folder is edited first, so that whatever is made in it meanwhile inherits the new list. */
static void descend(struct walk *walk, int folder, size_t depth)
{
    const size_t length = strlen(walk->path);
    AUTO_CLOSE int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY);
    DIR *listing = fd >= 0 ? fdopendir(fd) : NULL;

    if (listing == NULL) {
        note_failure(walk, NULL);
        return;
    }
    (void)storage_take(&fd);
    for (const struct dirent *name; (name = readdir(listing)) != NULL; walk->path[length] = '\0') {
        if (strcmp(name->d_name, ".") == 0 || strcmp(name->d_name, "..") == 0)
            continue;
        if (depth == DEPTH_MAX || length + 1 + strlen(name->d_name) >= PATH_MAX) {
            note_failure(walk, "it is too deep");
            continue;
        }
        (void)snprintf(walk->path + length, PATH_MAX - length, "/%s", name->d_name);
        if (plan_at(walk->plan, walk->path) != NULL)
            continue;

        AUTO_CLOSE int child = open_for(folder, name->d_name, READ_CONTROL | WRITE_DAC);
        if (child < 0) {
            note_failure(walk, NULL);
            continue;
        }
        const bool holds_more = is_folder(child);
        (void)edit(walk, child, holds_more);
        if (holds_more)
            descend(walk, child, depth + 1);
    }
    (void)closedir(listing);
}

static bool keeps_lists(int fd)
{
    DWORD abilities;

    return GetVolumeInformationByHandleW(descriptor_handle(fd), NULL, 0, NULL, NULL, &abilities,
                                         NULL, 0) &&
           (abilities & FILE_PERSISTENT_ACLS);
}

/*
 * False if the step's own file failed; `failures` counts those beneath it too. A folder that has
 * its mark already stands for all that it holds.
 */
static bool take_step(struct walk *walk, const struct step *step)
{
    walk->mark = step->mark;
    walk->failures = 0;
    (void)slice_copy(slice_of(step->path), walk->path, sizeof(walk->path));
    if (step->mark == MARK_NONE)
        return true;

    AUTO_CLOSE int top = open_top(step->path, READ_CONTROL | WRITE_DAC);
    if (top < 0 || !keeps_lists(top)) {
        note_failure(walk, top < 0 ? NULL : "its drive keeps no access control lists; use NTFS");
        return walk->failures == 0;
    }

    const bool holds_more = is_folder(top);
    const bool is_changed = edit(walk, top, holds_more);
    const bool is_done = walk->failures == 0;
    if (holds_more && mark_descends(step->mark) && (is_changed || walk->revokes))
        descend(walk, top, 0);
    return is_done;
}

enum audience {
    AUDIENCE_UNKNOWN,
    AUDIENCE_FEW,
    AUDIENCE_EVERY_SANDBOX,
};

static enum audience audience_of(const char *path, const struct acl_sids *sids)
{
    struct permissions permissions = {0};
    AUTO_CLOSE int fd = open_top(path, READ_CONTROL);
    enum audience audience = fd < 0 && errno == EACCES ? AUDIENCE_FEW : AUDIENCE_UNKNOWN;

    if (fd >= 0 && keeps_lists(fd) && read_permissions(fd, &permissions) &&
        permissions.acl.length > 0)
        audience = acl_is_public(permissions.acl, sids, is_folder(fd)) ? AUDIENCE_EVERY_SANDBOX
                                                                       : AUDIENCE_FEW;
    buffer_free(&permissions.room);
    return audience;
}

void marks_prune(struct plan *plan, const struct acl_sids *sids)
{
    wchar_t wide[PATH_MAX];
    char windows[PATH_MAX];
    const UINT count = GetSystemWindowsDirectoryW(wide, PATH_MAX);
    const bool is_known = count > 0 && count < PATH_MAX && wide_to_path(wide, count, windows);

    for (struct step *step = plan->steps; step < plan->steps + plan->count; step++)
        if (step->mark == MARK_READ && ((is_known && path_within(step->path, windows)) ||
                                        audience_of(step->path, sids) == AUDIENCE_EVERY_SANDBOX))
            step->mark = MARK_NONE;
}

/* Whether a step has left something open that the view closes. */
static bool guard_has_failed(const struct walk *walk, const struct step *step, bool top_is_done)
{
    /* No grant goes where a guard is, so what few can read is hidden without an ACE. */
    return walk->failures > 0 && mark_is_guard(step->mark) &&
           (top_is_done || step->mark != MARK_HIDE ||
            audience_of(step->path, walk->sids) != AUDIENCE_FEW);
}

bool marks_apply(const struct plan *plan, const struct acl_sids *sids, struct list *notices,
                 struct fault *fault)
{
    __attribute__((cleanup(walk_free))) struct walk walk = {.plan = plan, .sids = sids};

    for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
        const bool top_is_done = take_step(&walk, step);

        if (guard_has_failed(&walk, step, top_is_done)) {
            if (step->required)
                return fault_set(fault, "cannot guard %s", walk.failure.text);
            list_printf(notices, "cannot guard %s", walk.failure.text);
        } else if (walk.failures > 0 && (step->mark == MARK_READ || step->mark == MARK_WRITE)) {
            if (step->required && !top_is_done)
                return fault_set(fault, "cannot give the sandbox %s", walk.failure.text);
            list_printf(notices, "cannot give the sandbox %s%s", walk.failure.text,
                        walk.failures > 1 ? ", and more in that folder" : "");
        }
    }
    return true;
}

bool marks_renew(const struct plan *plan, const struct acl_sids *sids, struct fault *fault)
{
    __attribute__((cleanup(walk_free))) struct walk walk = {.plan = plan, .sids = sids};
    bool holds = true;

    for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
        if (!mark_is_guard(step->mark))
            continue;
        const bool top_is_done = take_step(&walk, step);
        if (step->required && guard_has_failed(&walk, step, top_is_done))
            holds = fault_set(fault, "cannot guard %s", walk.failure.text);
    }
    return holds;
}

bool marks_revoke(const struct plan *plan, const struct acl_sids *sids, struct fault *fault)
{
    __attribute__((cleanup(walk_free))) struct walk walk = {
        .plan = plan, .sids = sids, .revokes = true};
    bool is_clean = true;

    for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
        walk.could_retry = false;
        (void)take_step(&walk, step);
        if (walk.could_retry)
            is_clean = fault_set(fault, "%s", walk.failure.text);
    }
    return is_clean;
}

bool marks_read(const char *path, struct buffer *out)
{
    struct permissions permissions = {0};
    AUTO_CLOSE int fd = open_for(AT_FDCWD, path, READ_CONTROL);
    const bool is_read = fd >= 0 && read_permissions(fd, &permissions);

    buffer_printf(out, "%x:", permissions.flags);
    buffer_add(out, permissions.acl);
    buffer_free(&permissions.room);
    return is_read && !out->failed;
}
