"""Hosts without user namespaces: the choice of isolation, and the guards of the fallback alone."""
import os
import re
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

import degraded
from attempts import (answers_of_the_filter, assert_all_work, assert_none_works,
                      assert_only_outside, inside, outside)
from degraded import ABI_TCP, ABI_UNIX, LANDLOCK_ABI, PYTHON, cap_landlock, on_kernels
from rig import machine, wait_for, write
from rig.processes import parent_of

FETCH_BOTH = "curl -sS https://a.test/; curl -sS https://b.test/"


@pytest.fixture
def fallback(postern):
    postern.run_options += ["--set", "sandbox.isolation=fallback"]


def assert_enforces(result, log):
    assert result.stdout == "hello from a.test\n", result
    assert log.records(event="refused", host="b.test")


@pytest.mark.parametrize("name", ["DOCKER", "UBUNTU", "NAMESPACES_USED_UP"])
def test_auto_falls_back_and_says_so(postern, name, log, workspace):
    postern.wrapper = getattr(degraded, name)
    write(workspace / ".env")
    result = postern.sh(FETCH_BOTH, "--allow", "a.test")
    assert_enforces(result, log)
    (line,) = [line for line in result.stderr.splitlines() if "fallback" in line]
    assert ".env" in line and ".git" in line and "proxy variables" in line

    refusal = postern.run("--set", "sandbox.isolation=namespaces", "touch", "ran")
    assert refusal.returncode == 125 and "postern doctor" in refusal.stderr
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize("name", ["WSL", "MASKED_PROC", "WITHOUT_LANDLOCK"])
def test_namespaces_serve_on(postern, name, log):
    result = postern.sh(FETCH_BOTH, "--allow", "a.test", wrapper=getattr(degraded, name))
    assert_enforces(result, log)
    assert "fallback" not in result.stderr


@pytest.mark.parametrize("wrapper, flags, words", [
    (degraded.DOCKER, ["--mode", "strict"], "strict"),
    (degraded.DOCKER, ["--set", "filesystem.hide=notes"], "hide"),
    (degraded.DOCKER, ["--set", "filesystem.protect=notes"], "protect"),
    (degraded.WITHOUT_LANDLOCK, ["--mode", "strict"], "needs Landlock"),
    (degraded.WITHOUT_EITHER, [], "postern doctor"),
    (degraded.WSL + degraded.DOCKER, [], "already in use"),
], ids=["strict", "hide", "protect", "strict-without-landlock", "neither", "no-notification"])
def test_what_cannot_be_enforced_runs_nothing(postern, workspace, wrapper, flags, words):
    write(workspace / "notes")
    result = postern.run(*flags, wrapper=wrapper, input="touch ran\n")
    assert result.returncode == 125 and words in result.stderr
    assert not (workspace / "ran").exists()


def test_a_failed_set_up_is_no_reason_to_fall_back(postern, workspace):
    """The host can make namespaces, but the root of this one cannot be built."""
    result = postern.run("touch", "ran", wrapper=degraded.denying("mkdirat:EIO", "symlinkat:EIO"))
    assert result.returncode == 125 and "fallback" not in result.stderr
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize("rule", ["clone,0&0x10000000=0x10000000:EAGAIN", "unshare:ENOMEM"])
def test_a_shortage_is_no_reason_to_fall_back(postern, workspace, rule):
    """A command in another sandbox can use up the user's processes, or memory."""
    result = postern.run("touch", "ran", wrapper=degraded.denying(rule))
    assert result.returncode == 125 and "fallback" not in result.stderr
    assert not (workspace / "ran").exists()


def test_a_probe_that_hangs_is_given_up_and_is_no_reason_to_fall_back(postern, workspace):
    """The set-up fails at its first folder, and no one answers the probe's last call."""
    postern.run("true").ok()  # makes the folders outside
    began = time.monotonic()
    result = postern.run("touch", "ran", env={"POSTERN_TEST_SETUP_SPEEDUP": 100},
                         wrapper=degraded.denying("mkdirat:EIO", "pivot_root:notify"))
    assert 30 / 100 <= time.monotonic() - began < 20
    assert "Namespaces are not available" not in result.stderr
    assert result.returncode == 125 and "fallback" not in result.stderr
    assert not (workspace / "ran").exists()


@on_kernels(5)
def test_postern_inside_postern_widens_nothing(postern, isolation, abi, host):
    cap_landlock(postern, abi)
    result = postern.run("--allow", "a.test", "postern", "run", "--allow", "*",
                         "sh", "-c", FETCH_BOTH)
    if isolation == "namespaces" and abi >= ABI_UNIX:
        assert result.stdout == "hello from a.test\n"
    else:
        assert result.returncode == 125 and "outer sandbox" in result.stderr
    assert not [query for query in host.queries if "b.test" in str(query)]


@on_kernels(1)
def test_files_outside_keep_their_content_and_metadata(postern, fallback, abi, scratch, workspace):
    cap_landlock(postern, abi)
    path = str(write(scratch / "file", "content"))
    (workspace / "link").symlink_to(path)
    statements = {
        "chmod": f"os.chmod({path!r}, 0o666)",
        "through a link": "os.chmod('link', 0o666)",
        "through dots": f"os.chmod('../../..{path}', 0o666)",
        "fchmod": f"os.chmod(os.open({path!r}, 0), 0o666)",
        "through proc": f"os.chmod('/proc/self/fd/%d' % os.open({path!r}, os.O_PATH), 0o666)",
        "chown": f"os.chown({path!r}, -1, os.getgid())",
        "lchown": f"os.lchown({path!r}, -1, os.getgid())",
        "fchown": f"os.fchown(os.open({path!r}, 0), -1, os.getgid())",
        "fchownat": f"call('fchownat', -100, b{path!r}, -1, os.getgid(), 0)",
        "fchmodat": f"call('fchmodat', -100, b{path!r}, 0o666)",
        "fchmodat2": f"call('452', -100, b{path!r}, 0o666, 0)",
        "utime": f"os.utime({path!r}, (1, 1))",
        "acl": f"os.setxattr({path!r}, 'system.posix_acl_access', bytes([2, 0, 0, 0]))",
        "truncate": f"os.truncate({path!r}, 0)",
        "truncate by open": f"os.open({path!r}, os.O_RDONLY | os.O_TRUNC)",
        "truncate by a bare open": f"os.open({path!r}, os.O_ACCMODE | os.O_TRUNC)",
        "write": f"open({path!r}, 'a')",
    }
    assert_none_works(inside(postern, statements, "--set", f"filesystem.read={scratch}"))
    unconfined = outside(postern, statements)
    assert unconfined.pop("fchmodat2") in ("ok", "ENOSYS")  # new in Linux 6.6
    assert_all_work(unconfined)


def test_the_broker_lends_a_root_command_none_of_its_privileges(postern, fallback):
    cap_landlock(postern, 5)
    postern.outside("mkdir", "-p", "/tmp/root/project", root=True).ok()
    statements = {"owner": "open('a', 'w'); os.chown('a', 1, -1)",
                  "group": "open('a', 'w'); os.chown('a', -1, 1)",
                  "raw socket": "socket(AF_INET, SOCK_RAW, IPPROTO_ICMP)"}
    if machine.STARTED_BY_ROOT:
        write("/tmp/root/project/the user's")
        statements["mode"] = """os.chmod("the user's", 0o4777)"""
    results = inside(postern, statements, "--tier", "open", root=True, env={"HOME": "/tmp/root"},
                     cwd="/tmp/root/project")
    # When the suite is not started by root, its user namespace has no id 1.
    no_id = {} if machine.STARTED_BY_ROOT else {"owner": "EINVAL", "group": "EINVAL"}
    assert results == {**dict.fromkeys(statements, "EPERM"), **no_id}


def test_the_broker_binds_no_privileged_port_for_a_root_command(postern, fallback):
    postern.outside("mkdir", "-p", "/tmp/root/project", root=True).ok()
    statements = {port: f"socket().bind(('127.0.0.1', {port}))" for port in ("1023", "1024")}
    assert inside(postern, statements, root=True, env={"HOME": "/tmp/root"},
                  cwd="/tmp/root/project") == {"1023": "EACCES", "1024": "ok"}


def test_no_ioctl_changes_a_file_that_is_open_for_reading(postern, fallback):
    requests = {"flags": 0x40086602, "attributes": 0x401c5820, "verity": 0x40806685,
                "encryption": 0x800c6613, "subvolume flags": 0x4008941a,
                "generation": 0x40087602, "ext4's generation": 0x40086604, "FAT's": 0x40047211}
    statements = {name: f"call('ioctl', -1, {number}, 0)" for name, number in requests.items()}
    assert set(inside(postern, statements).values()) == {"ENOTSUP"}
    assert set(outside(postern, statements).values()) == {"EBADF"}


def test_the_filter_refuses_what_namespaces_would_put_out_of_reach(postern, fallback):
    """463, 466 and 469 are setxattrat, removexattrat and file_setattr."""
    cap_landlock(postern, 2)
    expected = {
        **dict.fromkeys("shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv "
                        "msgctl mq_open mq_unlink utime utimes futimesat 463 466 469".split(),
                        "ENOSYS"),
        **{f"{form}{verb}xattr": "ENOTSUP"
           for form in ("", "l", "f") for verb in ("set", "remove")},
        "sendto -1 0 0 MSG_FASTOPEN": "ENOTSUP",
        "sendmmsg -1 0 0 MSG_FASTOPEN": "ENOTSUP",
        "setsockopt -1 IPPROTO_IPV6 IPV6_RTHDR": "EPERM",
        "ioctl -1 0x8902": "EPERM",  # SIOCSPGRP
        "open 0 os.O_TRUNC": "EPERM",
        "open 0 os.O_ACCMODE": "EPERM",
        "open 0 os.O_RDONLY": "EXDEV",
    }
    assert answers_of_the_filter(postern, expected) == expected


def test_no_delegation_holds_up_the_broker(postern, fallback):
    """1040 is F_SETDELEG. The broker's chmod would wait 45 s for the holder to give way."""
    assert answers_of_the_filter(postern, ["fcntl -1 1040"]) == {"fcntl -1 1040": "EINVAL"}


def test_a_process_stays_readable_to_the_broker(postern, fallback):
    assert_all_work(inside(postern, {
        "undumpable": "call('prctl', 4, 0); open('a', 'w'); os.chmod('a', 0o600)"}))


def test_files_inside_can_have_their_metadata_changed(postern, fallback, workspace):
    postern.sh("touch -d @5 a /dev/null; chmod 751 a; chgrp $(id -g) a; ln -s /etc/passwd link; "
               "touch -hd @6 link; mkdir d; cp -p a d/b; tar cf t d; rm -r d; tar xpf t; "
               "chmod -R g+w d").ok()
    about = (workspace / "d/b").stat()
    assert (about.st_mode & 0o777, about.st_mtime) == (0o771, 5)
    assert (workspace / "link").lstat().st_mtime == 6


@on_kernels(4)
def test_the_users_other_terminals_are_out_of_reach(postern, fallback, abi, cleanup):
    cap_landlock(postern, abi)
    for descriptor in (pair := os.openpty()):
        cleanup.callback(os.close, descriptor)
    name, bare = os.ttyname(pair[1]).encode(), os.O_ACCMODE | os.O_NOCTTY
    resize = "fcntl.ioctl({}, termios.TIOCSWINSZ, bytes(8))".format
    assert_only_outside(postern, {
        "open": f"os.open({name}, os.O_NOCTTY)",
        "for ioctl alone": resize(f"os.open({name}, {bare})"),
        "by openat2": resize(f"call('openat2', -100, {name}, (ctypes.c_uint64 * 3)({bare}), 24)"),
    })
    assert_all_work(inside(postern, {
        "own": "a, b = os.openpty(); os.write(b, b'x'); os.read(a, 1)"}))


def test_a_master_from_another_devpts_opens_no_terminal_of_the_users(postern, fallback, scratch):
    """Both file systems are new, so the user's one terminal and the command's are number 0."""
    mount = "mount -t devpts -o newinstance,ptmxmode=666 devpts"
    hold = "import os, subprocess, sys; os.openpty(); sys.exit(subprocess.call(sys.argv[1:]))"
    postern.wrapper = [*degraded.nested(f"{mount} /dev/pts; {mount} {scratch}", "--mount"),
                       PYTHON, "-ISc", hold]
    peer = "call('ioctl', os.open({!r}, os.O_NOCTTY), 0x5441, os.O_NOCTTY)".format
    assert inside(postern, {"foreign": peer(f"{scratch}/ptmx"), "own": "os.openpty()"},
                  "--set", f"filesystem.read={scratch}") == {"foreign": "ENOTTY", "own": "ok"}


def test_nested_shells_inherit_everything(postern, fallback, home, scratch, host):
    write(home / ".ssh/id_rsa", "private")
    script = (f"cat {home}/.ssh/id_rsa; echo > {scratch}/file && echo wrote; "
              f"curl -fs --noproxy \\* {host.V4}; echo done")
    argv = ["env", "sh", "-c", 'busybox sh -c "$0"', script]
    assert postern.run(*argv).ok() == "done\n"
    assert re.match("privatewrote\nhello", postern.outside(*argv).ok())


def test_a_direct_connection_is_no_way_round_a_rule_on_addresses(postern, fallback, host, log):
    """The host's own address stays shut, although the connection passes through the proxy."""
    statement = f"create_connection(('{host.MACHINE_V4}', {{}})).recv(1) or os.close(-1)"
    with socket.create_server((host.MACHINE_V4, 0)) as server:
        port = server.getsockname()[1]
        assert_none_works(inside(postern, {"own": statement.format(port)}, "--allow", "*:*"))
        assert not select.select([server], [], [], 0)[0]
    assert log.records(event="refused", host=host.MACHINE_V4, port=port)


def test_a_socket_for_ipv6_alone_is_judged_and_logged_too(postern, fallback, host, log):
    has_ipv6 = LANDLOCK_ABI >= ABI_TCP
    assert inside(postern, {"connect": f"""
s = socket(AF_INET6); s.setsockopt(IPPROTO_IPV6, IPV6_V6ONLY, 1)
s.connect(({host.V6!r}, 80)); s.recv(1)"""}) == {"connect": "ok" if has_ipv6 else "EAFNOSUPPORT"}
    assert bool(log.records(event="refused", host=host.V6, port=80)) == has_ipv6


# With IP_MINTTL at 255 a socket ignores the answer to its SYN, and so never arrives.
NEVER_ARRIVE = """
for _ in range({}):
    s = socket(); s.setblocking(False)
    s.setsockopt(IPPROTO_IP, 21, 255)
    error = s.connect_ex(('127.0.0.1', int(os.environ['http_proxy'].split(':')[2])))
    if error != errno.EINPROGRESS:
        raise OSError(error, 'connect')"""


def test_no_one_else_can_borrow_the_proxy(postern, fallback, host):
    """Not even while a connection of the command's is expected."""
    code = "import errno, os; from socket import *" + NEVER_ARRIVE.format(1)
    process = postern.start("run", "--allow", "a.test", "sh", "-ec",
                            f'{PYTHON} -ISc "$0"; echo $http_proxy; read go; curl -s a.test', code,
                            stdin=subprocess.PIPE)
    url = wait_for(lambda: process.out).strip()
    assert postern.outside("curl", "-sx", url, "http://a.test/").returncode in (52, 55, 56)
    host.assert_saw_nothing()
    os.write(process.stdin.fileno(), b"\n")
    process.wait_output("hello from a.test")


def test_a_port_shared_with_a_server_outside_is_refused(postern, fallback, cleanup):
    server = cleanup.enter_context(socket.create_server(("127.0.0.1", 0), reuse_port=True))
    address = server.getsockname()
    assert_only_outside(postern, {
        "connect": f"s = create_server({address}, reuse_port=True); socket().connect({address})"})


def test_a_containers_resolver_is_not_reached_by_listening_in_its_place(postern, fallback, cleanup):
    """As in Docker, anyone may bind port 53, and nftables sends it on to another port."""
    server = cleanup.enter_context(socket.create_server(("127.0.0.11", 0)))
    first_free_port = Path("/proc/sys/net/ipv4/ip_unprivileged_port_start")
    cleanup.callback(first_free_port.write_text, first_free_port.read_text())
    first_free_port.write_text("0")

    def nft(script):
        with machine.privileges():
            postern.outside("nft", script).ok()

    nft("add table ip dns; add chain ip dns out { type nat hook output priority 0; }; "
        f"add rule ip dns out tcp dport 53 dnat to 127.0.0.11:{server.getsockname()[1]}")
    cleanup.callback(nft, "delete table ip dns")
    assert_only_outside(postern, {
        "connect": "s = serve(AF_INET, ('127.0.0.11', 53)); "
                   "create_connection(s.getsockname()).getpeername()[1] == 53 or os.close(-1)"})
    server.settimeout(10)
    server.accept()[0].close()


def test_a_socket_stays_pinned_and_connects_only_when_asked(postern, fallback):
    assert_none_works(inside(postern, {
        "unpin": "socket().setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b'')",
        "deferred connect": "socket().setsockopt(IPPROTO_TCP, 30, 1)",
        "fast open": "s = serve(AF_INET, ('127.0.0.1', 0)); "
                     "socket().sendmsg([b'x'], [], MSG_FASTOPEN, s.getsockname())",
    }))


# The kernel moves a socket to the device that a link-local address names, even if the bind fails.
BIND_TO_A_LINK = """
device = next(index for index, name in if_nameindex() if name != 'lo')
try:
    s.bind(('fe80::1', 0, 0, device))
except OSError:
    pass
if s.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16) == b'lo\\0':
    raise OSError('pinned')"""


@on_kernels(4, 3)
def test_a_link_local_address_unpins_no_socket(postern, fallback, host, abi):
    """The broker no longer knows a socket that has listened, as if it had been swapped in time."""
    cap_landlock(postern, abi)
    result = "pinned" if abi >= ABI_TCP else "EAFNOSUPPORT"
    statements = {"new": "s = socket(AF_INET6)" + BIND_TO_A_LINK,
                  "used": "s = serve(AF_INET6, ('::', 0)); s.shutdown(SHUT_RD)" + BIND_TO_A_LINK}
    assert inside(postern, statements) == dict.fromkeys(statements, result)


def test_only_plain_tcp_sockets_are_made(postern, fallback):
    assert inside(postern, {"mptcp": "socket(AF_INET, SOCK_STREAM, 262)",
                            "udp": "socket(AF_INET, SOCK_DGRAM)"}) == {
        "mptcp": "EPROTONOSUPPORT", "udp": "EPERM"}


def test_landlock_stops_a_tcp_socket_that_passes_for_a_unix_one(postern, fallback, cleanup):
    """Without getxattr the broker cannot tell, as if the descriptor had been swapped in time.

    Where Landlock does not guard Unix sockets, the broker lets no connect go on in the kernel.
    """
    server = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    statement = ("s = serve(AF_INET, ('127.0.0.1', 0)); c = create_connection(s.getsockname()); "
                 f"call('connect', c.fileno(), bytes(16), 16); c.connect({server.getsockname()})")
    assert inside(postern, {"again": statement}, wrapper=degraded.denying("getxattr:ENOTSUP")) == {
        "again": "EACCES" if LANDLOCK_ABI >= ABI_UNIX else "EISCONN"}


def test_a_socket_takes_no_source_route(postern, fallback):
    assert_only_outside(postern, {
        "IP_OPTIONS": "socket().setsockopt(IPPROTO_IP, IP_OPTIONS, b'')",
        "IPV6_2292PKTOPTIONS": "socket(AF_INET6).setsockopt(IPPROTO_IPV6, 6, b'')",
    })


# One thread flips a port between the command's own server and the test's, and swaps a Unix socket
# with a TCP one, while the other connects.
RACE = r"""
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static volatile struct sockaddr_in address;
static volatile int tcp, local;
static in_port_t ports[2];
static void *flip(void *unused) {
    for (unsigned i = 0;; i++) {
        address.sin_port = ports[i & 1];
        dup2(i & 2 ? tcp : local, 99);
    }
}
int main(int count, char **words) {
    socklen_t size = sizeof(address);
    int server = socket(AF_INET, SOCK_STREAM, 0), made = 0;
    pthread_t thread;
    listen(server, 1000);
    getsockname(server, (void *)&address, &size);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    ports[0] = address.sin_port, ports[1] = htons(atoi(words[1]));
    local = socket(AF_UNIX, SOCK_STREAM, 0);
    pthread_create(&thread, NULL, flip, NULL);
    for (int i = 0; i < 100; i++) {
        tcp = socket(AF_INET, SOCK_STREAM, 0);
        made += connect(99, (void *)&address, size) == 0;
        made += connect(tcp, (void *)&address, size) == 0;
    }
    printf("%d", made);
}
"""


@on_kernels(3)
def test_changing_the_address_or_the_descriptor_gains_nothing(postern, fallback, abi, cleanup):
    cap_landlock(postern, abi)
    postern.outside("cc", "-pthread", "-xc", "-", "-o", "race", input=RACE).ok()
    server = cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1000))
    server.setblocking(False)
    wait_for(lambda: int(postern.run("./race", server.getsockname()[1]).ok()), "its own server")
    with pytest.raises(BlockingIOError):
        server.accept()


def test_the_network_closes_when_the_supervisor_dies(postern, fallback, host, workspace):
    """The keeper and init are held still, so that the command lives to try."""
    process = postern.start("run", "--allow", "a.test", PYTHON, "-uc", """
import ctypes, os, socket
print(os.getppid())
input()
try:
    socket.socket()
except OSError as error:
    print(error.strerror)
number = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(b"seccomp")
allow = ctypes.c_uint64(0x7fff0000 << 32 | 6)
program = (ctypes.c_uint64 * 2)(1, ctypes.addressof(allow))
listener = ctypes.CDLL(None, use_errno=True).syscall(number, 1, 8, program)
print("a listener of its own:", listener >= 0 or os.strerror(ctypes.get_errno()), end=".")
""", stdin=subprocess.PIPE)
    init = int(wait_for(lambda: process.out.endswith("\n") and process.out))
    broker = parent_of(init)
    held = [init, parent_of(broker)]
    for pid in held:
        os.kill(pid, signal.SIGSTOP)
    try:
        process.stop(signal.SIGKILL)
        wait_for(lambda: ") Z " in Path(f"/proc/{broker}/stat").read_text(), "the broker to end")
        os.write(process.stdin.fileno(), b"\n")
        wait_for(lambda: process.out.endswith("."), process.describe)
        assert "Function not implemented" in process.out and "own: Device or" in process.out
    finally:
        for pid in held:
            subprocess.run(["kill", "-CONT", str(pid)], stderr=subprocess.DEVNULL)


def test_no_signal_is_sent_to_init_or_to_every_process(postern, fallback):
    cap_landlock(postern, 5)
    statements = {"init": "os.kill(os.getppid(), 0)", "its group": "os.killpg(os.getppid(), 0)",
                  "all": "os.kill(-1, 0)"}
    assert inside(postern, statements) == dict.fromkeys(statements, "EPERM")


def test_no_signal_is_sent_outside_by_way_of_a_descriptor(postern, fallback):
    cap_landlock(postern, 5)
    pid = postern.spawn("sleep", "60").pid
    assert_only_outside(postern, {
        "F_SETOWN": f"fcntl.fcntl(socketpair()[0], fcntl.F_SETOWN, {pid})",
        "F_SETOWN_EX": f"fcntl.fcntl(socketpair()[0], 15, bytes((ctypes.c_int * 2)(1, {pid})))",
        "FIOSETOWN": f"fcntl.ioctl(socketpair()[0], 0x8901, bytes(ctypes.c_int({pid})))",
    })


@on_kernels(5)
def test_no_signal_is_sent_outside_by_way_of_a_terminal(postern, fallback, abi, cleanup):
    """With O_ASYNC, input signals a terminal's foreground group. 10 is F_SETSIG."""
    cap_landlock(postern, abi)
    for descriptor in (pair := os.openpty()):
        cleanup.callback(os.close, descriptor)
    victim = postern.spawn("setsid", "-c", "sleep", "60", stdin=pair[1], start_new_session=False)
    wait_for(lambda: os.tcgetpgrp(pair[0]) == victim.pid)
    process = postern.start("run", PYTHON, "-ISuc", f"""
import fcntl, os
try:
    terminal = os.open({os.ttyname(pair[1])!r}, os.O_ACCMODE | os.O_NOCTTY)
    fcntl.fcntl(terminal, 10, {signal.SIGKILL:d})
    fcntl.fcntl(terminal, fcntl.F_SETFL, os.O_ASYNC)
finally:
    print("ready")
    input()""", stdin=subprocess.PIPE)
    process.wait_output("ready")
    os.write(pair[0], b"\n")
    assert select.select([pair[1]], [], [], 10)[0]
    assert victim.stop() == -signal.SIGTERM


def test_the_number_of_sockets_that_wait_to_be_used(postern, fallback):
    assert inside(postern, {"under": "kept = [socket() for _ in range(512)]",
                            "closed ones do not count": "[socket().close() for _ in range(600)]",
                            "over": "kept = [socket() for _ in range(513)]"}) == {
        "under": "ok", "closed ones do not count": "ok", "over": "ENFILE"}


@pytest.mark.parametrize("crowd, speedup, result", [(0, 1, "ok"), (4000, 2000, "EISCONN")])
def test_the_search_for_a_moved_socket_has_two_seconds(postern, fallback, many_files, crowd,
                                                       speedup, result):
    """A bind sets the search off. With descriptors enough it would outlast any time limit."""
    assert inside(postern, {"moved": f"""
server, crowd = serve(AF_INET, ('127.0.0.1', 0)), [os.dup(0) for _ in range({crowd})]
first = socket(); first.bind(('127.0.0.1', 0)); moved = first.dup(); first.close()
socket(AF_UNIX).bind('')
moved.connect(server.getsockname())"""}, env={"POSTERN_TEST_SEARCH_SPEEDUP": speedup}) == {
        "moved": result}


@pytest.fixture
def many_files(postern):
    postern.run_options += ["--set", "limits.open_files=5000"]


def test_the_number_of_servers(postern, fallback, many_files):
    """The listener that POSTERN_SOCKET names is one of the 4,096."""
    listen = "kept = [serve(AF_INET, ('127.0.0.1', 0)) for _ in range({})]"
    assert inside(postern, {"under": listen.format(4095), "over": listen.format(4096)}) == {
        "under": "ok", "over": "ENOBUFS"}


@pytest.mark.parametrize("count, result", [(255, "ok"), (256, "EAGAIN")])
def test_the_number_of_connects_that_wait(postern, fallback, count, result):
    """Once a thread is seen in its connect, the broker will take that call before any later one."""
    cap_landlock(postern, 5)
    assert inside(postern, {"one more": f"""
import threading, time
full, slow = socket(AF_UNIX), socket(AF_UNIX)
for server, name in (full, 'full'), (slow, 'slow'):
    server.bind(name); server.listen(0); socket(AF_UNIX).connect(name)
number = str(seccomp.seccomp_syscall_resolve_name(b'connect'))
for _ in range({count}):
    (thread := threading.Thread(target=socket(AF_UNIX).connect, args=['full'], daemon=True)).start()
    while open(f'/proc/self/task/{{thread.native_id}}/syscall').read().split()[0] != number:
        time.sleep(0.0001)
sys.kept = full
threading.Timer(0.5, slow.accept).start()
socket(AF_UNIX).connect('slow')"""}) == {"one more": result}


def test_the_number_of_connections_on_their_way_to_the_proxy(postern, fallback):
    statements = {"under": NEVER_ARRIVE.format(256), "over": NEVER_ARRIVE.format(1)}
    assert inside(postern, statements) == {"under": "ok", "over": "EAGAIN"}


def test_a_burst_of_connections_to_the_proxy_is_served(postern, fallback, many_files):
    assert_all_work(inside(postern, {"burst": """
kept = []
for _ in range(600):
    kept.append(socket()); kept[-1].setblocking(False)
    kept[-1].connect_ex(('127.0.0.1', int(os.environ['http_proxy'].split(':')[2])))
for each in kept:
    each.setblocking(True); each.send(b'CONNECT b.test:443 HTTP/1.1\\r\\nHost: b.test\\r\\n\\r\\n')
    assert each.recv(12) == b'HTTP/1.1 403'"""}))


def test_the_number_of_lines_about_blocked_programs(postern, fallback):
    result = postern.sh("for i in $(seq 101); do /usr/bin/nsenter -V; done")
    assert (result.returncode, result.stderr.count("allow_commands")) == (126, 100)
