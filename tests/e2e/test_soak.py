"""Many connections of every kind leave memory and descriptors where they were."""
import concurrent.futures
import os
import socket
import ssl

import pytest

from rig import wait_for
from rig.peers import descriptors, heap_kib, is_sanitized, proxy_pid, reset
from rig.postern import read_head

# POSTERN_SOAK=200000 makes it the long soak. Read here: tests get an environment of their own.
TOTAL = int(os.environ.get("POSTERN_SOAK", 4000))
TLS_EVERY = 101
# The summary keeps each refused host, up to its own limit. All of these come in the first quarter.
REFUSED_HOSTS = TOTAL // 64

POLICY = """
[network]
allow = a.test:* api.test
deny = denied.test
[inspect api.test]
allow = GET /
[secret TOKEN]
hosts = api.test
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


@pytest.mark.tls
@pytest.mark.timeout(120 + TOTAL // 100)
def test_a_soak_of_mixed_connections_ends_flat(postern, host, log):
    postern.config(POLICY)
    proxy = postern.proxy("--quiet", env={"TOKEN": "a-real-value"})
    context = host.client_context()
    authority = log.path.parent / "proxy/authority.pem"
    wait_for(authority.exists, "the authority")
    context.load_verify_locations(authority)

    def visit(number):
        with socket.create_connection(("127.0.0.1", proxy.port), 30) as client:
            if number % TLS_EVERY == 0:
                return visit_securely(client, context, number)
            request, expected = PLAIN[number % len(PLAIN)]
            name = b"%d" % (number // len(PLAIN) % REFUSED_HOSTS)
            return converse(client, request.replace(b"%d", name), expected)

    def soak(first, end):
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            for start in range(first, end, 1000):
                list(pool.map(visit, range(start, min(start + 1000, end))))
                host.forget()

    assert proxy.status("a.test:9") == 502
    processes = {"proxy": proxy_pid(proxy), "supervisor": proxy.process.pid}
    held = {name: descriptors(pid) for name, pid in processes.items()}
    soak(0, TOTAL // 4)
    memory = {name: heap_kib(pid) for name, pid in processes.items()}
    soak(TOTAL // 4, TOTAL)
    for name, pid in processes.items():
        wait_for(lambda: descriptors(pid) <= held[name], f"the {name}'s descriptors to be closed")
        print(f"{name}: {memory[name]} KiB after a quarter, {heap_kib(pid)} KiB after {TOTAL}")
        # A sanitizer pads each allocation and holds freed ones back.
        assert is_sanitized() or heap_kib(pid) - memory[name] < 256
