"""Hosts that lack something, each made real by the words that are put before postern's."""
import pytest

from rig.machine import ABI_VARIABLE, LANDLOCK_ABI

PYTHON = "/usr/bin/python3"
# The first Landlock ABI that guards TCP (Linux 6.7), signals (6.12) and Unix sockets (7.1).
ABI_TCP, ABI_SIGNALS, ABI_UNIX = 4, 6, 9

# Each rule is CALL[,ARGUMENT&MASK=VALUE...]:RESULT, an errno or "success". With "notify", the
# filter has a listener, which stays open in this process. CALL is a name or a number.
FILTER = """
import ctypes, errno, os, re, subprocess, sys
library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(library.seccomp_init(0x7fff0000))
end = sys.argv.index("--")
for rule in sys.argv[1:end]:
    (call, *conditions), result = rule.split(":")[0].split(","), rule.split(":")[1]
    words = []
    for condition in conditions:
        argument, mask, value = (int(each, 0) for each in re.split("[&=]", condition))
        words += [7 << 32 | argument, mask, value]
    action = 0x7fc00000 if result == "notify" else 0x50000 | getattr(errno, result, 0)
    number = int(call) if call.isdigit() else library.seccomp_syscall_resolve_name(call.encode())
    assert library.seccomp_rule_add_array(
        context, action, number, len(conditions),
        (ctypes.c_uint64 * len(words))(*words)) == 0, rule
assert library.seccomp_load(context) == 0
if library.seccomp_notify_fd(context) >= 0:
    sys.exit(subprocess.call(sys.argv[end + 1:]))
os.execvp(sys.argv[end + 1], sys.argv[end + 1:])
"""


def denying(*rules):
    return [PYTHON, "-ISc", FILTER, *rules, "--"]


def nested(script, *namespaces):
    """Runs a script as root of a new user namespace, then goes on as the user in one below it."""
    return ["unshare", "--map-root-user", *namespaces, "sh", "-ec",
            f'{script}; exec unshare --map-user=47000 --map-group=47000 "$@"', "-"]


NO_USER_NAMESPACES = ["clone,0&0x10000000=0x10000000:EPERM", "unshare:EPERM", "clone3:ENOSYS"]
NO_LANDLOCK = ["landlock_create_ruleset:ENOSYS"]

DOCKER = denying(*NO_USER_NAMESPACES, "setns:EPERM", "mount:EPERM", "pidfd_getfd:EPERM",
                 "process_vm_readv:EPERM", "close_range:EPERM")
# AppArmor lets the namespace be made, and refuses what needs a capability in it.
UBUNTU = denying("mount:EACCES", "open_tree:EPERM", "fsopen:EPERM", "move_mount:EPERM")
WSL = denying("acct:notify")
NAMESPACES_USED_UP = nested("echo 1 > /proc/sys/user/max_user_namespaces")
MASKED_PROC = nested("mount --bind /dev/null /proc/uptime", "--mount")
WITHOUT_LANDLOCK = denying(*NO_LANDLOCK)
WITHOUT_NFTABLES = denying("socket,0&0xffffffff=16,2&0xffffffff=12:EPROTONOSUPPORT")
WITHOUT_IPV6 = denying("socket,0&0xffffffff=10:EAFNOSUPPORT")
WITHOUT_EITHER = denying(*NO_USER_NAMESPACES, *NO_LANDLOCK)


def cap_landlock(postern, abi):
    """Returns the ABI that postern will use, which is lower if the kernel's is."""
    postern.env[ABI_VARIABLE] = min(abi, LANDLOCK_ABI)
    return postern.env[ABI_VARIABLE]


def on_kernels(*abis):
    """Repeats a test that takes `abi` with Landlock as it is here, and as each older one."""
    abis = [LANDLOCK_ABI, *(abi for abi in abis if abi < LANDLOCK_ABI)]
    return pytest.mark.parametrize("abi", abis, ids=[f"abi{abi}" for abi in abis])
