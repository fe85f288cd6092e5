#include "launcher/linux/files/mount.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "policy/base/storage.h"

/* glibc wraps these calls only from 2.36, and its <sys/mount.h> clashes with the kernel's. */
enum {
    DETACH = 2,
    RECURSIVE = 0x8000,
};

static unsigned attributes(unsigned flags)
{
    return MOUNT_ATTR_NOSUID | ((flags & MOUNT_READ_ONLY) != 0 ? MOUNT_ATTR_RDONLY : 0U) |
           ((flags & MOUNT_DEVICES) != 0 ? 0U : MOUNT_ATTR_NODEV);
}

static bool restrict_tree(int tree, unsigned set, unsigned depth)
{
    const struct mount_attr change = {.attr_set = set};

    return syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | depth, &change, sizeof(change)) ==
           0;
}

int mount_clone(int source, unsigned flags)
{
    AUTO_CLOSE int tree = (int)syscall(
        SYS_open_tree, source, "", AT_EMPTY_PATH | RECURSIVE | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    return tree >= 0 && restrict_tree(tree, attributes(flags), RECURSIVE) ? storage_take(&tree)
                                                                          : -1;
}

int mount_new(const char *type, const char *const *options, unsigned flags)
{
    AUTO_CLOSE int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);

    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "source", type, 0) != 0)
        return -1;
    for (; *options != NULL; options += 2) {
        if (syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, options[0], options[1], 0) != 0)
            return -1;
    }
    if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) != 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes(flags));
}

int mount_overlay(int lower, int upper, int work)
{
    const int folders[] = {lower, upper, work};
    char paths[COUNT_OF(folders)][sizeof("/proc/self/fd/2147483647")];
    const char *const options[] = {"lowerdir", paths[0], "upperdir", paths[1],
                                   "workdir",  paths[2], NULL};

    for (size_t i = 0; i < COUNT_OF(folders); i++)
        (void)snprintf(paths[i], sizeof(paths[i]), "/proc/self/fd/%d", folders[i]);
    return mount_new("overlay", options, MOUNT_WRITABLE);
}

bool mount_attach(int tree, int target)
{
    return tree >= 0 && target >= 0 &&
           syscall(SYS_move_mount, tree, "", target, "",
                   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

bool mount_bind(int source, int target, unsigned flags)
{
    AUTO_CLOSE int tree = source >= 0 && target >= 0 ? mount_clone(source, flags) : -1;

    return mount_attach(tree, target);
}

bool mount_seal(int tree)
{
    return restrict_tree(tree, MOUNT_ATTR_RDONLY, 0);
}

bool mount_isolate(void)
{
    return syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

/* With both arguments the same, the old root lands on top of the new one, and needs no folder. */
bool mount_pivot(int root)
{
    return fchdir(root) == 0 && syscall(SYS_pivot_root, ".", ".") == 0 &&
           syscall(SYS_umount2, ".", DETACH) == 0 && chdir("/") == 0;
}
