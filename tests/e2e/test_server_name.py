"""The check on the server name of a TLS hello that opens a tunnel."""
import contextlib
import socket
import ssl
import time

import pytest

ALLOW = ("--allow", "a.test:*", "--allow", "b.test:*", "--allow", "web.test")


def vector(width, content):
    return len(content).to_bytes(width, "big") + content


def hello(name, padding=0, cut=16384):
    """With a GREASE extension and any padding before the name, in records of `cut` bytes."""
    extensions = b"\x0a\x0a" + vector(2, b"\0") + b"\0\x15" + vector(2, bytes(padding))
    if name is not None:
        extensions += b"\0\0" + vector(2, vector(2, b"\0" + vector(2, name.encode())))
    message = b"\1" + vector(3, b"\3\3" + bytes(33) + b"\0\2\x13\1\1\0" + vector(2, extensions))
    return b"".join(b"\x16\3\1" + vector(2, message[at:at + cut])
                    for at in range(0, len(message), cut))


def echo_of(link, sent, step=1 << 20):
    """What comes back from a port that echoes, so what was forwarded."""
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    echo = b""
    with contextlib.suppress(ConnectionError):
        for at in range(0, len(sent), step):
            link.sendall(sent[at:at + step])
        while len(echo) < len(sent) and (piece := link.recv(65536)):
            echo += piece
    return echo


@pytest.mark.parametrize("shape, step", [({}, 1 << 20), ({}, 1), ({"cut": 3}, 7),
                                         ({"padding": 40_000}, 1400)])
def test_a_hello_is_read_whole_before_any_of_it_goes_on(postern, host, log, shape, step):
    proxy = postern.proxy(*ALLOW)
    for name in ("a.test", "B.test.", None):
        sent = hello(name, **shape)
        assert echo_of(proxy.tunnel("a.test:7"), sent, step) == sent
    assert log.records(event="refused") == []
    assert echo_of(proxy.tunnel("a.test:7"), hello("bad.test", **shape), step)[:1] != b"\x16"
    assert log.wait(event="refused", reason="sni")["host"] == "bad.test"
    assert not any("bad.test" in str(each) for each in host.queries)


def test_a_hello_in_the_same_packet_as_the_request_is_checked(postern, log):
    link, _ = postern.proxy(*ALLOW).ask(b"CONNECT a.test:7 HTTP/1.1\r\n\r\n" + hello("bad.test"))
    with contextlib.suppress(ConnectionError):
        assert link.recv(1) != b"\x16"
    log.wait(reason="sni", host="bad.test")


def test_a_server_that_speaks_first_is_heard_and_the_hello_still_checked(postern, host, log):
    proxy = postern.proxy(*ALLOW)
    for sent, passes in [(b"EHLO\r\n", True), (hello("bad.test"), False)]:
        link = proxy.tunnel(f"a.test:{host.BANNER}")
        assert link.makefile("rb", 0).readline().endswith(b"\n")
        assert (echo_of(link, sent) == sent) == passes
    log.wait(reason="sni", host="bad.test")


def test_one_byte_of_another_protocol_passes_at_once(postern):
    assert echo_of(postern.proxy(*ALLOW).tunnel("a.test:7"), b"x") == b"x"


@pytest.mark.parametrize("sent", [hello("bad.test\0.a.test"), b"\x16\3\1\0\4\2\0\0\0",
                                  b"\x15\3\1\0\2\1\x5a" + hello("bad.test")],
                         ids=["nul", "not-a-hello", "behind-an-alert"])
def test_a_malformed_hello_ends_that_tunnel(postern, log, sent):
    proxy = postern.proxy(*ALLOW)
    assert echo_of(proxy.tunnel("a.test:7"), sent) != sent
    log.wait(event="refused", reason="malformed")
    assert echo_of(proxy.tunnel("a.test:7"), b"fine") == b"fine"


def test_a_hello_that_has_begun_has_30_s(postern, log):
    link = postern.proxy(*ALLOW, env={"POSTERN_TEST_PROXY_SPEEDUP": 30}).tunnel("a.test:7")
    start = time.monotonic()
    assert echo_of(link, hello("a.test")[:-1])[:1] != b"\x16"
    assert 0.98 < time.monotonic() - start < 20
    assert "in time" in log.wait(event="refused", reason="malformed")["detail"]


def test_a_denied_name_cannot_ride_on_an_allowed_address(postern, host, log):
    proxy = postern.proxy("--allow", "*", "--deny", "bad.test")
    with pytest.raises((ssl.SSLError, ConnectionError)):
        host.client_context().wrap_socket(proxy.tunnel(f"{host.V4}:443"),
                                          server_hostname="bad.test")
    log.wait(reason="sni", host="bad.test")


@pytest.mark.parametrize("route", ["--noproxy '*'", "-x socks5h://${https_proxy#http://}"])
def test_the_other_ways_in_are_checked_too(postern, host, log, route):
    curl = f"curl -sS {route} --connect-to ::a.test:"
    assert postern.sh(f"{curl} https://web.test/", *ALLOW).ok() == "hello from web.test\n"
    assert postern.sh(f"{curl} https://bad.test/", *ALLOW).returncode != 0
    log.wait(reason="sni", host="bad.test")
    assert len(host.requests) == 1
