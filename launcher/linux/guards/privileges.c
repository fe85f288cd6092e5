#include "launcher/linux/guards/privileges.h"

#include <errno.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * These two steps need CAP_SETPCAP. A process without it is as safe: under no_new_privs an exec
 * never adds to the permitted set.
 */
static bool bar_regaining(void)
{
    const unsigned long bits = SECBIT_NOROOT | SECBIT_NOROOT_LOCKED | SECBIT_NO_SETUID_FIXUP |
                               SECBIT_NO_SETUID_FIXUP_LOCKED | SECBIT_KEEP_CAPS_LOCKED |
                               SECBIT_NO_CAP_AMBIENT_RAISE | SECBIT_NO_CAP_AMBIENT_RAISE_LOCKED;
    unsigned long capability = 0;

    if (prctl(PR_SET_SECUREBITS, bits) < 0 && errno != EPERM)
        return false;
    while (prctl(PR_CAPBSET_DROP, capability) == 0)
        capability++;
    return errno == EINVAL || errno == EPERM;
}

bool privileges_seal(struct fault *fault)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || !bar_regaining())
        return fault_errno(fault, "cannot bar new privileges");
    return true;
}

bool privileges_drop(uint32_t kept, struct fault *fault)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{kept, kept, 0}};

    /* The ambient set goes with the inheritable one. */
    return syscall(SYS_capset, &header, sets) == 0 || fault_errno(fault, "cannot drop privileges");
}

bool privileges_has(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    return syscall(SYS_capget, &header, sets) == 0 && (sets[0].permitted >> capability & 1);
}
