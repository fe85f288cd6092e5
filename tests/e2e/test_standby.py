"""The proxy of a run: its late start, and what becomes of the run without it."""
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

from rig import proxy_of

NO_NETWORK = "the command has no network"


def fetcher(postern, *flags, **options):
    """A sandbox that fetches a.test for each line of its input."""
    process = postern.start("run", *flags, "--", "sh", "-c",
                            "echo ready; "
                            "while read x; do curl -s https://a.test/; echo $x-$?; done",
                            stdin=subprocess.PIPE, bufsize=0, **options)
    return process.wait_output("ready")


def fetches(process, label):
    process.stdin.write(f"{label}\n".encode())
    return f"{label}-0" in process.wait_output(f"{label}-").out


def test_the_proxy_starts_at_the_first_connection(postern, isolation):
    process = fetcher(postern, "--allow", "a.test")
    assert proxy_of(process) is None
    assert fetches(process, "first")
    status = Path(f"/proc/{proxy_of(process)}/status").read_text()
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status

    # By now the supervisor has handlers that pass signals on to the command.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGTSTP):
        os.kill(proxy_of(process), number)
    assert fetches(process, "second")


def test_the_proxy_keeps_none_of_the_supervisors_descriptors(postern):
    assert postern.python("""
import os, socket, subprocess
channel = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
channel.connect(os.environ["POSTERN_SOCKET"])
channel.send(b"E\\0true\\0")
subprocess.run(["postern", "check", "a.test"], stdout=subprocess.DEVNULL)
subprocess.run(["curl", "-s", "https://a.test/"])
channel.shutdown(socket.SHUT_WR)
channel.settimeout(10)
print(channel.recv(1), channel.recv(1))
""").ok() == "b'~' b''\n"


def test_an_edit_before_the_first_connection_counts(postern, host, isolation):
    postern.config("[network]\nallow = a.test\n")
    process = fetcher(postern)
    postern.config("[network]\nallow = b.test\n[sandbox]\nmode = network\n")
    process.wait_output("applies from the next start")
    assert not fetches(process, "first")
    host.assert_saw_nothing()


def test_a_broken_edit_before_the_first_connection_keeps_the_network(postern, home):
    postern.config("[network]\nallow = a.test\n")
    process = fetcher(postern)
    (home / "roots.pem").write_text("no certificate")
    postern.config("[tls]\nca = ~/roots.pem\n")
    process.wait_output("keeping the last good policy")
    assert fetches(process, "first")


def test_a_proxy_that_cannot_start_lets_nothing_through(postern, host):
    process = fetcher(postern, "--allow", "a.test")
    resource.prlimit(process.pid, resource.RLIMIT_NPROC, (0, 0))
    assert not fetches(process, "first") and not fetches(process, "second")
    assert "cannot start the proxy: fork" in process.err and process.err.count(NO_NETWORK) == 1
    host.assert_saw_nothing()


def test_a_killed_proxy_lets_nothing_through(postern, host, isolation):
    process = fetcher(postern, "--allow", "a.test")
    assert fetches(process, "first")
    os.kill(proxy_of(process), signal.SIGKILL)
    assert "the proxy was killed by signal 9" in process.wait_output(NO_NETWORK).err
    host.forget()
    assert not fetches(process, "second")
    assert not host.connections and not host.queries


def test_a_proxy_has_ten_seconds_to_take_an_edit_which_holds_without_it(postern):
    postern.config("[network]\nallow = a.test\n[approval]\npregrant = true\n")
    process = postern.start("run", "--", "sh", "-c",
                            "curl -s https://a.test/; echo ready; read x; postern escalate true",
                            stdin=subprocess.PIPE, env={"POSTERN_TEST_PATIENCE_SPEEDUP": 20})
    os.kill(proxy_of(process.wait_output("ready")), signal.SIGSTOP)
    start = time.monotonic()
    postern.config("[network]\n")
    assert "stopped responding" in process.wait_output(NO_NETWORK).err
    assert 10 <= (time.monotonic() - start) * 20 < 100
    process.stdin.close()
    process.wait_output("a request to run /usr/bin/true is waiting")
