"""Many connections of every kind leave memory and descriptors where they were."""
import concurrent.futures
import os
import socket
import ssl

import pytest

from rig import http2, wait_for
from rig.peers import descriptors, heap_kib, is_sanitized, proxy_pid, reset
from rig.postern import read_head

# POSTERN_SOAK=200000 makes it the long soak. Read here: tests get an environment of their own.
TOTAL = int(os.environ.get("POSTERN_SOAK", 4000))
TLS_EVERY = 101
HTTP2_EVERY = 103
# The summary keeps each refused host, up to its own limit. All of these come in the first quarter.
REFUSED_HOSTS = TOTAL // 64
# The proxy's heap keeps the pages of its peak, and a longer run meets a higher one. Its bound is
# still less than one allocation for each connection.
GROWTH_KIB = {"proxy": max(256, TOTAL // 100), "supervisor": 256}

POLICY = """
[network]
allow = a.test:* api.test:*
deny = denied.test
[inspect api.test]
allow = GET / /bytes/*
allow = POST /echo
[secret TOKEN]
hosts = api.test:*
"""
# What the client sends, and what it waits for. %d stands for one of the refused hosts.
PLAIN = [
    (b"CONNECT a.test:7 HTTP/1.1\r\n\r\nping", b"ping"),
    (b"\5\1\0\5\1\0\3\6a.test\0\7ping", b"ping"),
    (b"GET http://a.test/ HTTP/1.1\r\nConnection: close\r\n\r\n", b"hello"),
    (b"CONNECT denied.test:443 HTTP/1.1\r\n\r\n", b" 403 "),
    (b"GET http://n%d.unlisted.test/ HTTP/1.1\r\n\r\n", b" 403 "),
    (b"CONNECT a.test:9 HTTP/1.1\r\n\r\n", b" 502 "),
    (b"nonsense\r\n\r\n", b" 400 "),
    (b"CONNECT a.te", b""),
]
# The tunnel's host, the server name, the path, and what comes back; None if the handshake fails.
SECURE = [
    ("a.test", "a.test", "/", b"hello"),
    ("api.test", "api.test", "/", b"hello"),
    ("api.test", "api.test", "/elsewhere", b" 403 "),
    ("a.test", "denied.test", "/", None),
]


def converse(client, request, expected):
    client.sendall(request)
    heard = b""
    while expected not in heard:
        piece = client.recv(4096)
        assert piece, (request, heard)
        heard += piece
    # Resetting keeps the ports out of TIME_WAIT.
    reset(client)


def visit_securely(client, context, number):
    target, name, path, expected = SECURE[number % len(SECURE)]
    client.sendall(f"CONNECT {target}:443 HTTP/1.1\r\n\r\n".encode())
    assert " 200 " in read_head(client)
    if expected is None:
        with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
            context.wrap_socket(client, server_hostname=name)
        return
    with context.wrap_socket(client, server_hostname=name) as secure:
        converse(secure, f"GET {path} HTTP/1.1\r\nHost: {name}\r\n\r\n".encode(), expected)


def visit_with_http2(client, context, port, leaves_early):
    """Streams that are answered, refused, malformed, cancelled, and left open."""
    client.sendall(f"CONNECT api.test:{port} HTTP/1.1\r\n\r\n".encode())
    assert " 200 " in read_head(client)
    with context.wrap_socket(client, server_hostname="api.test") as secure:
        peer = http2.Peer(secure, authority=f"api.test:{port}")
        echoed, refused = peer.request("/echo", "POST", body=bytes(100_000)), peer.request("/no")
        assert (len(peer.finish(echoed).body), peer.finish(refused).status) == (100_000, 403)
        assert peer.fetch("/a b").reset
        cancelled = peer.request("/bytes/200000")
        peer.stalled.add(cancelled)
        peer.head_of(cancelled)
        peer.reset(cancelled, 8)
        assert peer.fetch().body.startswith(b"hello")
        if leaves_early:
            peer.request("/echo", "POST", body=b"unfinished", end=False)
            peer.ping()
        reset(secure)


@pytest.mark.tls
@pytest.mark.timeout(120 + TOTAL // 100)
def test_a_soak_of_mixed_connections_ends_flat(postern, host, log):
    postern.config(POLICY)
    proxy = postern.proxy("--quiet", env={"TOKEN": "a-real-value"})
    context, http2_context = host.client_context(), host.client_context()
    http2_context.set_alpn_protocols(["h2"])
    site = http2.Site(host)
    authority = log.path.parent / "proxy/authority.pem"
    wait_for(authority.exists, "the authority")
    for each in (context, http2_context):
        each.load_verify_locations(authority)

    def visit(number):
        with socket.create_connection(("127.0.0.1", proxy.port), 30) as client:
            if number % TLS_EVERY == 0:
                return visit_securely(client, context, number)
            if number % HTTP2_EVERY == 0:
                return visit_with_http2(client, http2_context, [443, site.port][number % 2],
                                        number % 3 == 0)
            request, expected = PLAIN[number % len(PLAIN)]
            name = b"%d" % (number // len(PLAIN) % REFUSED_HOSTS)
            return converse(client, request.replace(b"%d", name), expected)

    def soak(numbers):
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            for start in range(0, len(numbers), 1000):
                list(pool.map(visit, numbers[start:start + 1000]))
                host.forget()
                site.requests.clear()

    assert proxy.status("a.test:9") == 502
    processes = {"proxy": proxy_pid(proxy), "supervisor": proxy.process.pid}
    held = {name: descriptors(pid) for name, pid in processes.items()}
    # Each worker's heap first meets its peak: several of the costliest visits at once.
    soak(range(0, 24 * HTTP2_EVERY, HTTP2_EVERY))
    soak(range(TOTAL // 4))
    memory = {name: heap_kib(pid) for name, pid in processes.items()}
    soak(range(TOTAL // 4, TOTAL))
    for name, pid in processes.items():
        wait_for(lambda: descriptors(pid) <= held[name], f"the {name}'s descriptors to be closed")
        print(f"{name}: {memory[name]} KiB after a quarter, {heap_kib(pid)} KiB after {TOTAL}")
        # A sanitizer pads each allocation and holds freed ones back.
        assert is_sanitized() or heap_kib(pid) - memory[name] < GROWTH_KIB[name]
