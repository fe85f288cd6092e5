"""[limits]: each holds just past its value and not before, is inherited, and cannot be raised."""
import os
import resource
import signal
import socket
import subprocess
import time

import pytest

from attempts import assert_none_works, inside
from degraded import PYTHON, denying, nested
from rig import running, write
from rig.machine import RUNTIME


def limit(**values):
    return [word for key, value in values.items() for word in ("--set", f"limits.{key}={value}")]


def test_limits_are_inherited_and_cannot_be_raised(postern, isolation):
    flags = limit(cpu="90s", file_size="1M", open_files=64)
    assert postern.sh("bash -c 'ulimit -Ht; ulimit -Hf; ulimit -Hn'", *flags).ok().split() == [
        "90", "1024", "64"]
    assert_none_works(inside(postern, {
        name: f"call('setrlimit', resource.RLIMIT_{name}, (ctypes.c_long * 2)(*[{value}] * 2))"
        for name, value in [("CPU", 91), ("FSIZE", 1 << 21), ("NOFILE", 65)]}, *flags))


def test_cpu(postern, isolation):
    result = postern.sh("while :; do :; done", *limit(cpu="1s"))
    assert result.returncode == 137 and "cpu = 1s" in result.stderr
    assert "cpu" not in postern.sh("kill -KILL $$", *limit(cpu="1s")).stderr


def test_file_size(postern, isolation):
    postern.sh("head -c 1048576 /dev/zero > file", *limit(file_size="1M")).ok()
    result = postern.sh("head -c 1048577 /dev/zero > file", *limit(file_size="1M"))
    assert result.returncode == 153 and "file_size = 1M" in result.stderr


def test_open_files(postern, isolation):
    assert inside(postern, {"under": "fcntl.fcntl(0, fcntl.F_DUPFD, 63)",
                            "over": "fcntl.fcntl(0, fcntl.F_DUPFD, 64)"},
                  *limit(open_files=64)) == {"under": "ok", "over": "EINVAL"}


def test_memory(postern, isolation):
    grow = "kept = [b'x' * (1 << 20) for _ in range({})]"
    postern.python(grow.format(40), *limit(memory="64M")).ok()
    result = postern.python(grow.format(65), *limit(memory="64M"))
    assert result.returncode != 0 and "memory = 64M" in result.stderr


def test_a_cap_for_each_process_is_announced(postern, isolation):
    assert "each process" not in postern.run(*limit(cpu="9s"), "true").stderr
    said = postern.run(*limit(memory="64M"), "true").stderr
    assert "memory limit holds for each process" in said and "no systemd of yours answers" in said


@pytest.mark.parametrize("script, cause, seconds", [
    ("echo Access denied >&2; exit 1", "gave no scope: Access denied", 0),
    ("exit 0", "did not start a scope within 10 s", 10 / 20),
], ids=["refuses", "does-nothing"])
def test_a_systemd_that_gives_no_scope_leaves_the_rlimit(postern, scratch, cleanup, script, cause,
                                                         seconds):
    """tests/vm has the real one."""
    cleanup.enter_context(socket.create_server(str(RUNTIME / "bus"), family=socket.AF_UNIX))
    write(scratch / "bin/busctl", f"#!/bin/sh\n{script}\n", 0o755)
    began = time.monotonic()
    result = postern.sh("ulimit -d", *limit(memory="64M"),
                        env={"PATH": f"{scratch}/bin:/usr/bin", "POSTERN_TEST_SCOPE_SPEEDUP": 20})
    assert seconds <= time.monotonic() - began < 9
    assert result.ok() == "65536\n" and cause in result.stderr


@pytest.mark.parametrize("argv", [["node", "-p", "6 * 7"], ["java", "Answer.java"]],
                         ids=["node", "java"])
def test_runtimes_start_in_512m(postern, workspace, argv):
    write(workspace / "Answer.java",
          "class Answer { public static void main(String[] a) { System.out.println(42); } }")
    assert postern.run(*limit(memory="512M"), *argv).ok() == "42\n"


FORKS = """
import os, signal
count = 1
try:
    while count < 400:
        os.fork() or signal.pause()
        count += 1
except BlockingIOError:
    pass
print(count)
"""


# The kernel counts a user's threads for each user namespace, so other tests' stay out of this one.
ALONE = ["unshare", "--map-current-user"]


def test_processes(postern, isolation):
    assert postern.run(*limit(processes=20), PYTHON, "-ISc", FORKS, wrapper=ALONE).ok() == "20\n"


def test_the_users_processes_in_another_container_do_not_use_up_the_limit(postern):
    postern.wrapper = [*ALONE, "--keep-caps", "--pid", "--fork", "sh", "-c", """
        for i in $(seq 30); do sleep 60 & done
        unshare --pid --fork --mount-proc setpriv --inh-caps=-all --ambient-caps=-all "$@"
    """, "-"]
    assert postern.run("--set", "sandbox.isolation=fallback", *limit(processes=20),
                       PYTHON, "-ISc", FORKS).ok() == "20\n"


def test_the_default_cap_is_on_top_of_more_than_65535_threads(postern, scratch):
    load = write(scratch / "loadavg", "0.10 0.20 0.30 2/65536 99\n")
    postern.wrapper = nested(f"mount --bind {load} /proc/loadavg", "--mount")
    hard = resource.getrlimit(resource.RLIMIT_NPROC)[1] % 2**64
    assert int(postern.sh("bash -c 'ulimit -u'", "--set", "sandbox.isolation=fallback").ok()) == (
        min(hard, 65536 + 4 + 8192))


def test_a_command_that_fails_near_the_limit_on_processes_is_told_the_key(postern, isolation):
    def told(children):
        script = f"for i in $(seq {children}); do sleep 60 & done; exit 1"
        return "processes = 20" in postern.sh(script, *limit(processes=20), wrapper=ALONE).stderr

    assert told(25) and not told(3)


# A folder of plain files stands in for the hierarchy, with the run's cgroup made beforehand.
CGROUP = """
mount --bind {0} /sys/fs/cgroup; mount --bind {0}/membership /proc/$$/cgroup
mkdir {0}/user/postern-run-$$; ln -s postern-run-$$ {0}/user/run
(cd {0}/user/run; touch cgroup.procs memory.max memory.swap.max pids.max)"""


@pytest.fixture
def cgroup(postern, scratch):
    postern.run("true").ok()
    for name, text in {"membership": "0::/user/shell\n", "user/cgroup.procs": "",
                       "user/cgroup.subtree_control": "memory pids\n",
                       "user/shell/memory.max": "max\n", "user/shell/pids.max": "50\n"}.items():
        write(scratch / name, text)
    postern.wrapper = nested(CGROUP.format(scratch), "--mount") + denying("mkdir:success")
    return scratch / "user/run"


def init_of(process):
    (init,) = [pid for pid in process.children() if pid in running("postern-init")]
    return init


def test_a_cgroup_gets_the_limits_and_keeps_a_lower_cap_of_the_callers(postern, cgroup):
    process = postern.start("run", *limit(memory="64M", processes=99), "sh", "-c",
                            "ulimit -d; read go", stdin=subprocess.PIPE).wait_output("unlimited")
    assert {each.name: int(each.read_text()) for each in cgroup.iterdir()} == {
        "cgroup.procs": init_of(process), "memory.max": 64 << 20, "memory.swap.max": 0,
        "pids.max": 50}
    assert "each process" not in process.err


@pytest.mark.parametrize("name, text, words", [
    ("memory.events", "oom 1\noom_kill 1\n", "memory = 64M"),
    ("pids.events", "max 1\n", "processes = 30"),
    ("cpu.stat", "usage_usec 9001000\n", "cpu = 9s"),
], ids=["memory", "processes", "cpu"])
def test_a_cgroups_counters_name_the_key(postern, cgroup, name, text, words):
    process = postern.start("run", *limit(memory="64M", processes=30, cpu="9s"), "sh", "-c",
                            "echo up; read go", stdin=subprocess.PIPE).wait_output("up")
    write(cgroup / name, text)
    if name != "cpu.stat":
        process.stdin.close()
    assert process.wait(30) == (137 if name == "cpu.stat" else 1)
    assert f"command reached its limit: {words}" in process.err


def test_a_key_that_was_not_set_is_not_blamed(postern, cgroup):
    """The kernel also counts a kill that a cap further up caused."""
    process = postern.start("run", *limit(cpu="9s"), "sh", "-c", "echo up; read go",
                            stdin=subprocess.PIPE).wait_output("up")
    write(cgroup / "memory.events", "oom_kill 1\n")
    process.stdin.close()
    assert process.wait(30) == 1 and "[limits]" not in process.err
    assert "the kernel killed a process for lack of memory" in process.err


def test_memory_is_named_when_the_kernel_picks_init_to_kill(postern, cgroup):
    process = postern.start("run", *limit(memory="64M"), "sh", "-c", "echo up; read go",
                            stdin=subprocess.PIPE).wait_output("up")
    write(cgroup / "memory.events", "oom_kill 1\n")
    os.kill(init_of(process), signal.SIGKILL)
    assert process.wait(30) == 137 and "memory = 64M" in process.err


def test_a_cgroup_without_both_controllers_is_not_relied_on(postern, cgroup):
    write(cgroup.parent / "cgroup.subtree_control", "pids\n")
    assert postern.sh("ulimit -d", *limit(memory="64M")).ok() == "65536\n"


def test_root_takes_no_cgroup_that_is_not_marked_as_delegated(postern, cgroup, scratch):
    postern.wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-ec",
                       CGROUP.format(scratch) + '; exec "$@"', "-", *denying("mkdir:success")]
    assert postern.sh("ulimit -d", *limit(memory="64M")).ok() == "65536\n"


def test_in_network_mode_the_rlimit_stays_beside_the_cgroup(postern, cgroup):
    """There the command can write the cgroup's files."""
    assert postern.sh("ulimit -d", "--mode", "network", *limit(memory="64M")).ok() == "65536\n"
    assert int((cgroup / "memory.max").read_text()) == 64 << 20


def test_root_is_told_that_processes_are_not_limited(postern):
    postern.outside("mkdir", "-p", "/tmp/root/project", root=True).ok()
    result = postern.run(*limit(processes=20), "true", root=True, env={"HOME": "/tmp/root"},
                         cwd="/tmp/root/project")
    assert result.returncode == 0 and "processes limit does not hold for root" in result.stderr
