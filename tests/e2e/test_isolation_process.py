"""The confined process: its status, privileges, system calls, tools and end."""
import contextlib
import ctypes
import os
import re
import platform
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from attempts import (answers_of_the_filter, assert_all_work, assert_none_works,
                      assert_only_outside, inside, outside)
from degraded import ABI_SIGNALS, LANDLOCK_ABI, PYTHON, cap_landlock, denying, on_kernels
from rig import running, wait_for, write
from rig.processes import parent_of


@pytest.mark.parametrize("argv, status, words", [
    (["sh", "-c", "exit 7"], 7, ""),
    (["sh", "-c", "kill -TERM $$"], 143, ""),
    (["no-such-program"], 127, "no-such-program: command not found"),
    (["./absent"], 127, "./absent"),
    (["./plain"], 126, "Permission denied"),
    (["sudo", "true"], 126, "allow_commands"),
])
def test_exit_status(postern, isolation, workspace, argv, status, words):
    write(workspace / "plain")
    result = postern.run("--", *argv)
    assert (result.returncode, result.stdout) == (status, "") and words in result.stderr


def test_a_blocked_program_is_blocked_at_any_depth(postern, isolation):
    for script in "nsenter -V", "env busybox sh -c 'sh -c \"/usr/bin/nsenter -V\"'":
        assert "util-linux" in postern.outside("sh", "-c", script).ok()
        result = postern.sh(script)
        assert result.returncode == 126 and "allow_commands" in result.stderr
        assert "util-linux" in postern.sh(script, "--set", "sandbox.allow_commands=nsenter").ok()
    assert postern.sh("id", "--set", "sandbox.deny_commands=id").returncode == 126


@pytest.mark.parametrize("root", [False, True], ids=["user", "root"])
def test_no_privilege_is_left(postern, isolation, root, workspace):
    options = {}
    if root:
        options = {"root": True, "env": {"HOME": "/tmp/root"}, "cwd": "/tmp/root/project"}
        postern.outside("mkdir", "-p", "/tmp/root/project", root=True).ok()
    text = postern.run("cat", "/proc/self/status", **options).ok()
    status = dict(line.replace("\t", "").split(":", 1) for line in text.splitlines())
    assert {int(status[name], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapAmb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    if root:
        assert int(status["CapBnd"], 16) == 0
        assert_all_work(inside(postern, {"securebits": "assert call('prctl', 27) == 0xef"},
                               **options))
        # Opened and closed again: nothing is written.
        assert_none_works(inside(postern, {
            "sysctl": "open('/proc/sys/kernel/hostname', 'r+')",
            "chroot": "os.chroot('/')"}, **options))


def test_a_caller_that_ignores_children_still_gets_the_status(postern, isolation):
    assert postern.sh("exit 7", wrapper=["env", "--ignore-signal=CHLD"]).returncode == 7


def test_signals_start_at_their_defaults(postern, isolation):
    text = postern.run("grep", "^Sig[BI]", "/proc/self/status",
                       wrapper=["env", "--ignore-signal=PIPE,USR1", "--block-signal=USR2"]).ok()
    assert [int(line.split()[1], 16) for line in text.splitlines()] == [0, 0]


def test_the_filter_refuses_what_works_outside(postern, isolation):
    assert_only_outside(postern, {
        "unshare": "forked(lambda: call('unshare', 0x10000000))",
        "clone": "call('clone', 0x10000011, 0, 0, 0, 0) or os._exit(0); os.wait()",
        "clone3": "call('clone3', (ctypes.c_uint64 * 8)(0, 0, 0, 0, 17), 64) or os._exit(0); "
                  "os.wait()",
        "keyring": "call('add_key', b'user', b'test', b'x', 1, -2)",
        "keyctl": "call('keyctl', 0, -2, 1)",
        "open_tree": "call('open_tree', -100, b'.', 0)",
        "uevent netlink": "socket(AF_NETLINK, SOCK_RAW, 15)",
        "user netlink": "socket(AF_NETLINK, SOCK_RAW, 2)",
        "high bits": "call('socket', 1 << 32 | AF_NETLINK, SOCK_RAW, 15)",
    })


def test_the_filter_answers_before_the_kernel_does(postern, isolation):
    """With arguments that the kernel would reject, so that no host needs to have the feature."""
    expected = {
        "call('io_uring_setup', 0, 0)": "ENOSYS",
        "call('setns', -1, 0)": "EPERM",
        "call('mount', 0, 0, 0, 0, 0)": "EPERM",
        "call('bpf', -1, 0, 1 << 20)": "EPERM",
        "call('perf_event_open', 0, 0, 0, 0, -1)": "EPERM",
        "call('userfaultfd', -1)": "EPERM",
        "call('ioctl', -1, termios.TIOCSTI, 0)": "EPERM",
        "call('ioctl', -1, 1 << 32 | termios.TIOCSTI, 0)": "EPERM",
        "call('ioctl', -1, termios.TIOCLINUX, 0)": "EPERM",
        # btrfs: both forms of making a snapshot, and of deleting one.
        **{f"call('ioctl', -1, 0x50009400 | {number}, 0)": "EPERM" for number in (1, 23, 15, 63)},
        **{f"call('socket', {family}, -1, 0)": "EAFNOSUPPORT"
           for family in range(3, 47) if family not in (10, 16)},
    }
    statements = {statement: statement for statement in expected}
    assert inside(postern, statements) == expected
    unconfined = outside(postern, statements)
    assert [each for each in expected if unconfined[each] == expected[each] != "ENOSYS"] == []


def test_the_filter_refuses_what_a_capability_would_open(postern, isolation):
    """The kernel refuses most of these too, with the same errno. 467 is open_tree_attr."""
    expected = {
        **dict.fromkeys("umount2 pivot_root move_mount fsopen fsconfig fsmount fspick 467 "
                        "mount_setattr request_key open_by_handle_at init_module finit_module "
                        "delete_module kexec_load kexec_file_load syslog".split(), "EPERM"),
        "io_uring_enter": "ENOSYS", "io_uring_register": "ENOSYS",
        "socketpair AF_INET": "EAFNOSUPPORT", "socket 16 3 1": "EPROTONOSUPPORT",
        "getppid": "EXDEV",
    }
    assert answers_of_the_filter(postern, expected) == expected


def compile_c(postern, workspace, source, *flags):
    write(workspace / "program.c", source)
    postern.outside("cc", "-g", *flags, "-o", "program", "program.c").ok()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="calls the i386 ABI from x86-64")
def test_a_foreign_abi_is_killed(postern, isolation, workspace):
    compile_c(postern, workspace, """
        int main(void) { long pid = 20; __asm__ volatile("int $0x80" : "+a"(pid)); return pid < 0; }
    """)
    postern.outside("./program").ok()
    assert postern.run("./program").returncode == 128 + signal.SIGSYS


def test_no_stray_descriptor_goes_in(postern, isolation, scratch):
    with open(write(scratch / "file")) as stray:
        argv, options = ["sh", "-c", "ls /proc/$$/fd; :"], {"pass_fds": [stray.fileno()]}
        assert str(stray.fileno()) in postern.outside(*argv, **options).ok().split()
        assert postern.run(*argv, **options).ok().split() == ["0", "1", "2"]


def test_a_folder_is_no_standard_stream(postern, isolation, home, cleanup):
    folder = os.open(home, os.O_RDONLY)
    cleanup.callback(os.close, folder)
    result = postern.run("true", stdin=folder)
    assert result.returncode == 125 and "descriptor 0 is a folder" in result.stderr


def test_a_streams_file_keeps_the_streams_access(postern, isolation, scratch):
    with open(write(scratch / "in", "a\n")) as source, open(scratch / "out", "w") as sink:
        postern.sh("cat /dev/stdin > /dev/stdout; echo b > /dev/stdin", stdin=source, stdout=sink)
    assert (scratch / "in").read_text() == (scratch / "out").read_text() == "a\n"


def test_a_named_pipe_outside_is_not_writable(postern, isolation, scratch, cleanup):
    os.mkfifo(scratch / "pipe")
    cleanup.callback(os.close, os.open(scratch / "pipe", os.O_RDONLY | os.O_NONBLOCK))
    assert_only_outside(postern, {"write": f"os.open('{scratch}/pipe', os.O_WRONLY)"},
                        "--set", f"filesystem.read={scratch}")


@on_kernels(2)
def test_nothing_is_read_back_from_proc(postern, isolation, abi):
    cap_landlock(postern, abi)
    script = "cat /proc/[0-9]*/environ /proc/[0-9]*/root/$HOME/.ssh/key 2>&1; :"
    write(Path.home() / ".ssh/key", "private-material")
    env = {"SOME_TOKEN": "token-material"}
    postern.spawn("sleep", "60", env=env)
    assert "token-material" in postern.outside("sh", "-c", script, env=env).ok()
    assert "-material" not in postern.sh(script, env=env).ok()


def test_init_is_out_of_reach(postern, isolation):
    assert_none_works(inside(postern, {
        "memory": "open(f'/proc/{os.getppid()}/mem')",
        "descriptors": "os.readlink(f'/proc/{os.getppid()}/fd/3')",
        "ptrace": "call('ptrace', 0x4206, os.getppid(), 0, 0)",
    }))
    # Where Landlock is too old to refuse them, a PID namespace's init ignores these signals.
    is_refused = isolation == "fallback" or LANDLOCK_ABI >= ABI_SIGNALS
    signals = {name: f"os.kill(os.getppid(), {signal.Signals[name]:d})"
               for name in ("SIGSTOP", "SIGKILL")}
    assert inside(postern, signals) == dict.fromkeys(signals, "EPERM" if is_refused else "ok")
    # The files in /proc of a process that is not dumpable are root's.
    postern.sh("test -O /proc/$$/environ && ! test -O /proc/$PPID/environ").ok()
    assert postern.sh("tr -d '\\0' < /proc/$PPID/cmdline").ok() == "postern-init"


@on_kernels(5)
def test_processes_outside_are_out_of_reach(postern, isolation, abi):
    cap_landlock(postern, abi)
    pid, queued = postern.spawn("sleep", "60").pid, "(ctypes.c_int * 32)(0, 0, -1)"
    assert_only_outside(postern, {
        "signal": f"os.kill({pid}, 0)",
        "group": f"os.killpg({pid}, 0)",
        "thread": f"call('tgkill', {pid}, {pid}, 0)",
        "tkill": f"call('tkill', {pid}, 0)",
        "queued": f"call('rt_sigqueueinfo', {pid}, 0, {queued})",
        "queued for a thread": f"call('rt_tgsigqueueinfo', {pid}, {pid}, 0, {queued})",
        "pidfd": f"call('pidfd_send_signal', os.pidfd_open({pid}), 0, 0, 0)",
        "limits": f"resource.prlimit({pid}, resource.RLIMIT_CORE, (0, 0))",
        "variables": f"open('/proc/{pid}/environ')",
    })
    if isolation == "namespaces":
        assert len(postern.sh("echo /proc/[0-9]*").ok().split()) == len(["init", "starter", "sh"])


@on_kernels(5)
def test_processes_inside_signal_each_other(postern, isolation, abi):
    cap_landlock(postern, abi)
    start = "import subprocess; p = subprocess.Popen(['sleep', '60'], start_new_session=True); "
    assert_all_work(inside(postern, {
        "process": start + "os.kill(p.pid, 15); assert p.wait() == -15",
        "group": start + "os.killpg(p.pid, 15); assert p.wait() == -15",
        "itself": "os.kill(os.getpid(), 0); os.kill(0, 0)",
    }))


def test_shared_memory_outside_is_out_of_reach(postern, isolation):
    key = os.getpid() + 0x70570000
    assert_all_work(outside(postern, {"make": f"call('shmget', {key}, 4096, 0o1600)"}))
    assert_only_outside(postern, {"remove": f"call('shmctl', call('shmget', {key}, 0, 0), 0, 0)"})


MULTIPROCESSING = """
import multiprocessing
if __name__ == "__main__":
    context = multiprocessing.get_context("forkserver")
    with context.Manager() as manager, context.Pool(1) as pool:
        print(manager.list(pool.map(abs, [-42]))[0])
"""
TMUX = ("tmux -f /dev/null new -d 'echo 42; tmux wait -S said; sleep 60' && tmux wait said && "
        "until tmux capture-pane -p | grep 42; do sleep 0.05; done")


@on_kernels(5)
@pytest.mark.parametrize("script", [f"{PYTHON} pool.py", TMUX], ids=["multiprocessing", "tmux"])
def test_tools_with_servers_of_their_own_work(postern, isolation, abi, workspace, script):
    cap_landlock(postern, abi)
    write(workspace / "pool.py", MULTIPROCESSING)
    if isolation == "fallback" and "pool" in script:
        assert "/dev/shm" in postern.run("true").stderr
        postern.run_options += ["--set", "filesystem.write=/dev/shm"]
    assert postern.sh(script).ok() == "42\n"


def test_debuggers_and_sanitizers_work(postern, isolation, workspace):
    compile_c(postern, workspace, "#include <stdlib.h>\nint main(void) { return !malloc(42); }",
              "-fsanitize=address")
    text = postern.sh("./program 2>&1; strace -e exit_group true 2>&1; "
                      "gdb -nx -batch -ex run --args /bin/true 2>&1").ok()
    assert "42 byte(s) leaked" in text and "exit_group(0)" in text and "exited normally" in text


@pytest.fixture
def marker():
    """A number of seconds to sleep that no other test uses."""
    return f"600.{uuid.uuid4().int}"


def start_daemons(postern, marker):
    process = postern.start("run", "sh", "-c", "(setsid sh -c 'sleep $0$1 & sleep $0$1' $0 $1 &); "
                            "sleep $0$1 & read go", marker[:4], marker[4:], stdin=subprocess.PIPE)
    return process.wait_until(lambda: len(running(marker)) == 3, "three daemons")


def test_no_process_outlives_the_command(postern, isolation, marker):
    process = start_daemons(postern, marker)
    process.stdin.close()
    process.wait(30)
    assert running(marker) == []


def test_no_orphan_is_left_to_a_container_that_reaps_none(postern, isolation):
    adopt = ("import ctypes, os, subprocess, sys; ctypes.CDLL(None).prctl(36, 1); "
             "subprocess.check_call(sys.argv[1:]); os.wait()")
    assert "ChildProcessError" in postern.run("true", wrapper=[PYTHON, "-c", adopt]).stderr


def test_a_flood_of_stops_does_not_jam_init(postern):
    """Init must go on answering while the supervisor, here held still, reads nothing from it."""
    process = postern.start("run", PYTHON, "-uc", """
import os, signal, time
print("up"); input()
if os.fork() == 0:
    for number in [signal.SIGSTOP, signal.SIGCONT] * 500:
        os.kill(os.getppid(), number); time.sleep(0.0002)
    orphan = os.popen("true & echo $!").read().strip()
    while os.path.exists(f"/proc/{orphan}"):
        time.sleep(0.01)
    print("reaped")
    os._exit(0)
input()""", stdin=subprocess.PIPE).wait_output("up\n")
    process.send_signal(signal.SIGSTOP)
    os.write(process.stdin.fileno(), b"\n")
    process.wait_output("reaped")


def test_a_set_up_that_hangs_is_given_up(postern, workspace):
    """No one answers the call with which init begins to watch its children."""
    began = time.monotonic()
    result = postern.run("touch", "ran", wrapper=denying("signalfd4:notify"),
                         env={"POSTERN_TEST_SETUP_SPEEDUP": 60})
    assert 30 / 60 <= time.monotonic() - began < 20
    assert result.returncode == 125 and "not set up within 30 s" in result.stderr
    assert not (workspace / "ran").exists()


def test_an_init_that_hangs_and_cannot_be_reaped_is_left_behind(postern):
    """A tracer holds back the news of its death, as a file system that does not answer would."""
    process = postern.start("run", "true", wrapper=denying("pivot_root:notify"),
                            env={"POSTERN_TEST_SETUP_SPEEDUP": 20})

    def waiting_init():
        # The supervisor's other children are probes, which end at any moment.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for supervisor in process.children():
                children = Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text()
                for each in (Path("/proc", pid) for pid in children.split()):
                    is_init = re.search(r"^NSpid:.*\t1$", (each / "status").read_text(), re.M)
                    if is_init and (each / "uid_map").read_text():
                        return int(each.name)

    init, seize = wait_for(waiting_init), 0x4206
    assert ctypes.CDLL(None).ptrace(seize, init, None, None) == 0
    try:
        assert process.wait(20) == 125 and "not set up within 30 s" in process.err
    finally:
        os.waitpid(init, 0)


def test_a_descriptor_above_the_limit_is_not_inherited_without_close_range(postern, isolation):
    hold = ["bash", "-c", 'exec 200< /etc/passwd; ulimit -n 100; exec "$@"', "-"]
    assert inside(postern, {"read": "os.read(200, 1)"},
                  wrapper=denying("close_range:EPERM") + hold) == {"read": "EBADF"}


@pytest.mark.parametrize("isolation, victim", [
    ("namespaces", 0), ("namespaces", 1), ("fallback", 0), ("fallback", 1), ("fallback", 2),
    ("fallback", 3),
], indirect=["isolation"],
    ids=["supervisor", "init", "its-supervisor", "keeper", "broker", "its-init"])
def test_no_process_or_file_outlives_a_kill_of(postern, isolation, victim, marker):
    process = start_daemons(postern, marker)
    line = [running(marker)[0]]
    while line[0] != process.pid:
        line.insert(0, parent_of(line[0]))
    os.kill(line[victim], signal.SIGKILL)
    if victim > 0:
        assert process.wait(30) == 125 and "process was killed" in process.err
        assert running(marker) == []
    wait_for(lambda: not running(marker) and not os.listdir("/tmp"),
             lambda: f"the clean-up of {running(marker)} and {os.listdir('/tmp')}")
