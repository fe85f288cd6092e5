"""The proxy of a run: what it is given, and what becomes of the run without it."""
import os
import signal
import subprocess
import time
from pathlib import Path

from rig import proxy_of
from rig.linux import writable_memory
from rig.peers import descriptors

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


def test_the_proxy_is_confined_and_ignores_signals(postern, isolation):
    process = fetcher(postern, "--allow", "a.test")
    assert fetches(process, "first")
    status = Path(f"/proc/{proxy_of(process)}/status").read_text()
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGTSTP):
        os.kill(proxy_of(process), number)
    assert fetches(process, "second")


def test_the_proxy_holds_its_secrets_and_none_of_the_callers_environment(postern, isolation):
    process = fetcher(postern, "--allow", "a.test", "--secret", "TOKEN=b.test",
                      env={"CLOUD_KEY": "unrelated-key-5261", "TOKEN": "swapped-key-8834"})
    assert fetches(process, "first")
    assert b"unrelated-key-5261" in writable_memory(process.pid)
    memory = writable_memory(proxy_of(process))
    assert b"swapped-key-8834" in memory
    assert b"unrelated-key-5261" not in memory and b"PATH=/" not in memory


def test_the_proxy_keeps_none_of_the_supervisors_descriptors(postern, cleanup):
    inherited = [cleanup.enter_context(open(os.devnull)).fileno() for _ in range(100)]
    process = fetcher(postern, "--allow", "a.test", pass_fds=inherited)
    assert fetches(process, "first")
    assert 3 < descriptors(proxy_of(process)) < len(inherited)


def test_only_postern_can_start_the_proxy_process(postern):
    result = postern.outside("bash", "-c", "exec -a postern-proxy postern")
    assert result.returncode == 2 and "started only by postern itself" in result.stderr


def test_an_edit_before_the_first_connection_counts(postern, host, isolation):
    postern.config("[network]\nallow = a.test\n")
    process = fetcher(postern)
    postern.config("[network]\nallow = b.test\n[sandbox]\nmode = network\n")
    process.wait_output("applies from the next launch")
    assert not fetches(process, "first")
    host.assert_saw_nothing()


def test_a_broken_edit_before_the_first_connection_keeps_the_network(postern, home):
    postern.config("[network]\nallow = a.test\n")
    process = fetcher(postern)
    (home / "roots.pem").write_text("no certificate")
    postern.config("[tls]\nca = ~/roots.pem\n")
    process.wait_output("keeping the last good policy")
    assert fetches(process, "first")


def test_a_run_whose_proxy_cannot_start_does_not_begin(postern):
    result = postern.outside("prlimit", "--nproc=0", *postern.argv("run", "echo", "begun"),
                             env={"ASAN_OPTIONS": "detect_leaks=0"})  # that check needs a thread
    assert (result.returncode, result.stdout) == (125, "")
    assert "cannot start postern-proxy" in result.stderr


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
