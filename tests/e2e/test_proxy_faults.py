"""The proxy under abuse: nothing gets through, others are served, and the cause is named."""
import concurrent.futures
import os
import resource
import signal
import socket
import threading
import time

import pytest

from rig import wait_for
from rig.peers import (catch_up, descriptors, echoes, heap_kib, is_readable, is_sanitized,
                       proxy_pid, read_all, reset, status_field, threads)
from rig.postern import read_head


@pytest.fixture(autouse=True)
def many_descriptors():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.fixture
def silent_port(host, cleanup):
    """A port whose connections the kernel completes, and nobody reads."""
    with host.inside():
        listener = cleanup.enter_context(socket.create_server(("", 0), backlog=4096))
    return listener.getsockname()[1]


def assert_in_order(proxy):
    assert echoes(proxy.tunnel("a.test:7"))
    assert proxy.status("refused.example:443") == 403


def assert_grew_less(pid, before, kib):
    """A sanitizer pads each allocation and holds freed ones back."""
    assert is_sanitized() or heap_kib(pid) - before < kib


def test_2000_idle_tunnels_under_a_soft_limit_of_1024(postern, silent_port):
    proxy = postern.proxy("--allow", "a.test:*", wrapper=["prlimit", "--nofile=1024:"])
    assert_in_order(proxy)
    pid = proxy_pid(proxy)
    memory, held = heap_kib(pid), descriptors(pid)
    for _ in range(2000):
        proxy.tunnel(f"a.test:{silent_port}")
    assert descriptors(pid) <= held + 2 * 2000
    assert_grew_less(pid, memory, 2000)
    assert_in_order(proxy)


@pytest.mark.parametrize("options, wrapper", [
    (["--set", "proxy.max_connections=16"], []), ([], ["prlimit", "--nofile=64"])],
    ids=["max_connections", "hard limit"])
def test_one_connection_too_many_gets_503(postern, options, wrapper):
    proxy = postern.proxy("--allow", "a.test:7", *options, wrapper=wrapper)
    tunnels = [proxy.tunnel("a.test:7") for _ in range(16)]
    assert "503 postern has too many connections (16)" in proxy.request_tunnel("a.test:7")[1]
    proxy.process.wait_output("too many connections")
    assert all(map(echoes, tunnels))
    for tunnel in tunnels:
        tunnel.close()
    wait_for(lambda: proxy.status("a.test:7") == 200)


@pytest.mark.parametrize("left", [0, 1], ids=["to accept", "to dial"])
def test_running_out_of_descriptors(postern, left):
    proxy = postern.proxy("--allow", "a.test:7")
    tunnel = proxy.tunnel("a.test:7")
    pid = proxy_pid(proxy)
    soft, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (descriptors(pid) + left, hard))
    connection, head = proxy.request_tunnel("a.test:7")
    assert head.startswith("HTTP/1.1 503 ") and "run out of descriptors" in head
    assert echoes(tunnel)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (soft, hard))
    assert_in_order(proxy)


def test_a_hanging_resolver_stalls_only_the_names_that_wait_for_it(postern):
    proxy = postern.proxy("--allow", "*.test:7",
                          env={"POSTERN_TEST_PROXY_SPEEDUP": 6, "RES_OPTIONS": "timeout:30"})

    def wait_for_name(number):
        connection = proxy.connect()
        connection.sendall(f"CONNECT n{number}.hang.test:7 HTTP/1.1\r\n\r\n".encode())
        return connection

    waiting = [wait_for_name(number) for number in range(32 + 512)]
    catch_up(proxy)
    head = proxy.request_tunnel("one-more.hang.test:7")[1]
    assert head.startswith("HTTP/1.1 503 ") and "waiting for the resolver" in head
    wait_for(lambda: len(threads(proxy_pid(proxy), "lookup")) == 32, "32 lookups")
    assert_in_order(proxy)
    for head in map(read_head, waiting):
        assert head.startswith("HTTP/1.1 504 ") and "resolver did not answer" in head


def test_names_beyond_the_resolvers_threads_wait_their_turn(postern):
    proxy = postern.proxy("--allow", "*.test:7")
    connections = [proxy.connect() for _ in range(200)]
    for number, connection in enumerate(connections):
        connection.sendall(f"CONNECT n{number}.a.test:7 HTTP/1.1\r\n\r\n".encode())
    assert {read_head(each)[:13] for each in connections} == {"HTTP/1.1 200 "}


def test_slow_heads_give_up_their_places_when_the_proxy_is_full(postern):
    proxy = postern.proxy("--allow", "a.test:7", "--set", "proxy.max_connections=3")
    tunnel = proxy.tunnel("a.test:7")
    start = time.monotonic()
    older = proxy.connect()
    time.sleep(0.2)
    newer = proxy.connect()
    wait_for(lambda: proxy.status("a.test:7") == 200, timeout=20)
    assert time.monotonic() - start > 1.9
    assert older.recv(1) == b"" and not is_readable(newer) and echoes(tunnel)


def test_slow_heads_by_the_thousand_get_408(postern):
    proxy = postern.proxy("--allow", "a.test:7", env={"POSTERN_TEST_PROXY_SPEEDUP": 10})
    start = time.monotonic()
    dripping = proxy.connect()
    slow = [proxy.connect() for _ in range(2000)]
    for connection in [dripping, *slow[::2]]:
        connection.sendall(b"CONNECT a.test:7 HTTP/1.1\r\nPad: ")
    assert_in_order(proxy)
    while not is_readable(dripping):
        dripping.sendall(b"x")
    assert time.monotonic() - start > 2.9
    assert {read_head(each)[:13] for each in [dripping, *slow]} == {"HTTP/1.1 408 "}


def test_a_resting_connection_is_closed_without_a_word(postern):
    proxy = postern.proxy("--allow", "a.test", env={"POSTERN_TEST_PROXY_SPEEDUP": 30})
    start = time.monotonic()
    connection, head = proxy.ask("HEAD http://a.test/ HTTP/1.1\r\n\r\n")
    assert " 200 " in head and read_all(connection) == b""
    assert time.monotonic() - start > 3.9


def push_until_blocked(connection):
    connection.settimeout(0.2)
    with pytest.raises(TimeoutError):
        for _ in range(4096):
            connection.sendall(bytes(1 << 16))


def test_peers_that_never_read_cost_bounded_memory(postern, silent_port):
    proxy = postern.proxy("--allow", "a.test:*")
    assert_in_order(proxy)
    memory = heap_kib(proxy_pid(proxy))
    download = f"GET http://a.test/bytes/{1 << 40} HTTP/1.1\r\n\r\n".encode()
    for _ in range(10):
        proxy.connect().sendall(download)
        proxy.tunnel("a.test:80").sendall(download.replace(b"http://a.test", b""))
    push_until_blocked(proxy.tunnel(f"a.test:{silent_port}"))
    upload = proxy.connect()
    upload.sendall(f"PUT http://a.test:{silent_port}/ HTTP/1.1\r\n"
                   f"Content-Length: {1 << 40}\r\n\r\n".encode())
    push_until_blocked(upload)
    assert_in_order(proxy)
    assert_grew_less(proxy_pid(proxy), memory, 22 * 200)


def test_resets_at_every_point_leave_nothing_behind(postern, host):
    rude = host.serve(reset)
    proxy = postern.proxy("--allow", "*.test:*")
    assert proxy.status("refused.example:443") == 403
    assert proxy.status("nx.test:443") == 502
    held = descriptors(proxy_pid(proxy))
    for script in [b"CONNECT a.test:7 HTTP/1.1\r\n\r\n\x16\3\1\2\0\1",
                   b"\5\1\0\5\1\0\3\6a.test\0\7hello",
                   b"GET http://a.test/bytes/99999999 HTTP/1.1\r\n\r\n",
                   b"PUT http://a.test/ HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf",
                   b"GET http://a.test:%d/ HTTP/1.1\r\n\r\n" % rude,
                   b"CONNECT a.test:%d HTTP/1.1\r\n\r\nhello" % rude]:
        for length in range(len(script) + 1):
            connection = proxy.connect()
            connection.sendall(script[:length])
            if length == len(script):
                is_readable(connection)
            reset(connection)
    wait_for(lambda: descriptors(proxy_pid(proxy)) <= held, "descriptors to be closed")
    assert_in_order(proxy)


def test_reloads_under_load_fail_no_allowed_request(postern):
    rules = "[network]\nallow = a.test:7 a.test {}\n"
    postern.config(rules.format(""))
    proxy = postern.proxy()
    lasting = proxy.tunnel("a.test:7")
    done = threading.Event()

    def work():
        while not done.is_set():
            with proxy.tunnel("a.test:7") as tunnel:
                assert echoes(tunnel)
            connection, head = proxy.ask("HEAD http://a.test/ HTTP/1.1\r\n\r\n")
            connection.close()
            assert " 200 " in head and proxy.status("refused.example:443") == 403

    with concurrent.futures.ThreadPoolExecutor() as pool:
        workers = [pool.submit(work) for _ in range(4)]
        try:
            for turn in range(10):
                postern.config(rules.format(f"n{turn}.test:7"))
                proxy.process.send_signal(signal.SIGHUP)
                wait_for(lambda: proxy.status(f"n{turn}.test:7") == 200)
        finally:
            done.set()
        for worker in workers:
            worker.result()
    assert echoes(lasting)


def test_a_stopped_supervisor_delays_refusals_and_changes_no_verdict(postern, log):
    proxy = postern.proxy("--allow", "a.test:7", env={"POSTERN_TEST_PROXY_SPEEDUP": 10})
    assert echoes(proxy.tunnel("a.test:7"))
    proxy.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: status_field(proxy.process.pid, "State") == "T")
    start = time.monotonic()
    assert_in_order(proxy)
    assert time.monotonic() - start > 0.45
    proxy.process.send_signal(signal.SIGCONT)
    log.wait(event="refused", host="refused.example")


def test_a_killed_proxy_is_named(postern):
    proxy = postern.proxy("--allow", "a.test:7")
    tunnel = proxy.tunnel("a.test:7")
    os.kill(proxy_pid(proxy), signal.SIGKILL)
    assert proxy.process.wait(10) == 1 and "killed by signal 9" in proxy.process.err
    assert tunnel.recv(1) == b""


def test_a_proxy_that_stops_responding_cannot_keep_old_rules(postern):
    postern.config("[network]\nallow = a.test:7\n")
    proxy = postern.proxy(env={"POSTERN_TEST_PATIENCE_SPEEDUP": 4})
    tunnel = proxy.tunnel("a.test:7")
    os.kill(proxy_pid(proxy), signal.SIGSTOP)
    postern.config("")
    assert proxy.process.wait(30) == 1 and "stopped responding" in proxy.process.err
    assert tunnel.recv(1) == b""


def test_the_proxy_dies_with_its_supervisor(postern):
    proxy = postern.proxy("--allow", "a.test:7")
    tunnel = proxy.tunnel("a.test:7")
    proxy.process.kill()
    assert tunnel.recv(1) == b""


def test_the_proxy_is_confined(postern):
    proxy = postern.proxy("--allow", "a.test:7")
    assert_in_order(proxy)
    pid = proxy_pid(proxy)
    assert [status_field(pid, name) for name in ("Seccomp", "NoNewPrivs")] == ["2", "1"]
    assert int(status_field(pid, "CapEff"), 16) == 0 and os.getsid(pid) == pid
    postern.outside("cat", f"/proc/{postern.spawn('sleep', '60').pid}/environ").ok()
    assert "Permission denied" in postern.outside("cat", f"/proc/{pid}/environ").stderr
