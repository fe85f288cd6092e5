"""Both sides of the proxy's own limits. A limit in time must not fire early, and must then fire."""
import socket
import time
from pathlib import Path

import pytest

from rig import wait_for
from rig.peers import catch_up, descriptors, echoes, proxy_pid, read_all, status_field, threads
from rig.postern import read_head


def hurried(postern, factor, *flags):
    return postern.proxy(*flags, env={"POSTERN_TEST_PROXY_SPEEDUP": factor})


def assert_lasted(start, seconds):
    """The event loop's clock may lag by a tick."""
    assert seconds - 0.015 <= time.monotonic() - start < seconds + 5


def test_a_dial_has_30_seconds(postern):
    proxy = hurried(postern, 60, "--allow", "dead.test")
    start = time.monotonic()
    assert proxy.status("dead.test:443") == 504
    assert_lasted(start, 30 / 60)


@pytest.mark.parametrize("name, seconds, factor", [("a.test", 10, 15), ("nx.test", 1, 2)])
def test_a_lookup_is_kept_10_seconds_and_a_failed_one_1(postern, host, name, seconds, factor):
    proxy = hurried(postern, factor, "--allow", "*.test:7")
    start = time.monotonic()
    first = proxy.status(f"{name}:7")
    host.forget()

    def is_looked_up_again():
        assert proxy.status(f"{name}:7") == first
        return host.queries

    wait_for(is_looked_up_again, "a second lookup")
    assert_lasted(start, seconds / factor)


@pytest.mark.parametrize("count", [16, 17])
def test_16_addresses_of_a_name_are_tried(postern, host, count):
    host.add_name("many.test", *(f"203.0.113.{100 + number}" for number in range(count)))
    assert postern.proxy("--allow", "many.test:*").status(f"many.test:{host.CLOSED}") == 502
    assert len(set(host.connections)) == 16


def test_128_lookups_run_at_once(postern):
    proxy = postern.proxy("--allow", "*.test:7", env={"RES_OPTIONS": "timeout:30"})

    def threads_after_asking(names):
        for name in names:
            proxy.connect().sendall(f"CONNECT {name}:7 HTTP/1.1\r\n\r\n".encode())
        catch_up(proxy)
        for thread in Path(f"/proc/{proxy_pid(proxy)}/task").iterdir():
            wait_for(lambda: status_field(thread.name, "State") == "S", "a thread to have its name")
        return len(threads(proxy_pid(proxy), "lookup"))

    assert threads_after_asking(f"n{n}.hang{n % 4}.test" for n in range(128)) == 128
    assert threads_after_asking(["one-more.hang.test"]) == 128


def test_a_refused_client_has_2_seconds_to_stop_sending(postern):
    proxy = hurried(postern, 4)
    catch_up(proxy)
    start = time.monotonic()
    connection, head = proxy.request_tunnel("refused.example:443")
    assert " 403 " in head and b"postern allow" in read_all(connection)
    with pytest.raises(ConnectionError):
        wait_for(lambda: connection.sendall(b"more"), "the proxy to close")
    assert_lasted(start, 2 / 4)


def test_a_client_has_60_seconds_to_take_its_last_bytes(postern, host, cleanup):
    """Whole small replies pile up until one has to wait. Then 120 s of rest pass, and 60 more."""
    answered = []

    def answer(peer):
        while read_head(peer):
            answered.append(time.monotonic())
            peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 3000\r\n\r\n" + bytes(3000))

    port = host.serve(answer)
    proxy = hurried(postern, 100, "--allow", f"{host.V4}:{port}")
    client = cleanup.enter_context(socket.socket())
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
    client.connect(("127.0.0.1", proxy.port))
    client.sendall(f"GET http://{host.V4}:{port}/ HTTP/1.1\r\n\r\n".encode() * 400)
    wait_for(lambda: answered, "a request")
    pid = proxy_pid(proxy)
    held = descriptors(pid)
    wait_for(lambda: descriptors(pid) <= held - 2, "the host and the client to be let go")
    assert len(answered) < 400
    assert_lasted(answered[-1], (120 + 60) / 100)


def test_32_clients_over_the_cap_are_kept_to_hear_why(postern):
    proxy = postern.proxy("--allow", "a.test:7", "--set", "proxy.max_connections=1")
    tunnel = proxy.tunnel("a.test:7")
    held = descriptors(proxy_pid(proxy))
    start = time.monotonic()
    heads = [read_head(each) for each in [proxy.connect() for _ in range(33)]]
    assert echoes(tunnel) and all(" 503 " in head for head in heads)
    kept = descriptors(proxy_pid(proxy)) - held
    assert kept == 32 or (kept < 32 and time.monotonic() - start > 2)


def test_a_drain_has_25_seconds(postern, log):
    proxy = hurried(postern, 40, "--allow", "a.test:7")
    assert echoes(proxy.tunnel("a.test:7"))
    start = time.monotonic()
    assert proxy.process.stop() == 0
    assert_lasted(start, 25 / 40)
    assert log.records(event="allowed", host="a.test")
