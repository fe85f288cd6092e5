"""SOCKS5, on the same port as HTTP."""
import contextlib
import ipaddress
import socket
import time

import pytest

GREETING = b"\5\1\0"
GRANTED, NOT_ALLOWED, REFUSED, NO_SUCH_COMMAND = 0, 2, 5, 7


def request(host, port, command=1):
    try:
        address = ipaddress.ip_address(host)
        where = (b"\1" if address.version == 4 else b"\4") + address.packed
    except ValueError:
        where = bytes([3, len(host)]) + host.encode()
    return bytes([5, command, 0]) + where + port.to_bytes(2, "big")


def read(link, count):
    seen = b""
    with contextlib.suppress(ConnectionError):
        while len(seen) < count and (piece := link.recv(count - len(seen))):
            seen += piece
    return seen


def ask(proxy, message):
    """Returns the connection and the reply's code, or None if it was closed instead."""
    link = proxy.connect()
    link.sendall(GREETING)
    assert read(link, 2) == b"\5\0"
    link.sendall(message)
    reply = read(link, 10)
    return link, reply[1] if reply else None


@pytest.mark.parametrize("target, rule", [("A.test.", "a.test:7"),
                                          ("203.0.113.10", "203.0.113.10:7"),
                                          ("2001:db8::10", "[2001:db8::10]:7")])
def test_each_kind_of_address_is_relayed_when_allowed(postern, log, target, rule):
    link, code = ask(postern.proxy("--allow", rule), request(target, 7))
    assert code == GRANTED
    link.sendall(b"ping")
    link.shutdown(socket.SHUT_WR)
    assert read(link, 5) == b"ping"
    log.wait(event="allowed", via="socks", port=7)


def test_curl_speaks_it(postern):
    proxy = postern.proxy("--allow", "a.test")
    assert postern.outside("curl", "-sS", "-x", f"socks5h://127.0.0.1:{proxy.port}",
                           "https://a.test/").ok() == "hello from a.test\n"


@pytest.mark.parametrize("step", [1, 1000])
def test_it_may_come_all_at_once_or_a_byte_at_a_time(postern, step):
    link = postern.proxy("--allow", "a.test:7").connect()
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sent = GREETING + request("a.test", 7) + b"early"
    for at in range(0, len(sent), step):
        link.sendall(sent[at:at + step])
    reply = read(link, 17)
    assert reply.startswith(b"\5\0\5\0") and reply.endswith(b"early")


@pytest.mark.parametrize("target, port, reason", [
    ("other.test", 443, "unlisted"), ("bad.a.test", 443, "denied"), ("a.test", 7, "port"),
    ("203.0.113.10", 443, "unlisted")])
def test_the_same_rules_refuse(postern, host, log, target, port, reason):
    proxy = postern.proxy("--allow", ".a.test", "--deny", "bad.a.test")
    assert ask(proxy, request(target, port))[1] == NOT_ALLOWED
    assert log.records(event="refused", via="socks", host=target, reason=reason)
    host.assert_saw_nothing()


def test_a_closed_port_is_told_apart(postern, host, log):
    assert ask(postern.proxy("--allow", "a.test:*"), request("a.test", host.CLOSED))[1] == REFUSED
    log.wait(event="failed", via="socks")


def test_only_connect_is_served(postern, host):
    proxy = postern.proxy("--allow", "a.test:7")
    for command in (2, 3):
        assert ask(proxy, request("a.test", 7, command))[1] == NO_SUCH_COMMAND
    host.assert_saw_nothing()


@pytest.mark.parametrize("message", [
    request("bad.test\0.a.test", 443), request("", 443), request("a.test", 0),
    b"\5\1\0\x09junkjunk", b"\4\1\0\1junkjunk"], ids=["nul", "empty", "port", "kind", "version"])
def test_malformed_input_ends_that_exchange(postern, host, log, message):
    proxy = postern.proxy("--allow", ".a.test:*")
    assert ask(proxy, message)[1] != GRANTED
    log.wait(event="refused", via="socks", reason="malformed")
    host.assert_saw_nothing()
    assert ask(proxy, request("a.test", 7))[1] == GRANTED


def test_a_socks_handshake_has_30_s(postern):
    proxy = postern.proxy(env={"POSTERN_TEST_PROXY_SPEEDUP": 60})
    start, link = time.monotonic(), proxy.connect()
    link.sendall(GREETING + request("a.test", 7)[:-1])
    assert read(link, 3) == b"\5\0" and 0.48 < time.monotonic() - start < 10
