"""The system calls that Python does not wrap. Each acts on the calling thread."""
import ctypes
import os

NEWNS, NEWUTS, NEWIPC = 0x20000, 0x4000000, 0x8000000
NEWUSER, NEWPID, NEWNET = 0x10000000, 0x20000000, 0x40000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_KEEPCAPS, PR_CAP_AMBIENT = 1, 4, 8, 47
AMBIENT_RAISE = MNT_DETACH = 2
CAPABILITY_VERSION_3 = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name, *args):
    if getattr(_libc, name)(*args) != 0:
        error = ctypes.get_errno()
        raise OSError(error, f"{name}{args}: {os.strerror(error)}")


def unshare(flags):
    _call("unshare", flags)


def setns(descriptor):
    _call("setns", descriptor, 0)


def prctl(option, *args):
    _call("prctl", option, *(ctypes.c_ulong(each) for each in (*args, 0, 0, 0, 0)[:4]))


def mount(source, target, kind="", flags=0, options=""):
    _call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags),
          options.encode())


def unmount(target):
    _call("umount2", os.fsencode(target), MNT_DETACH)


def pivot_root(folder):
    """Makes a mount point the root, and lets go of the old one."""
    os.chdir(folder)
    _call("pivot_root", b".", b".")
    unmount(".")
    os.chdir("/")


def landlock_abi():
    """The version of Landlock that the kernel has, or 0."""
    create_ruleset, ask_version = 444, 1
    return max(_libc.syscall(create_ruleset, None, 0, ask_version), 0)


def use_capabilities(*, hand_down):
    """Makes every permitted capability effective; with hand_down, programs started get them too."""
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()
    _call("capget", header, sets)
    low, high = sets[1], sets[4]
    sets[:] = [low, low, low if hand_down else 0, high, high, high if hand_down else 0]
    _call("capset", header, sets)
    if hand_down:
        for capability in range(64):
            if (high << 32 | low) >> capability & 1:
                prctl(PR_CAP_AMBIENT, AMBIENT_RAISE, capability)


def _read_memory(pid, start, end):
    """As /proc/PID/mem, which only the real root may open if the process is not dumpable."""
    copy = ctypes.create_string_buffer(end - start)
    here, there = ((ctypes.c_size_t * 2)(at, len(copy)) for at in (ctypes.addressof(copy), start))
    one, none = ctypes.c_ulong(1), ctypes.c_ulong(0)
    assert _libc.process_vm_readv(pid, here, one, there, one, none) == len(copy)
    return copy.raw


def environment_of(pid):
    with open(f"/proc/{pid}/stat") as status:
        return _read_memory(pid, *map(int, status.read().rpartition(")")[2].split()[47:49]))


def writable_memory(pid):
    """Leaves out mappings of over 64 MiB, which are a sanitizer's."""
    with open(f"/proc/{pid}/maps") as maps:
        spans = [[int(number, 16) for number in line.split()[0].split("-")]
                 for line in maps if line.split()[1].startswith("rw")]
    return b"".join(_read_memory(pid, start, end) for start, end in spans
                    if end - start <= 64 << 20)
