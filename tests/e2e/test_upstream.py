"""postern behind another proxy: tinyproxy, squid or microsocks, on the test host."""
import os
import select
import socket
import time

import pytest

from rig import Authority, free_port, http2, write
from rig.peers import drain
from rig.postern import read_head

PASSWORD = "c0rp-pass"
URL = f"http://me:{PASSWORD}@corp.test:3128"


@pytest.fixture
def tinyproxy(host, scratch):
    config = write(scratch / "tinyproxy.conf",
                   f"Port 3128\nBasicAuth me {PASSWORD}\nLogLevel Info\n")
    return host.start("tinyproxy", "-d", "-c", config, port=3128)


@pytest.fixture
def squid(host, scratch):
    """With the access rules that squid is installed with, and the line that lets a network in."""
    config = write(scratch / "squid.conf", """
        acl SSL_ports port 443
        acl Safe_ports port 80 21 443 70 210 1025-65535 280 488 591 777
        http_access deny !Safe_ports
        http_access deny CONNECT !SSL_ports
        http_access allow all
        http_port 3128
        pid_filename none
        access_log stdio:/dev/null
        cache_log /dev/null
        netdb_filename none
        pinger_enable off
        cache_mem 0
    """)
    return host.start("/usr/sbin/squid", "-N", "-n", f"t{os.getpid()}", "-f", config, port=3128)


@pytest.fixture
def microsocks(host):
    return host.start("microsocks", "-u", "me", "-P", PASSWORD, port=1080)


def configure(postern, upstream=URL, more=""):
    postern.config(f"[network]\nallow = .a.test .a.test:7\nupstream = {upstream}\n{more}\n")


def ports_dialled(host):
    return {port for _, port in host.connections}


def serve_tls_in_front(host, tls):
    """Returns a port that takes TLS off and passes the rest to tinyproxy."""
    def relay(front):
        with host.inside():
            back = socket.create_connection((host.V4, 3128))
        with back:
            while True:
                source = front if front.pending() else select.select([front, back], [], [])[0][0]
                if not (piece := source.recv(65536)):
                    return
                (back if source is front else front).sendall(piece)
    return host.serve(relay, tls=tls)


@pytest.mark.parametrize("curl",
                         ["https://a.test/", "http://a.test/", "--noproxy '*' https://a.test/"])
def test_requests_go_through_it_with_their_names_unresolved(postern, host, tinyproxy, curl):
    configure(postern)
    assert postern.sh(f"curl -sSf {curl}").ok() == "hello from a.test\n"
    assert ports_dialled(host) == {3128}
    assert "Proxy-Authorization" not in host.requests[0].headers
    tinyproxy.wait_output("a.test")


def test_the_callers_variables_are_the_default_and_their_password_stays_outside(
        postern, host, log, tinyproxy, isolation):
    result = postern.sh("env; cat /proc/[0-9]*/environ; curl -sSf https://a.test/",
                        "--allow", "a.test", env={"https_proxy": URL, "HTTP_PROXY": URL})
    assert result.ok().endswith("hello from a.test\n") and ports_dialled(host) == {3128}
    shown = postern("config", env={"https_proxy": URL}).ok()
    assert "corp.test" in shown
    assert PASSWORD not in result.stdout + result.stderr + log.text() + shown


def test_it_cannot_be_asked_to_echo_its_password(postern, host):
    def answer_trace(link):
        head = read_head(link)
        echo = head if "max-forwards: 0" in head.lower() else "passed on"
        link.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {len(echo)}\r\n\r\n{echo}".encode())

    configure(postern, f"http://me:{PASSWORD}@corp.test:{host.serve(answer_trace)}")
    assert postern.sh("curl -sS -X TRACE -H 'Max-Forwards: 0' http://a.test/").ok() == "passed on"


def test_none_and_the_bypass_list_go_direct(postern, host):
    for upstream, more in [("none", ""), (URL, "upstream_bypass = .a.test")]:
        configure(postern, upstream, more)
        postern.sh("curl -sSf https://www.a.test/", env={"https_proxy": URL}).ok()
    assert ports_dialled(host) == {443}


def test_our_rules_come_first(postern, host, tinyproxy):
    configure(postern, more="allow = *")
    proxy = postern.proxy("--deny", "other.test")
    host.forget()
    assert [proxy.status("other.test:443"), proxy.status(f"{host.PRIVATE}:443")] == [403, 403]
    host.assert_saw_nothing()


@pytest.mark.parametrize("request_line, upstream, cause", [
    ("CONNECT a.test:443", "http://me:wrong@corp.test:3128", "password"),
    ("CONNECT a.test:443", "http://corp.test:3128", "password"),
    ("GET http://a.test/", "http://corp.test:3128", "password"),
    ("GET http://a.test/", "http://corp.test:9", "refused")])
def test_its_failures_are_a_502_with_the_cause(postern, tinyproxy, upstream, cause, request_line):
    configure(postern, upstream)
    _, head = postern.proxy().ask(f"{request_line} HTTP/1.1\r\nHost: a.test\r\n\r\n")
    assert " 502 " in head and cause in head and "corp.test" in head and "wrong" not in head


def test_a_loop_is_detected(postern, log):
    one, other = free_port(), free_port()
    configure(postern, f"http://127.0.0.1:{other}")
    proxy = postern.proxy(port=one)
    postern.proxy("--set", f"network.upstream=http://127.0.0.1:{one}", port=other)
    for request_line in ("CONNECT a.test:443", "GET http://a.test/"):
        _, head = proxy.ask(f"{request_line} HTTP/1.1\r\nHost: a.test\r\n\r\n")
        assert head[9] == "5" and "loop" in head


@pytest.mark.tls
@pytest.mark.parametrize("more", ["", "[secret TOKEN]\nhosts = a.test"],
                         ids=["opaque", "inspected"])
def test_an_https_upstream(postern, host, tinyproxy, more):
    port = serve_tls_in_front(host, True)
    configure(postern, f"https://me:{PASSWORD}@corp.test:{port}", more)
    assert postern.sh('curl -sSf -H "Authorization: $TOKEN" https://a.test/bytes/3000000 '
                      "http://a.test/bytes/1000 | wc -c",
                      env={"TOKEN": "a-real-value"}).ok() == "3001000\n"
    assert ports_dialled(host) == {port}
    assert [each.headers["Authorization"] == "a-real-value" for each in host.requests] == [
        bool(more), False]


@pytest.mark.tls
def test_an_https_upstream_is_verified(postern, host, tinyproxy, scratch):
    context = Authority("stranger").issue(scratch, "corp.test").server_context()
    configure(postern, f"https://me:{PASSWORD}@corp.test:{serve_tls_in_front(host, context)}")
    _, head = postern.proxy().request_tunnel("a.test:443")
    assert " 502 " in head and "trusted authority" in head
    assert "a.test" not in tinyproxy.out


def test_plain_http_passes_a_stock_squid_by_every_route(postern, host, log, squid, isolation):
    configure(postern, "http://corp.test:3128", "allow = a.test:*")
    routes = ["", "--proxytunnel", "-x socks5h://${https_proxy#http://}"]
    routes += ["--noproxy '*'"] * (isolation == "namespaces")
    urls = "http://a.test/ http://a.test/again http://a.test:8080/ https://a.test/"
    result = postern.sh("; ".join(f"curl -sSf {route} {urls}" for route in routes))
    assert result.ok().count("hello from a.test") == 4 * len(routes)
    assert ports_dialled(host) == {3128}
    assert sum(each.get("count", 1) for each in log.records(event="allowed")) == 4 * len(routes)
    assert not log.records(event="failed")


def test_what_squid_gives_no_tunnel_carries_only_http_for_that_host(postern, host, log, squid):
    configure(postern, "http://corp.test:3128", "allow = a.test:* other.test")
    proxy = postern.proxy(env={"POSTERN_TEST_PROXY_SPEEDUP": "10"})
    assert proxy.status("a.test:22") == 502
    link = proxy.tunnel("a.test:80")
    link.sendall(b"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n")
    assert " 403 " in read_head(link)
    for port, words in [(2222, b"SSH-2.0-client\r\n"), (8443, b"\x16\3\1"), (3306, b"")]:
        link, began = proxy.tunnel(f"a.test:{port}"), time.monotonic()
        link.sendall(words)
        with pytest.raises(ConnectionResetError):
            link.recv(1)
        assert words or time.monotonic() - began > 0.4
        assert "answered 403" in log.wait(event="failed", port=port)["detail"]
    assert host.requests == []


@pytest.mark.tls
def test_a_socks_upstream_carries_every_kind_of_request(postern, host, log, microsocks):
    url, port = f"socks5h://me:{PASSWORD}@corp.test", http2.Site(host).port
    configure(postern, url, f"allow = api.test:* {host.V4} [{host.V6}]\n"
                            "[secret TOKEN]\nhosts = api.test:*")
    urls = (f"http://a.test/ https://a.test/ https://api.test:{port}/ http://{host.V4}/ "
            f"'http://[{host.V6}]/' --next --noproxy '*' http://a.test/")
    result = postern.sh(f"env; curl -sSf {urls}", env={"TOKEN": "a-real-value"})
    assert result.ok().count("hello") == 6
    assert ports_dialled(host) == {1080} and "a.test" not in str(host.queries)
    assert all(each.path == "/" and "Via" not in each.headers for each in host.requests)
    shown = postern("config").ok()
    assert "socks5h://***@corp.test:1080" in shown
    assert PASSWORD not in result.stdout + result.stderr + log.text() + shown


def test_a_socks_upstream_may_come_from_the_caller_and_answer_in_pieces(postern, host):
    def serve(link):
        assert drain(link, 3) == b"\5\1\0"
        link.sendall(b"\5\0")
        assert drain(link, 13) == b"\5\1\0\3\6a.test\0\x19"
        for byte in b"\5\0\0\3\4here\0":
            link.sendall(bytes([byte]))
            time.sleep(0.005)
        link.sendall(b"\1the host speaks first")

    proxy = postern.proxy("--allow", "a.test:25",
                          env={"all_proxy": f"socks5://corp.test:{host.serve(serve)}"})
    assert drain(proxy.tunnel("a.test:25"), 21) == b"the host speaks first"


@pytest.mark.parametrize("upstream, cause", [
    ("me:wrong@corp.test", "does not accept the user and password"),
    ("corp.test", "wants a user and password"),
    (f"me:{PASSWORD}@corp.test", "the host refused its connection"),
    ("corp.test:25", "not SOCKS5")])
def test_a_socks_upstreams_failures_name_their_cause(postern, microsocks, upstream, cause):
    configure(postern, f"socks5h://{upstream}", "allow = a.test:9")
    _, head = postern.proxy().request_tunnel("a.test:9")
    assert " 502 " in head and cause in head and "corp.test" in head and "wrong" not in head


@pytest.mark.parametrize("length, status", [(255, 0), (256, 2)])
def test_a_socks_password_has_at_most_255_bytes(postern, length, status):
    configure(postern, f"socks5h://me:{'x' * length}@corp.test")
    result = postern("config")
    assert result.returncode == status and "xxx" not in result.stdout + result.stderr
