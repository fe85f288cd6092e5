"""postern behind another proxy: tinyproxy, on the test host."""
import select
import socket

import pytest

from rig import Authority, free_port, write
from rig.postern import read_head

PASSWORD = "c0rp-pass"
URL = f"http://me:{PASSWORD}@corp.test:3128"


@pytest.fixture
def tinyproxy(host, scratch):
    config = write(scratch / "tinyproxy.conf",
                   f"Port 3128\nBasicAuth me {PASSWORD}\nLogLevel Info\n")
    return host.start("tinyproxy", "-d", "-c", config, port=3128)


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
