"""The machine that postern runs on: private namespaces, a scratch /etc and an ordinary user.

The test process becomes that user but keeps its capabilities. So what a test writes belongs to the
user, and what it starts has no privilege, whether the suite was started by root or not.
"""
import contextlib
import os
import resource
import shutil
import signal
import socket
import stat
import sys
from pathlib import Path

from . import linux

USER, UID, GID = "tester", 47000, 47000
HOME = Path("/home", USER)
WORKSPACE = HOME / "project"
SCRATCH = Path("/srv/scratch")
STATE = Path("/srv/rig")
RUNTIME = Path(f"/run/user/{UID}")
POSTERN = Path("/usr/local/sbin/postern")
SYSTEM_CONFIG = Path("/etc/postern/postern.ini")
SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
CHECKOUT = Path(__file__).resolve().parents[3]
# Where tests see the checkout. They count on an empty /tmp.
SOURCE = Path("/srv/source") if CHECKOUT.is_relative_to("/tmp") else CHECKOUT
STARTED_BY_ROOT = os.geteuid() == 0
# Set for the suite, this variable makes every postern act as on a kernel with that Landlock ABI.
ABI_VARIABLE = "POSTERN_TEST_LANDLOCK_ABI"
ABI_CAP = {ABI_VARIABLE: os.environ[ABI_VARIABLE]} if ABI_VARIABLE in os.environ else {}
# This one says that postern was built with --enable-portable.
PORTABLE = {"POSTERN_PORTABLE": "1"} if "POSTERN_PORTABLE" in os.environ else {}
LANDLOCK_ABI = min([linux.landlock_abi(), *map(int, ABI_CAP.values())])

PRIVATE_FOLDERS = {"/home": 0o755, "/run": 0o755, "/srv": 0o755, str(POSTERN.parent): 0o755,
                   "/tmp": 0o1777, "/var/tmp": 0o1777, "/dev/shm": 0o1777}
# What reset() leaves alone.
KEPT = [SOURCE]


def enter_suite():
    """Moves the whole suite into a PID namespace, so that nothing it starts can outlive it.

    Must be called while the process has one thread. Returns in a grandchild.
    """
    # A background job starts with these ignored, and every program under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    if not STARTED_BY_ROOT:
        _enter_user_namespace()
    linux.unshare(linux.NEWPID | linux.NEWNS)
    linux.mount("none", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    _continue_in_child()
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
    linux.mount("proc", "/proc", "proc")
    _continue_in_child()


def _enter_user_namespace():
    uid, gid = os.geteuid(), os.getegid()
    try:
        linux.unshare(linux.NEWUSER)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{UID} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{GID} {gid} 1")
    except OSError as error:
        raise OSError(f"this host refuses user namespaces ({error}): run as root") from error
    linux.use_capabilities(hand_down=True)


def _continue_in_child():
    """The parent stays behind to reap, and exits as the child does."""
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        pid, status = os.wait()
        if pid == child:
            os._exit(os.waitstatus_to_exitcode(status) & 0xFF)


def enter_worker(binary, etc):
    """Gives this process its own network and files. `etc` maps paths in /etc to their text."""
    # Debian has no uv, the tests' rustls client: .ci/run fetches it into build/conda.
    uv = shutil.which("uv", path=f"{CHECKOUT}/build/conda/bin:{os.environ['PATH']}")
    programs = {name: Path(path).read_bytes()
                for name, path in {"postern": binary, "uv": uv}.items() if path}
    linux.unshare(linux.NEWNS | linux.NEWNET | linux.NEWIPC | linux.NEWUTS)
    socket.sethostname("workstation")
    os.umask(0o022)
    _cover_shared_folders()
    for name, content in programs.items():
        POSTERN.with_name(name).write_bytes(content)
        POSTERN.with_name(name).chmod(0o755)
    _overlay_etc({**_accounts(), **etc})
    RUNTIME.parent.mkdir()
    _become_user()
    os.environ.clear()
    os.environ.update(environment())
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _cover_shared_folders():
    source = os.open(CHECKOUT, os.O_PATH)
    for folder, mode in PRIVATE_FOLDERS.items():
        linux.mount("tmpfs", folder, "tmpfs", options=f"mode={mode:o}")
    if not SOURCE.exists():
        SOURCE.mkdir(parents=True)
        linux.mount(f"/proc/self/fd/{source}", SOURCE, flags=linux.MS_BIND | linux.MS_REC)
    os.close(source)


def _accounts():
    return {
        "passwd": "root:x:0:0:root:/root:/bin/bash\n"
                  "sshd:x:102:65534::/run/sshd:/usr/sbin/nologin\n"
                  f"{USER}:x:{UID}:{GID}::{HOME}:/bin/bash\n"
                  "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
        "group": f"root:x:0:\ntty:x:5:\n{USER}:x:{GID}:\nnogroup:x:65534:\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nservices: files\n",
    }


def _overlay_etc(files):
    upper, work = STATE / "etc", STATE / "etc-work"
    work.mkdir(parents=True)
    for name, text in files.items():
        (upper / name).parent.mkdir(parents=True, exist_ok=True)
        (upper / name).write_text(text)
    linux.mount("overlay", "/etc", "overlay",
                options=f"lowerdir=/etc,upperdir={upper},workdir={work}")
    SYSTEM_CONFIG.parent.mkdir(exist_ok=True)
    linux.mount("tmpfs", SYSTEM_CONFIG.parent, "tmpfs", options="mode=755")


def _become_user():
    if STARTED_BY_ROOT:
        linux.prctl(linux.PR_SET_KEEPCAPS, 1)
        os.setgroups([])
        os.setresgid(GID, GID, GID)
        os.setresuid(UID, UID, UID)
        linux.prctl(linux.PR_SET_DUMPABLE, 1)
    linux.use_capabilities(hand_down=False)


@contextlib.contextmanager
def privileges():
    """Programs started in this block may change the test machine: ip, nft, mount."""
    linux.use_capabilities(hand_down=True)
    try:
        yield
    finally:
        linux.use_capabilities(hand_down=False)


def environment():
    return {"PATH": f"{POSTERN.parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(HOME), "USER": USER, "LOGNAME": USER, "SHELL": "/bin/bash",
            "LANG": "C.UTF-8", "TERM": "xterm", "XDG_RUNTIME_DIR": str(RUNTIME), **ABI_CAP,
            **PORTABLE}


def _remove(path):
    if any(each.is_relative_to(path) for each in KEPT):
        return
    if stat.S_ISDIR(path.lstat().st_mode):
        # A process that was just killed may still add a file.
        for _ in range(10):
            shutil.rmtree(path, ignore_errors=True)
            if not path.exists():
                return
        raise OSError(f"an earlier test left something in {path} that cannot be removed")
    path.unlink()


def reset():
    """Empties every folder that a test may have written."""
    os.chdir("/")
    for folder in ("/home", "/tmp", "/var/tmp", "/dev/shm", SYSTEM_CONFIG.parent, RUNTIME.parent):
        for entry in Path(folder).iterdir():
            _remove(entry)
    if SCRATCH.exists():
        _remove(SCRATCH)
    WORKSPACE.mkdir(parents=True)
    SCRATCH.mkdir()
    RUNTIME.mkdir(mode=0o700, exist_ok=True)
    os.chdir(WORKSPACE)
