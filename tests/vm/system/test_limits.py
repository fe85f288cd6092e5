"""[limits] in real cgroups, from each place where people start postern."""
import shlex
from pathlib import Path

import pytest

import guest
from guest import as_root, wait_for

MEMORY = "--set limits.memory=100M"
NOTICE = "the memory limit holds for each process"
# Three processes, each with so many MiB. Prints how many are alive once all have theirs.
THREE = """
import os, signal
children = []
for _ in range(3):
    done, held = os.pipe()
    children.append(os.fork())
    if children[-1] == 0:
        kept = b"x" * ({} << 20)
        os.close(held)
        signal.pause()
    os.close(held)
    os.read(done, 1)
for child in children:
    os.kill(child, signal.SIGTERM)
alive = sum(os.waitpid(child, 0)[1] == signal.SIGTERM for child in children)
print(alive)
raise SystemExit(alive < 3)
"""
# The kernel may kill a second process before the memory of the first is free.
AT_MOST_ONE = ("0\n", "1\n")
FORKS = """
import os, signal
try:
    for count in range(1, 50):
        os.fork() or signal.pause()
except BlockingIOError:
    print(count)
    raise SystemExit(1)
"""


@pytest.fixture(params=["ssh", "desktop"])
def login(request, shell):
    """A desktop starts each terminal in a scope of the user's systemd."""
    return shell if request.param == "ssh" else shell.within("systemd-run", "-q", "--user",
                                                             "--scope")


def cgroups_of_postern():
    return list(Path("/sys/fs/cgroup/user.slice").rglob("postern-*"))


def assert_tree_is_capped(shell, flags=""):
    result = shell.python(THREE.format(60), flags)
    assert result.stdout in AT_MOST_ONE and NOTICE not in result.stderr
    return result.stderr


def test_memory_caps_the_whole_tree(login, isolation):
    assert login.python(THREE.format(20), f"{MEMORY} {isolation}").ok() == "3\n"
    assert "reached its limit: memory = 100M" in assert_tree_is_capped(login,
                                                                       f"{MEMORY} {isolation}")
    wait_for(lambda: not cgroups_of_postern())
    assert "postern" not in login("systemctl --user list-units --all").ok()


def test_files_in_the_private_tmp_count(login):
    result = login.sandboxed("head -c 70M /dev/zero > /tmp/a; head -c 70M /dev/zero > /dev/shm/b",
                             MEMORY)
    assert result.returncode != 0 and "memory = 100M" in result.stderr


def test_processes(login, isolation):
    result = login.python(FORKS, f"--set limits.processes=20 {isolation}")
    assert result.stdout == "20\n" and "command reached its limit: processes = 20" in result.stderr


def test_cpu_counts_the_whole_tree(login):
    """No one process comes near the limit."""
    result = login.sandboxed("while :; do /bin/true; done", "--set limits.cpu=2s")
    assert result.returncode == 137 and "reached its limit: cpu = 2s" in result.stderr


def test_the_command_can_neither_lift_the_cap_nor_leave(login, isolation):
    assert login.sandboxed("""
        own=/sys/fs/cgroup$(cut -d : -f 3 /proc/self/cgroup)
        echo max > $own/memory.max || cat $own/memory.max
        mkdir $own/../free || echo stays
        busctl --address=unix:path=/run/user/$(id -u)/bus list || echo no bus
        """, f"{MEMORY} {isolation}").ok().splitlines() == [str(100 << 20), "stays", "no bus"]


def test_a_command_that_enters_shares_the_cap(login, isolation):
    enter = f"postern enter -- python3 -ISc {shlex.quote(THREE.format(60))}"
    assert login(guest.while_running(f"{MEMORY} {isolation}", enter)).stdout in AT_MOST_ONE


def test_doctor_finds_the_cgroup(login):
    for flags in "", MEMORY:
        limits = login.doctor(flags)[1]["limits"]
        assert limits["status"] == "ok" and "for the whole tree" in limits["detail"]
    wait_for(lambda: not cgroups_of_postern())


def test_root_over_ssh():
    assert_tree_is_capped(guest.ssh("root").clear(), MEMORY)


def test_postern_itself_stays_in_the_login(shell):
    """So a run under nohup keeps the session, and with it the user's systemd, after a logout."""
    assert "/session-" in shell(guest.while_running(MEMORY, "cat /proc/$!/cgroup")).ok()


def test_a_lower_cap_on_the_login_is_kept(shell, cleanup):
    scope = shell("cat /proc/self/cgroup").ok().strip().rpartition("/")[2]
    as_root(f"systemctl set-property --runtime {scope} MemoryMax=100M")
    cleanup.callback(as_root, f"systemctl set-property --runtime {scope} MemoryMax=infinity")
    assert "under no limit of postern's" in assert_tree_is_capped(shell, "--set limits.memory=1G")


def test_a_killed_run_leaves_no_scope(shell):
    shell(guest.while_running(MEMORY, "kill -KILL $!")).ok()
    wait_for(lambda: not cgroups_of_postern())


def assert_cap_is_for_each_process(shell, cause, fix):
    result = shell.python(THREE.format(60), MEMORY)
    assert result.ok() == "3\n" and NOTICE in result.stderr and cause in result.stderr
    assert "MemoryError" in shell.python("b'x' * (110 << 20)", MEMORY).stderr
    limits = shell.doctor(MEMORY)[1]["limits"]
    assert limits["status"] == "weaker" and cause in limits["detail"] and fix in limits["fix"]
    assert "whole tree" not in shell.doctor()[1]["limits"]["detail"]


def test_without_a_login_the_launch_says_so():
    assert_cap_is_for_each_process(guest.without_login("user").clear(),
                                   "no systemd of yours answers", "not by su")


def test_a_systemd_outside_the_container_is_not_asked(shell):
    """It would move whichever of the user's processes has that id outside."""
    contained = shell.within("unshare", "--map-current-user", "--pid", "--fork", "--mount-proc")
    assert_cap_is_for_each_process(contained, "outside this container", "on the container")


def test_a_systemd_with_no_controllers_is_not_relied_on():
    as_root("""
        id plain || useradd --create-home --uid 2000 --password '*' plain
        mkdir -p /run/systemd/system/user-2000.slice.d
        printf '[Slice]\\nDisableControllers=memory\\n' \\
            > /run/systemd/system/user-2000.slice.d/plain.conf
        systemctl daemon-reload""")
    assert_cap_is_for_each_process(guest.ssh("plain").clear(), "controllers", "Delegate=")
