"""The proxy is the only route: what the kernel and the broker let through, and what they stop."""
import re
import socket
import subprocess

import pytest

from attempts import assert_all_work, assert_none_works, inside, outside
from degraded import (ABI_TCP, LANDLOCK_ABI, PYTHON, WITHOUT_IPV6, WITHOUT_NFTABLES, cap_landlock,
                      on_kernels)
from rig import free_port, wait_for
from rig.host import RESOLVER

DIRECT = ("curl", "-fsSm", "20", "--noproxy", "*")


def greet(connection):
    connection.sendall(b"hello\n")


def ways_out(host):
    def exchange(making, address):
        return f"s = {making}; s.connect({address}); s.send(b'x'); s.recv(1) or os.close(-1)"

    echo4, echo6 = (host.V4, host.ECHO), (host.V6, host.ECHO)
    return {
        "tcp": exchange("socket()", echo4),
        "tcp6": exchange("socket(AF_INET6)", echo6),
        "mapped": exchange("socket(AF_INET6)", (f"::ffff:{host.V4}", host.ECHO)),
        "mptcp": exchange("socket(AF_INET, SOCK_STREAM, 262)", echo4),
        "fast open": f"s = socket(); s.sendto(b'x', MSG_FASTOPEN, {echo4}); "
                     "s.recv(1) or os.close(-1)",
        "dns": "s = socket(AF_INET, SOCK_DGRAM); s.settimeout(20); "
               f"s.connect(({RESOLVER!r}, 53)); "
               r"s.send(b'\0\1\1\0\0\1' + bytes(6) + b'\1a\4test\0\0\1\0\1'); s.recv(512)",
        "lookup": "getaddrinfo('other.test', 80)",
    }


@pytest.mark.parametrize("isolation, abi, tier", [
    *[(isolation, abi, tier) for isolation in ("namespaces", "fallback") for abi in (99, 3)
      for tier in ("proxy-only", "none")],
    ("namespaces", 0, "proxy-only"), ("fallback", 8, "proxy-only"),
], indirect=["isolation"])
def test_nothing_leaves_but_through_the_proxy(postern, isolation, abi, tier, host):
    cap_landlock(postern, abi)
    assert_none_works(inside(postern, ways_out(host), "--tier", tier))
    host.assert_saw_nothing()
    assert_all_work(outside(postern, ways_out(host)))


@on_kernels(3)
def test_the_open_tier_has_the_hosts_network(postern, isolation, abi, host):
    cap_landlock(postern, abi)
    assert_all_work(inside(postern, ways_out(host), "--tier", "open"))


def test_only_the_proxy_tier_sets_the_variables(postern, isolation):
    def variables(tier):
        lines = postern.run("--tier", tier, "env").ok().splitlines()
        return dict(line.split("=", 1) for line in lines if "_proxy=" in line.lower())

    found = variables("proxy-only")
    assert found["no_proxy"] == found["NO_PROXY"] and found["no_proxy"].startswith("localhost,")
    (url,) = {found[name] for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")}
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", url)
    assert variables("none") == {}


def test_another_host_on_the_proxys_port_is_not_reached(postern, isolation, host):
    process = postern.start(
        "run", "sh", "-c", f"echo ${{http_proxy##*:}}; read go; curl -sSm20 --noproxy '*' "
        f"{host.V4}:${{http_proxy##*:}}", stdin=subprocess.PIPE).wait_output("\n")
    port = host.serve(greet, int(wait_for(lambda: process.out)))
    host.forget()
    process.stdin.close()
    assert process.wait(30) != 0
    host.assert_saw_nothing()
    assert socket.create_connection((host.V4, port)).recv(6) == b"hello\n"


@on_kernels(3)
def test_the_hosts_loopback_opens_by_rule_alone(postern, isolation, abi, serve_locally, log):
    cap_landlock(postern, abi)
    allowed, other = serve_locally(greet), serve_locally(greet)
    statements = {
        name: f"assert create_connection(({address!r}, {port})).recv(6) == b'hello\\n'"
        for name, address, port in [("allowed", "localhost", allowed),
                                    ("other", "localhost", other),
                                    ("other by zero", "0.0.0.0", other)]}
    assert inside(postern, statements, "--allow", f"localhost:{allowed}", "--learn") == {
        "allowed": "ok", "other": "ECONNREFUSED", "other by zero": "ECONNREFUSED"}
    assert log.records(event="allowed", host="localhost", port=allowed)
    assert_all_work(outside(postern, statements))


def test_a_localhost_port_follows_a_reload(postern, isolation, serve_locally):
    port = serve_locally(greet)
    postern.config("")
    process = postern.start("run", "bash", "-c", f"""
        reach() {{ read -r word < /dev/tcp/127.0.0.1/{port}; }} 2>/dev/null
        reach || echo closed
        until reach; do sleep 0.05; done; echo $word
        while reach; do sleep 0.05; done; echo gone""").wait_output("closed")
    postern.config(f"[network]\nallow = localhost:{port}\n")
    process.wait_output("hello")
    postern.config("[network]\n")
    process.wait_output("gone")


@pytest.mark.parametrize("count", [128, 129])
def test_the_number_of_localhost_ports(postern, serve_locally, count):
    last = serve_locally(greet, 20000 + count - 1)
    result = postern.run("--allow", f"localhost:20000-{last}", "bash", "-c",
                         f"cat < /dev/tcp/127.0.0.1/{last}")
    assert (result.stdout == "hello\n") == (count == 128)
    assert ("only 128 of the allowed localhost ports" in result.stderr) == (count == 129)


@on_kernels(3)
def test_servers_inside_are_reached_inside(postern, isolation, abi):
    cap_landlock(postern, abi)
    results = inside(postern, {
        "loopback": "talk(serve(AF_INET, ('127.0.0.1', 0)))",
        "any address": "talk(serve(AF_INET, ('0.0.0.0', 0)))",
        "ipv6": "talk(serve(AF_INET6, ('::1', 0)))",
        "dual stack": "s = serve(AF_INET6, ('::', 0)); "
                      "create_connection(('127.0.0.1', s.getsockname()[1]))",
        "a port found free": "s = socket(); s.bind(('', 0)); a = s.getsockname(); s.close(); "
                             "talk(serve(AF_INET, a))",
        "a port used again": "s = serve(AF_INET, ('', 0)); a = s.getsockname(); s.close(); "
                             "talk(serve(AF_INET, a))",
        "a second try": "s = socket(); s.bind(('127.0.0.1', 0)); c = socket(); "
                        "assert c.connect_ex(s.getsockname()); s.listen(); "
                        "c.connect(s.getsockname())",
        "a moved descriptor": "s = socket(); s.bind(('127.0.0.1', 0)); d = s.dup(); s.close(); "
                              "serve(AF_INET, ('', 0)); d.listen(); talk(d)",
        "options kept": "s = serve(AF_INET, ('127.0.0.1', 0)); c = socket(); "
                        "c.setsockopt(6, TCP_NODELAY, 1); c.settimeout(20); "
                        "c.connect(s.getsockname()); assert c.getsockopt(6, TCP_NODELAY)",
        "asked again": "s = serve(AF_INET, ('127.0.0.1', 0)); a = s.getsockname(); "
                       "assert create_connection(a).connect_ex(a) == errno.EISCONN",
        "a reset": "s = serve(AF_INET, ('127.0.0.1', 0)); c = create_connection(s.getsockname()); "
                   "p = s.accept()[0]; c.setsockopt(1, SO_LINGER, bytes((ctypes.c_int * 2)(1))); "
                   "c.close()\ntry: p.recv(1); os.close(-1)\nexcept ConnectionResetError: pass",
        "lookups": "getaddrinfo('localhost', 80, AF_INET, flags=AI_ADDRCONFIG)",
    })
    if isolation == "fallback" and abi < ABI_TCP:
        assert results.pop("ipv6") == results.pop("dual stack") == "EAFNOSUPPORT"
    assert_all_work(results)


def test_a_server_inside_is_not_reached_from_another_host(postern, isolation, host):
    def reached(start):
        port = free_port()
        start(PYTHON, "-uc", f"import socket, time; s = socket.create_server(('', {port})); "
              "print('up'); time.sleep(60)").wait_output("up\n")
        with host.inside():
            client = socket.socket()
        with client:
            return client.connect_ex((host.MACHINE_V4, port)) == 0

    assert reached(postern.spawn)
    assert not reached(lambda *argv: postern.start("run", *argv))


def test_literal_addresses_are_judged_and_logged(postern, isolation, host, log):
    urls = {host.V4: f"http://{host.V4}/", host.V6: f"http://[{host.V6}]/"}
    if isolation == "fallback" and LANDLOCK_ABI < ABI_TCP:
        result = postern.run("--allow", urls[host.V6], *DIRECT, urls.pop(host.V6))
        assert result.returncode != 0 and "no IPv6 sockets" in result.stderr
    for address, url in urls.items():
        host.forget()
        assert postern.run(*DIRECT, url).returncode != 0
        host.assert_saw_nothing()
        assert log.records(event="refused", host=address, via="transparent")
        assert "hello" in postern.run("--allow", url, *DIRECT, url).ok()


def test_a_server_inside_may_have_a_port_that_is_allowed_outside(postern):
    assert_all_work(inside(postern, {
        "both": "s = serve(AF_INET, ('', 8080)); talk(s); c = create_connection(('a.test', 8080)); "
                r"c.send(b'GET / HTTP/1.0\r\n\r\n'); assert c.recv(4) == b'HTTP'",
    }, "--allow", "a.test:8080"))


@pytest.mark.parametrize("wrapper", [WITHOUT_NFTABLES, WITHOUT_IPV6], ids=["nftables", "ipv6"])
def test_the_transparent_route_without(postern, wrapper, host, log):
    postern.wrapper = wrapper
    result = postern.run("--allow", "a.test", "--allow", "b.test:8080", *DIRECT, "https://a.test/",
                         "http://b.test:8080/")
    assert result.ok().count("hello") == 2 and result.stderr == ""
    host.forget()
    assert postern.run("--allow", "a.test", *DIRECT, f"http://{host.V4}/").returncode != 0
    host.assert_saw_nothing()
    assert log.records(event="refused", host=host.V4, via="transparent")


@pytest.mark.parametrize("count", [64, 65])
def test_the_number_of_ports_without_nftables(postern, count):
    first = 8080 - (count - 3)
    result = postern.run("--allow", f"a.test:{first}-8080", *DIRECT, "http://a.test:8080/",
                         wrapper=WITHOUT_NFTABLES)
    assert ("hello" in result.stdout) == (count == 64)
    assert ("only 64 of the allowed ports" in result.stderr) == (count == 65)
