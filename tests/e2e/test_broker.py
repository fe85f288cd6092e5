"""The broker: a confined process of its own, which most kernels need."""
import errno
import os
import re
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import degraded
from attempts import assert_all_work, inside
from degraded import PYTHON, cap_landlock
from rig import linux, wait_for, write
from rig.linux import writable_memory

CAP_NET_ADMIN, CAP_SYS_PTRACE = 12, 19
# For each line of input: connects to its own servers, then through the proxy.
CLIENT = """
import os, socket, urllib.request
print("ready")
while input():
    for family, address in (socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, "own"):
        server = socket.create_server(address, family=family)
        socket.socket(family).connect(server.getsockname())
    os.unlink("own")
    print("reached its own servers")
    print(urllib.request.urlopen("http://a.test/").read())
"""


@pytest.fixture(autouse=True)
def on_linux_6_18(postern):
    cap_landlock(postern, 7)


def start_client(postern, **options):
    return postern.start("run", "--allow", "a.test", PYTHON, "-ISuc", CLIENT, bufsize=0,
                         stdin=subprocess.PIPE, **options).wait_output("ready")


def broker_of(process):
    """It has answered a call, so it is confined by now."""
    process.stdin.write(b"go\n")
    pids = process.wait_output("hello from a.test").children()
    for pid in pids:
        if Path(f"/proc/{pid}/comm").read_text() == "postern-broker\n":
            return pid
        pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    raise AssertionError("there is no broker")


def test_only_the_proxys_traffic_waits_for_a_stopped_supervisor(postern, isolation, host):
    process = start_client(postern)
    broker_of(process)
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    process.stdin.write(b"again\n")
    wait_for(lambda: process.out.count("reached its own servers") == 2, process.describe)
    process.send_signal(signal.SIGCONT)
    wait_for(lambda: process.out.count("hello from a.test") == 2, process.describe)


def test_it_holds_none_of_the_callers_environment(postern, isolation, host):
    process = start_client(postern, env={"CLOUD_KEY": "unrelated-key-5261"})
    memory = writable_memory(broker_of(process))
    assert b"unrelated-key-5261" in writable_memory(process.pid)
    assert b"postern-broker" in memory
    assert b"unrelated-key-5261" not in memory and b"PATH=/" not in memory


@pytest.mark.parametrize("root", [False, True], ids=["user", "root"])
def test_it_has_a_filter_and_no_privilege_on_the_host(postern, isolation, host, root):
    options = {}
    if root:
        options = {"root": True, "env": {"HOME": "/tmp/root"}, "cwd": "/tmp/root/project"}
        postern.outside("mkdir", "-p", "/tmp/root/project", root=True).ok()
    broker = broker_of(start_client(postern, **options))
    status = dict(re.findall(r"(\w+):\t(.*)", Path(f"/proc/{broker}/status").read_text()))
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    if isolation == "fallback":
        assert int(status["CapPrm"], 16) == 0
        return
    assert int(status["CapPrm"], 16) == 1 << CAP_NET_ADMIN | 1 << CAP_SYS_PTRACE
    assert Path(f"/proc/{broker}/uid_map").read_text().split()[2:] == ["1"]
    mounts = [line.split() for line in Path(f"/proc/{broker}/mounts").read_text().splitlines()]
    assert {each[1].split("/")[1] for each in mounts} == {"", "proc"}
    assert {each[3].split(",")[0] for each in mounts} == {"ro"}


def test_in_the_fallback_the_brokers_landlock_rules_enclose_the_commands(postern):
    """The kernel allows 16 layers, so those that can still be added tell how many there are."""
    assert inside(postern, {"layers": """
ruleset = call('444', bytes(ctypes.c_uint64(1 << 6)), 8, 0)
for layers in range(16, 0, -1):
    if libc.syscall(446, ruleset, 0) < 0:
        raise OSError(layers)"""}, "--set", "sandbox.isolation=fallback") == {"layers": "2"}


def test_the_run_ends_if_it_is_killed(postern, isolation, host):
    process = start_client(postern)
    os.kill(broker_of(process), signal.SIGKILL)
    assert process.wait(30) == 125 and "broker process was killed" in process.err


def test_the_run_ends_if_it_cannot_confine_itself(postern):
    result = postern.python("import socket; socket.create_server(('', 0)); print('served')",
                            wrapper=degraded.denying("chroot:EPERM"))
    assert (result.returncode, result.stdout) == (125, "")
    assert "the broker cannot confine itself" in result.stderr


FULL_SERVER = """
import struct, threading
server = socket({0}); server.bind({1!r}); server.listen(0)
first, second = socket({0}), socket({0})
first.connect(server.getsockname())
"""


@pytest.mark.parametrize("family, address, timed_out", [
    ("AF_UNIX", "", "EAGAIN"), ("AF_INET", ("127.0.0.1", 0), "EINPROGRESS")], ids=["unix", "tcp"])
def test_a_blocking_connect_waits_for_room(postern, isolation, family, address, timed_out):
    full = FULL_SERVER.format(family, address)
    assert inside(postern, {
        "waits": full + "threading.Timer(0.1, server.accept).start()\n"
                        "second.connect(server.getsockname())\n"
                        "assert os.get_blocking(second.fileno())",
        "gives up": full + "second.setsockopt(1, SO_SNDTIMEO, struct.pack('ll', 0, 50000))\n"
                           "second.connect(server.getsockname())",
    }) == {"waits": "ok", "gives up": timed_out}


@pytest.fixture
def overlay(workspace, scratch, mount_tmpfs, cleanup):
    """A folder where stat gives another device than the file system's own, as on btrfs."""
    lower, upper = (mount_tmpfs(scratch / name, "size=1m") for name in ("lower", "upper"))
    for folder in upper / "files", upper / "work", workspace / "overlay":
        folder.mkdir()
    linux.mount("overlay", workspace / "overlay", "overlay",
                options=f"lowerdir={lower},upperdir={upper}/files,workdir={upper}/work,xino=off")
    cleanup.callback(linux.unmount, workspace / "overlay")
    assert write(workspace / "overlay/file").stat().st_dev != (workspace / "overlay").stat().st_dev
    return workspace / "overlay"


@pytest.mark.parametrize("tier", ["proxy-only", "open"])
def test_a_socket_works_where_stat_gives_another_device(postern, isolation, overlay, tier):
    assert_all_work(inside(postern, {
        "stream": "talk(serve(AF_UNIX, 'overlay/stream'))",
        "packets": "talk(serve(AF_UNIX, 'overlay/packets', SOCK_SEQPACKET))"}, "--tier", tier))


SWAP = """
import os, socket
os.chdir("own")
server = socket.socket(socket.AF_UNIX)
server.bind("a/socket")
os.rename("a", "gone")
os.symlink("../other/b", "a")
server.listen()
print("swapped", flush=True)
input()
print(socket.socket(socket.AF_UNIX).connect_ex("a/socket"))
"""


@pytest.mark.parametrize("listens_first", [True, False], ids=["listening", "bound"])
def test_an_outside_socket_with_the_same_inode_number_is_not_taken_for_own(
        postern, workspace, mount_tmpfs, cleanup, listens_first):
    """Each tmpfs numbers its files from 1, as each subvolume of btrfs does from 256."""
    cap_landlock(postern, 7)
    own, other = (mount_tmpfs(workspace / name, "size=1m") for name in ("own", "other"))
    (own / "a").mkdir()
    (other / "b").mkdir()
    outside = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    outside.bind(str(other / "b/socket"))
    if listens_first:
        outside.listen()
    process = postern.start("run", "--set", "sandbox.isolation=fallback", PYTHON, "-ISc",
                            SWAP, stdin=subprocess.PIPE).wait_output("swapped")
    assert (own / "gone/socket").stat().st_ino == (other / "b/socket").stat().st_ino
    outside.listen()
    process.stdin.write(b"\n")
    process.stdin.close()
    assert process.wait(30) == 0 and process.out.split() == ["swapped", str(errno.ECONNREFUSED)]
    assert select.select([outside], [], [], 0)[0] == []


def with_yama(scope):
    """A host whose setting reads so. The kernel itself is not changed."""
    return degraded.nested("mount -t tmpfs tmpfs /proc/sys/kernel; mkdir /proc/sys/kernel/yama; "
                           f"echo {scope} > /proc/sys/kernel/yama/ptrace_scope", "--mount")


@pytest.mark.parametrize("scope", [1, 2, 3])
def test_a_yama_that_bars_the_broker_is_named(postern, isolation, scope):
    postern.wrapper = with_yama(scope)
    is_barred = scope > {"fallback": 1, "namespaces": 2}[isolation]
    result = postern.run("true")
    assert (f"kernel.yama.ptrace_scope is {scope}" in result.stderr) == is_barred
    assert result.returncode == (125 if is_barred and isolation == "fallback" else 0)
    assert ("ptrace_scope is" in postern("doctor", *postern.run_options).stdout) == is_barred
