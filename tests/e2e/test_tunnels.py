"""CONNECT tunnels through `postern proxy`: who gets one, and how bytes and ends cross it."""
import contextlib
import hashlib
import random
import re
import socket
import threading
import time
from pathlib import Path

import pytest

import degraded
from rig import free_port, wait_for
from rig.peers import (catch_up, descriptors, drain, echoes, is_readable, proxy_pid, read_all,
                       reset, status_field)

RELAYS = pytest.mark.parametrize("env", [{}, {"POSTERN_TEST_NO_SPLICE": "1"}],
                                 ids=["splice", "copy"])


def test_spellings_of_a_refused_host_reach_nothing(postern, host):
    proxy = postern.proxy("--allow", ".allowed.test", "--allow", "bad.test", "--deny", "bad.test")
    expected = {
        "BAD.test:443": 403, "bad.test.:443": 403, "[bad.test]:443": 400,
        "notallowed.test:443": 403, "allowed.test.evil.test:443": 403,
        "allowed.test@evil.test:443": 400, "allowed.test:22": 403, "allowed.test": 400,
        "allowed.test:0": 400, "allowed.test:65536": 400, f"{host.V4}:443": 403,
    }
    assert {target: proxy.status(target) for target in expected} == expected
    host.assert_saw_nothing()
    assert proxy.status("ALLOWED.test.:443") == 200


def test_a_refusal_shows_its_fix_everywhere_and_is_logged_first(postern, log):
    connection, head = postern.proxy().request_tunnel("pypi.test:443")
    assert log.records(event="refused", host="pypi.test", via="connect", reason="unlisted")
    status, *fields = head.split("\r\n")
    assert status == (
        'HTTP/1.1 403 postern refused pypi.test:443 (not on the allowlist). Add "allow = pypi.test"'
        " under [network] in ~/.config/postern/postern.ini, or run outside the sandbox:"
        " postern allow pypi.test")
    assert any(each.startswith("Proxy-Status: postern; error=http_request_denied; details=")
               and r'\"allow = pypi.test\"' in each for each in fields)
    assert b"postern allow pypi.test" in read_all(connection)


def test_a_name_may_not_lead_to_a_private_address_or_this_machine(postern, host, log):
    host.add_name("mirror.test", host.MACHINE_V4)
    host.add_name("mixed.test", host.PRIVATE, host.V4)
    proxy = postern.proxy("--allow", "*.test:7")
    assert proxy.status("private.test:7") == proxy.status("mirror.test:7") == 403
    assert not host.connections
    assert len(log.records(reason="address")) == 2
    assert echoes(proxy.tunnel("mixed.test:7"))
    assert host.PRIVATE not in str(host.connections)
    opened = postern.proxy("--set", "network.allow_private=private.test:7")
    assert echoes(opened.tunnel("private.test:7"))


def test_an_unreachable_host_is_a_502_or_504_with_the_cause(postern, host, log):
    proxy = postern.proxy("--allow", "*.test:*", env={"POSTERN_TEST_PROXY_SPEEDUP": 15})
    for target, status, cause in [(f"a.test:{host.CLOSED}", 502, "connection refused"),
                                  ("nx.test:443", 502, "does not resolve"),
                                  ("dead.test:443", 504, "timed out")]:
        line = proxy.request_tunnel(target)[1].split("\r\n")[0]
        assert line.startswith(f"HTTP/1.1 {status} ") and cause in line
        assert cause in log.wait(event="failed", host=target.split(":")[0])["detail"]


def test_a_missing_name_is_not_tried_under_a_search_domain(postern, host):
    proxy = postern.proxy("--allow", "missing.example:7", "--allow", "wiki:7",
                          env={"LOCALDOMAIN": "corp.test"})
    assert proxy.status("missing.example:7") == 502
    assert "corp.test" not in str(host.queries)
    assert echoes(proxy.tunnel("wiki:7"))


def test_a_name_is_looked_up_once_for_many_tunnels(postern, host):
    proxy = postern.proxy("--allow", "a.test:7")
    assert proxy.status("a.test:7") == 200
    host.forget()
    assert {proxy.status("a.test:7") for _ in range(20)} == {200}
    assert not host.queries


@pytest.mark.parametrize("name", ["halfdead.test", "a.v6.test", "a.dual.test"])
def test_the_live_family_wins_within_half_a_second(postern, name):
    proxy = postern.proxy("--allow", "*.test:7")

    def seconds_to_connect():
        start = time.monotonic()
        proxy.tunnel(f"{name}:7")
        return time.monotonic() - start

    assert any(seconds_to_connect() < 0.5 for _ in range(5))


def test_early_bytes_and_a_server_that_speaks_first(postern, host):
    proxy = postern.proxy("--allow", "a.test:*")
    connection, head = proxy.ask("CONNECT a.test:7 HTTP/1.1\r\n\r\nearly")
    assert " 200 " in head and connection.recv(100) == b"early"
    assert proxy.tunnel(f"a.test:{host.BANNER}").recv(100)


@RELAYS
def test_half_close_is_passed_on_and_the_whole_reply_arrives(postern, host, log, env):
    reply = random.Random(1).randbytes(1 << 20)
    port = host.serve(lambda peer: read_all(peer) == b"question" and peer.sendall(reply))
    connection = postern.proxy("--allow", "a.test:*", env=env).tunnel(f"a.test:{port}")
    connection.sendall(b"question")
    connection.shutdown(socket.SHUT_WR)
    assert read_all(connection) == reply
    record = log.wait(event="allowed", host="a.test", via="connect")
    assert (record["bytes_sent"], record["bytes_received"]) == (8, len(reply))


def test_the_client_may_go_on_after_the_host_has_finished(postern, host):
    heard = []
    port = host.serve(lambda peer: (peer.shutdown(socket.SHUT_WR), heard.append(read_all(peer))))
    connection = postern.proxy("--allow", "a.test:*").tunnel(f"a.test:{port}")
    assert read_all(connection) == b""
    connection.sendall(b"afterwards")
    connection.close()
    assert wait_for(lambda: heard) == [b"afterwards"]


@RELAYS
def test_more_bulk_tunnels_than_pipes_keep_their_bytes_apart(postern, env):
    proxy = postern.proxy("--allow", "a.test:7", env=env)
    tunnels = [proxy.tunnel("a.test:7") for _ in range(20)]
    sent = [b"x" + random.Random(seed).randbytes(2 << 20) for seed in range(len(tunnels))]
    for tunnel, data in zip(tunnels, sent):
        threading.Thread(target=lambda t=tunnel, d=data: (t.sendall(d), t.shutdown(socket.SHUT_WR)),
                         daemon=True).start()
    for tunnel, data in zip(tunnels, sent):
        assert hashlib.sha256(read_all(tunnel)).digest() == hashlib.sha256(data).digest()


def test_pipes_are_held_only_while_data_moves(postern, host):
    port = host.serve(lambda peer: (peer.recv(1), peer.sendall(bytes(32 << 20)), peer.recv(1)))
    proxy = postern.proxy("--allow", "a.test:*")
    tunnel = proxy.tunnel(f"a.test:{port}")
    pid = proxy_pid(proxy)
    idle = descriptors(pid)
    tunnel.sendall(b"x")
    wait_for(lambda: descriptors(pid) == idle + 2, "a pipe to be lent")
    drain(tunnel, 32 << 20)
    wait_for(lambda: descriptors(pid) == idle, "the pipe to be closed")


@pytest.mark.parametrize("listen, is_reno", [("127.0.0.1", True), ("0.0.0.0", False)])
def test_only_a_local_listener_has_its_congestion_control_chosen(postern, listen, is_reno):
    default = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
    port = free_port()
    postern.start("proxy", "--listen", f"{listen}:{port}", "--set", "proxy.clients=127.0.0.1"
                  ).wait_port(port)
    with socket.create_connection(("127.0.0.1", port)) as client:  # until the proxy has it
        client.sendall(b"nonsense\r\n\r\n")
        assert client.recv(1)
    listed = postern.outside("ss", "-ltni", "sport", f":{port}").ok().split()
    assert ("reno" if is_reno else default) in listed


def test_a_reset_is_passed_on_as_a_reset(postern, host):
    port = host.serve(lambda peer: (peer.recv(1), reset(peer)))
    connection = postern.proxy("--allow", "a.test:*").tunnel(f"a.test:{port}")
    connection.sendall(b"x")
    with pytest.raises(ConnectionResetError):
        connection.recv(1)


def test_a_reload_closes_only_the_tunnels_that_it_no_longer_allows(postern, host, log):
    postern.config("[network]\nallow = kept.test:7 dropped.test:7 a.v6.test:7 watched.test:443\n")
    proxy = postern.proxy()
    kept, *lost = map(proxy.tunnel, ["kept.test:7", "dropped.test:7", "a.v6.test:7",
                                     "watched.test:443"])
    postern.config("[network]\nallow = kept.test:7 a.v6.test:7 new.test:7 watched.test\n"
                   f"deny = [{host.V6}]\n[inspect watched.test]\nallow = GET /\n")
    for tunnel in lost:
        with pytest.raises(ConnectionResetError):
            tunnel.recv(1)
    assert echoes(kept) and echoes(proxy.tunnel("new.test:7"))
    assert "rules changed" in log.wait(event="refused", host="dropped.test")["detail"]


def test_a_tunnel_still_open_at_exit_is_recorded(postern, log):
    postern.python("""if True:
        import os, socket, urllib.parse
        proxy = urllib.parse.urlsplit(os.environ["https_proxy"])
        tunnel = socket.create_connection((proxy.hostname, proxy.port))
        tunnel.sendall(b"CONNECT a.test:7 HTTP/1.1\\r\\n\\r\\n")
        tunnel.recv(100)
        tunnel.sendall(b"12345")
        tunnel.recv(100)
        if os.fork() == 0:
            tunnel.recv(1)
        """, "--allow", "a.test:7").ok()
    assert log.records(event="allowed", host="a.test", bytes_sent=5, bytes_received=5)


def test_a_silent_tunnel_lasts_a_day(postern):
    second = 30001  # of the proxy's, in one of ours; the rounds are then exactly 2 ms apart
    proxy = postern.proxy("--allow", "203.0.113.10:7", env={"POSTERN_TEST_PROXY_SPEEDUP": second})

    def try_to_open():
        """The other limits are now a millisecond or two."""
        with contextlib.suppress(ConnectionError):
            asked = time.monotonic()
            connection, head = proxy.request_tunnel("203.0.113.10:7")
            return " 200 " in head and (asked, connection)
        return None

    start, tunnel = wait_for(try_to_open)
    with pytest.raises(ConnectionResetError):
        tunnel.recv(1)
    assert (time.monotonic() - start) * second > 23.8 * 3600


def test_a_quiet_tunnel_is_kept_alive_toward_its_host(postern, host):
    proxy = postern.proxy("--allow", "a.test:7", env={"POSTERN_TEST_PROXY_SPEEDUP": 30})
    proxy.tunnel("a.test:7")

    def is_probing():
        return "keepalive" in postern.outside("ss", "-tno", "dst", f"{host.V4}:7").ok()

    assert not is_probing()
    wait_for(is_probing, "a keep-alive timer")


def test_a_drain_finishes_open_tunnels_and_takes_no_new_ones(postern, log):
    proxy = postern.proxy("--allow", "a.test")
    tunnel = proxy.tunnel("a.test:80")
    resting, _ = proxy.ask("HEAD http://a.test/ HTTP/1.1\r\n\r\n")
    proxy.process.terminate()
    assert resting.recv(1) == b""
    with pytest.raises(ConnectionRefusedError):
        proxy.connect()
    tunnel.sendall(b"GET / HTTP/1.0\r\n\r\n")
    assert b"hello" in read_all(tunnel)
    tunnel.close()
    assert proxy.process.wait(10) == 0
    assert log.records(event="allowed", via="connect")


def test_questions_are_bounded_and_end_when_their_clients_leave(postern, host):
    proxy = postern.proxy("--ask", "--allow", "a.test:7")

    def ask_about(name):
        connection = proxy.connect()
        connection.sendall(f"CONNECT {name}:443 HTTP/1.1\r\n\r\n".encode())
        return connection

    waiting = [ask_about(f"n{number}.test") for number in [*range(64), 0]]
    catch_up(proxy)
    assert "too many other questions" in proxy.request_tunnel("one-more.test:443")[1]
    assert not any(is_readable(each, 0) for each in waiting)
    host.assert_saw_nothing()
    assert echoes(proxy.tunnel("a.test:7"))
    waiting[1].close()
    wait_for(lambda: not is_readable(ask_about("one-more.test"), 0.3), "room for a question")


def test_a_machine_with_no_ipv6_connects_at_once_or_says_why_not(postern):
    proxy = postern.proxy("--allow", "*.test:7", wrapper=degraded.WITHOUT_IPV6)
    assert echoes(proxy.tunnel("a.dual.test:7"))
    assert "502 postern could not reach a.v6.test:7 (this machine has no IPv6)" in (
        proxy.request_tunnel("a.v6.test:7")[1])


def test_the_proxy_serves_without_landlock_or_user_namespaces(postern):
    proxy = postern.proxy("--allow", "a.test:7", wrapper=degraded.WITHOUT_EITHER)
    assert echoes(proxy.tunnel("a.test:7"))
    assert status_field(proxy_pid(proxy), "Seccomp_filters") == "2"  # the wrapper's and its own
    assert "no Landlock, so the proxy process can read" in proxy.process.err


def test_what_is_open_for_a_second_is_in_the_log_before_postern_is_killed(postern, log, scratch):
    proxy = postern.proxy("--allow", ".test:*")
    proxy.tunnel("brief.test:7").close()
    began = time.monotonic()
    proxy.tunnel("killed.test:7")
    ending = [proxy.tunnel("ended.test:7") for _ in range(2)]
    proxy.ask("GET http://plain.test/events HTTP/1.1\r\n\r\n")
    opened = log.wait(event="opened", host="killed.test", port=7, via="connect", count=0)
    assert time.monotonic() - began > 0.95 and opened["rule"] == "--allow"
    log.wait(event="opened", host="plain.test", method="GET")
    wait_for(lambda: len(log.records(event="opened", host="ended.test")) == 2)  # another worker's
    for link in ending:
        link.close()
    wait_for(lambda: sum(each.get("count", 1) for each in log.records(host="ended.test")) == 2)
    proxy.process.kill()
    assert len(log.records(event="opened", host="ended.test")) == 2
    assert [each["event"] for each in log.records(host="brief.test")] == ["allowed"]
    assert [each["event"] for each in log.records(host="killed.test")] == ["opened"]
    assert "killed.test" in postern("log", "--all").ok()
    assert "killed.test" not in postern("log").ok() + postern("log", "--suggest").ok()
    postern("log", "--all", "--html", scratch / "log.html").ok()
    assert not re.search(r"\b(nan|inf)\b", (scratch / "log.html").read_text())
