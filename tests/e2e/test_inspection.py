"""Hosts whose TLS the proxy terminates: request rules, trust and streaming."""
import contextlib
import http.server
import os
import re
import socket
import ssl
import threading
import time
from pathlib import Path

import pytest

from rig import wait_for, write
from rig.peers import is_sanitized
from rig.postern import read_head
from rig.processes import IS_EMULATED

pytestmark = pytest.mark.tls

NETWORK = "[network]\nallow = .test:*\n"
RULES = NETWORK + """
[inspect api.test]
allow = GET /repos/acme/**
allow = POST /repos/*/issues
deny = GET /repos/acme/private/**
"""
SECRET = NETWORK + "[secret TOKEN]\nhosts = api.test:*\n"
STATUS = "curl -s -o /dev/null -w '%{http_code} ' --path-as-is"


def authority(postern):
    return postern.log.path.parent / "proxy/authority.pem"


def start(postern, config):
    postern.config(config)
    proxy = postern.proxy(env={"TOKEN": "a-real-value"})
    wait_for(authority(postern).exists, "the authority")
    return proxy


def open_tls(postern, proxy, name="api.test", protocols=("http/1.1",)):
    context = ssl.create_default_context(cafile=authority(postern))
    context.set_alpn_protocols(protocols)
    return context.wrap_socket(proxy.tunnel("api.test:443"), server_hostname=name)


def get(link, path, host="api.test", more=""):
    link.sendall(f"GET {path} HTTP/1.1\r\nHost: {host}\r\n{more}\r\n".encode())
    return read_head(link)


def read_until(link, text):
    seen = b""
    while text not in seen:
        seen += (piece := link.recv(65536))
        assert piece, seen
    return seen


@pytest.mark.parametrize("route", ["https://", "http://", "--noproxy '*' https://",
                                   "--noproxy '*' http://",
                                   "-x socks5h://${https_proxy#http://} https://"])
def test_rules_hold_on_every_way_in(postern, host, log, route):
    postern.config(RULES)
    cases = [("GET", "/repos/acme/a/b?q=hush", 200), ("POST", "/repos/any/issues", 200),
             ("GET", "/repos/hush/a", 403), ("DELETE", "/repos/acme/a", 403),
             ("POST", "/repos/a/hush/issues", 403), ("GET", "/repos/acme/private/hush", 403)]
    result = postern.sh("; ".join(f"{STATUS} -X {method} {route}api.test'{path}'"
                                  for method, path, _ in cases))
    assert result.stdout.split() == [str(status) for *_, status in cases]
    assert [each.path for each in host.requests] == [path for _, path, _ in cases[:2]]
    assert log.records(event="refused", reason="request", host="api.test", method="DELETE")
    assert "hush" not in log.text() + result.stderr


def test_a_refusal_names_the_section(postern):
    postern.config(RULES)
    assert "[inspect api.test]" in postern.sh("curl -sS https://api.test/user").ok()


def test_paths_are_judged_as_the_server_will_read_them(postern, host):
    postern.config(RULES)
    paths = ["/repos/acme/../../user", "/repos/acme/%2e%2e/%2E%2E/user",
             "/repos/acme/..%2f..%2fuser", "/repos/acme/..%5c..%5cuser",
             "/repos/acme//private/a", "/repos/acme/./private/a",
             "/repos/acme/%70rivate/a", "/repos/acme/..;/other"]
    statuses = postern.sh("; ".join(f"{STATUS} 'https://api.test{path}'" for path in paths)).stdout
    assert len(statuses.split()) == len(paths) and set(statuses.split()) <= {"400", "403"}
    assert host.requests == []


def test_headers_that_override_the_request_line_are_judged_together(postern, host):
    postern.config(NETWORK + "[inspect api.test]\ndeny = DELETE /repos/**\n")
    method, path = "-H 'X-HTTP-Method-Override: DELETE' ", "-H 'X-Original-URL: /repos/a' "
    cases = [(method * 3, "/a", 200), (path, "/a", 200), (method, "/repos/a", 403),
             (method + path, "/a", 403), (method * 4, "/a", 403),
             ("-H 'X_HTTP_Method_Override: DELETE'", "/repos/a", 403)]
    result = postern.sh("; ".join(f"{STATUS} {headers} http://api.test{where}"
                                  for headers, where, _ in cases))
    assert result.stdout.split() == [str(status) for *_, status in cases]


def test_a_blank_that_only_the_host_trims_hides_no_path_or_method(postern, host):
    proxy = start(postern, NETWORK + "[inspect api.test]\ndeny = GET /user\ndeny = DELETE /**\n")
    cases = [("/user\x85", "", 403), ("/user\xa0", "", 403), ("/a/..\xa0", "", 403),
             ("/a", "X-Original-URL: /user\xa0\r\n", 403),
             ("/a", "X-HTTP-Method-Override: DELETE\xa0\r\n", 403),
             ("/voil%C3%A0", "X-HTTP-Method-Override:\r\n", 200)]
    heads = [proxy.ask(f"GET http://api.test{path} HTTP/1.1\r\n{more}\r\n")[1]
             for path, more, _ in cases]
    assert [each.path for each in host.requests] == ["/voil%C3%A0"]
    assert [int(head.split()[1]) for head in heads] == [status for *_, status in cases]


def test_an_override_among_the_trailers_is_dropped(postern, host):
    def echo_trailers(link):
        read_head(link)
        trailers = read_head(link).encode()
        link.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + trailers)

    link, _ = start(postern, RULES).ask(
        f"POST http://api.test:{host.serve(echo_trailers)}/repos/a/issues HTTP/1.1\r\n"
        "Transfer-Encoding: chunked\r\n\r\n"
        "0\r\nX-HTTP-Method-Override: DELETE\r\nSum: 1\r\nx_original_url: /user\r\n\r\n")
    assert read_head(link) == "0\r\nSum: 1\r\n\r\n"


def test_a_body_that_the_host_leaves_unread_is_not_its_next_request(postern, host):
    seen, done = [], threading.Event()

    class ReadsNoBody(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            seen.append(self.path)
            self.wfile.write(b"HTTP/1.1 204 Fine\r\n\r\n")

    def serve(link):
        try:
            ReadsNoBody(link, None, None)
        finally:
            done.set()

    port, hidden = host.serve(serve), "GET /user HTTP/1.1\r\n\r\n"
    link, head = start(postern, RULES).ask(
        f"GET http://api.test:{port}/repos/acme/a HTTP/1.1\r\n"
        f"Content-Length: {len(hidden)}\r\n\r\n{hidden}")
    link.close()
    wait_for(done.is_set, "the host's connection to end")
    assert " 204 " in head and seen == ["/repos/acme/a"]


def test_no_raw_tunnel_gets_round_the_rules(postern, host):
    proxy = start(postern, RULES)
    for port, opening in [(80, b"GET /user HTTP/1.1\r\nHost: api.test\r\n\r\n"),
                          (host.ECHO, b"SSH-2.0-raw\r\n\r\n")]:
        link, _ = proxy.request_tunnel(f"api.test:{port}")
        link.sendall(opening)
        assert not re.match("SSH|HTTP/1.1 200", read_head(link))
    assert host.requests == []


def test_a_tunnel_to_another_host_cannot_name_an_inspected_one(postern, host, log):
    proxy = start(postern, RULES)
    with pytest.raises(OSError):
        host.client_context().wrap_socket(proxy.tunnel("other.test:443"),
                                          server_hostname="api.test")
    log.wait(event="refused", reason="sni")


def test_host_server_name_and_target_must_agree(postern, host, log):
    proxy = start(postern, RULES)
    with pytest.raises(OSError):
        open_tls(postern, proxy, "other.test")
    log.wait(event="refused", reason="sni")
    for path, name in [("/repos/acme/a", "other.test"),
                       ("https://other.test/repos/acme/a", "api.test")]:
        with open_tls(postern, proxy) as link:
            assert re.match(r"HTTP/1.1 4\d\d", get(link, path, name))
    assert host.requests == []
    with open_tls(postern, proxy) as link:
        assert " 200 " in get(link, "/repos/acme/a", "API.test:443")


def test_other_hosts_stay_opaque_and_an_inspected_one_still_needs_an_allow(postern, host):
    proxy = start(postern, "[network]\nallow = other.test\n[inspect api.test]\n")
    assert proxy.status("api.test:443") == 403
    with host.client_context().wrap_socket(proxy.tunnel("other.test:443"),
                                           server_hostname="other.test") as link:
        assert " 200 " in get(link, "/", "other.test")


def test_the_sandbox_trusts_the_authority_and_the_machine_does_not(postern, host):
    before = Path(host.ca_file).read_text()
    postern.config(RULES)
    assert "hello" in postern.sh('env -i https_proxy="$https_proxy" curl -sSf '
                                 "https://api.test/repos/acme/a https://other.test/").ok()
    assert Path(host.ca_file).read_text() == before
    postern.config(NETWORK)
    assert postern.sh(f'cat {host.ca_file}; printf "$SSL_CERT_FILE"').ok() == before


def test_one_connection_serves_many_requests_and_judges_each(postern, host):
    with open_tls(postern, start(postern, RULES)) as link:
        assert link.selected_alpn_protocol() == "http/1.1"
        for _ in range(3):
            assert " 200 " in get(link, "/repos/acme/a")
            read_until(link, b"hello from api.test\n")
        assert len(host.connections) == 1
        assert " 403 " in get(link, "/user")


def test_a_client_that_distrusts_the_authority_is_explained(postern, host, log):
    proxy = start(postern, RULES)
    with pytest.raises(ssl.SSLCertVerificationError):
        host.client_context().wrap_socket(proxy.tunnel("api.test:443"), server_hostname="api.test")
    wait_for(lambda: "may not trust" in log.text(), log.text)


def test_endless_warning_alerts_stall_no_other_client(postern):
    proxy = start(postern, RULES)
    context, hello = ssl.create_default_context(), ssl.MemoryBIO()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), hello, server_hostname="api.test").do_handshake()
    link, alerts = proxy.tunnel("api.test:443"), b"\x15\3\3\0\2\1\x5a" * 100_000
    link.sendall(hello.read())
    assert link.recv(1) == b"\x16"
    link.sendall(alerts)

    def keep_warning():
        with contextlib.suppress(OSError):
            for _ in range(1000):
                link.sendall(alerts)

    sender = threading.Thread(target=keep_warning)
    sender.start()
    try:
        assert proxy.status("other.test:443") == 200
    finally:
        link.shutdown(socket.SHUT_RDWR)
        sender.join()


def test_a_handshake_for_an_inspected_host_has_30_s(postern, log):
    postern.env["POSTERN_TEST_PROXY_SPEEDUP"] = 30
    proxy = start(postern, RULES)
    began, link = time.monotonic(), proxy.tunnel("api.test:443")
    with pytest.raises(ConnectionResetError):
        link.sendall(b"\x16\3\1")
        link.recv(1)
    assert 0.98 < time.monotonic() - began < 20
    assert "in time" in log.wait(event="failed", host="api.test")["detail"]


@pytest.mark.parametrize("size, status", [(16384 - 100, 200), (16384 + 1024, 502)])
def test_a_hosts_certificates_may_fill_16_kib(postern, host, scratch, size, status):
    """The exact bound depends on the version of TLS, and on the spare room in mbedTLS."""
    def issue(count):
        identity = host.ca.issue(scratch, "api.test", *["x" * 13 + ".test"] * count)
        return identity, len(ssl.PEM_cert_to_DER_cert(identity.certificate.read_text()))

    identity, actual = issue(100 + (size + 30 - issue(100)[1]) // 20)
    assert size <= actual < size + 40
    port = host.serve(host.site, tls=identity.server_context())
    postern.config(NETWORK + "[inspect api.test]\n")
    reply = postern.sh(f"curl -si --http1.1 --suppress-connect-headers "
                       f"https://api.test:{port}/").ok()
    assert reply.startswith(f"HTTP/1.1 {status} "), reply
    assert status == 200 or "over 16 KiB" in reply, reply


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_host_with_only_tls_1_1_gets_nothing(postern, host, scratch):
    context = host.ca.issue(scratch, "api.test").server_context()
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
    postern.config(NETWORK + "[inspect api.test]\n")
    port = host.serve(host.site, tls=context)
    assert postern.sh(f"{STATUS} https://api.test:{port}/").stdout == "502 "
    assert host.requests == []


def test_a_key_in_a_file_of_roots_stays_out_of_the_bundle(postern, host, scratch):
    root = host.ca.issue(scratch, "root")
    both = write(scratch / "both.pem", root.key.read_text() + root.certificate.read_text())
    postern.config(f"[inspect api.test]\n[tls]\nca = {both}\n")
    postern("env").ok()
    bundle = authority(postern).with_name("bundle.pem").read_text()
    assert root.certificate.read_text() in bundle and "PRIVATE KEY" not in bundle


def test_only_a_websocket_upgrade_reaches_an_inspected_host(postern, host):
    with open_tls(postern, start(postern, RULES)) as link:
        assert " 200 " in get(link, "/repos/acme/a", more="Connection: Upgrade\r\nUpgrade: h2c\r\n")
    assert "Upgrade" not in host.requests[0].headers


def test_a_host_that_speaks_no_tls_is_a_502(postern, host):
    postern.config(NETWORK + "[inspect api.test]\n")
    reply = postern.sh(f"curl -si https://api.test:{host.BANNER}/").stdout
    assert " 502 " in reply and "TLS" in reply


@pytest.mark.parametrize("name, status", [("www.api.test", 200), ("a.b.api.test", 502)])
def test_a_wildcard_rsa_certificate_behind_an_intermediate(postern, host, scratch, name, status):
    issuer = []
    for subject, extension in [("root", "basicConstraints=critical,CA:true"),
                               ("middle", "basicConstraints=critical,CA:true"),
                               ("leaf", "subjectAltName=DNS:*.api.test")]:
        postern.outside("openssl", "req", "-x509", "-config", "/dev/null", "-newkey", "rsa:2048",
                        "-nodes", "-subj", f"/CN={subject}", "-addext", extension, *issuer,
                        "-keyout", f"{subject}.key", "-out", f"{subject}.pem", cwd=scratch).ok()
        issuer = ["-CA", f"{subject}.pem", "-CAkey", f"{subject}.key"]
    chain = "".join((scratch / f"{each}.pem").read_text() for each in ("leaf", "middle"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(write(scratch / "chain.pem", chain), scratch / "leaf.key")
    postern.config(NETWORK + f"[inspect .api.test]\n[tls]\nca = {scratch}/root.pem\n")
    port = host.serve(host.site, tls=context)
    assert postern.sh(f"{STATUS} https://{name}:{port}/").stdout == f"{status} "


@pytest.mark.parametrize("constrained, alone", [("root", True), ("root", False), ("middle", True)])
def test_critical_name_constraints_are_named_as_the_cause(postern, host, scratch, constrained,
                                                          alone):
    issuer = []
    for subject in ("root", "middle", "leaf"):
        extensions = ["-addext", "subjectAltName=DNS:api.test" if subject == "leaf"
                      else "basicConstraints=critical,CA:true"]
        if subject == constrained:
            extensions += ["-addext", "nameConstraints=critical,permitted;DNS:test"]
        postern.outside("openssl", "req", "-x509", "-config", "/dev/null", "-newkey", "ec",
                        "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={subject}",
                        *extensions, *issuer, "-keyout", f"{subject}.key", "-out", f"{subject}.pem",
                        cwd=scratch).ok()
        issuer = ["-CA", f"{subject}.pem", "-CAkey", f"{subject}.key"]
    chain = "".join((scratch / f"{each}.pem").read_text() for each in ("leaf", "middle"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(write(scratch / "chain.pem", chain), scratch / "leaf.key")
    roots = write(scratch / "roots.pem",
                  (scratch / "root.pem").read_text() + ("" if alone else host.ca.pem))
    postern.config(NETWORK + f"[inspect api.test]\n[tls]\nca = {roots}\n")
    result = postern.sh(f"curl -sf https://api.test:{host.serve(host.site, tls=context)}/")
    assert result.returncode != 0 and "critical name constraints" in result.stderr
    assert host.requests == []


def test_a_host_with_only_tls_1_3_works_or_the_build_is_blamed(postern, host, scratch):
    context = host.ca.issue(scratch, "api.test").server_context()
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    postern.config(NETWORK + "[inspect api.test]\n")
    has_it = postern.sh("curl -s --tlsv1.3 https://api.test/").returncode == 0
    reply = postern.sh(f"curl -s https://api.test:{host.serve(host.site, tls=context)}/").ok()
    assert ("hello from api.test" if has_it else "TLS 1.3 needs one with mbedTLS 3.6") in reply


def test_many_uploads_and_downloads_at_once(postern, workspace):
    postern.config(SECRET)
    content = os.urandom(1 << 20)
    write(workspace / "sent", content)
    postern.sh("curl -sSf --parallel --parallel-immediate --data-binary @sent -o 'back#1' "
               "'https://api.test/echo/[1-12]'", env={"TOKEN": "a-real-value"}).ok()
    assert [each.read_bytes() == content for each in workspace.glob("back*")] == [True] * 12


def test_events_arrive_as_they_are_sent(postern, host):
    with open_tls(postern, start(postern, SECRET)) as link:
        get(link, "/events")
        assert b"second" not in read_until(link, b"data: first\n\n")
        host.site.release.set()
        read_until(link, b"data: second\n\n")


def test_a_websocket_carries_messages_both_ways(postern):
    with open_tls(postern, start(postern, SECRET)) as link:
        assert " 101 " in get(link, "/ws", more="Connection: Upgrade\r\nUpgrade: websocket\r\n"
                              "Sec-WebSocket-Key: a2V5\r\n")
        for text in (b"one", b"ends like a-re"):
            link.sendall(bytes([0x81, 0x80 | len(text)]) + bytes(4) + text)
            assert read_until(link, text) == bytes([0x81, len(text)]) + text


def peak_memory(proxy):
    status = Path(f"/proc/{proxy.process.children()[0]}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024


def test_a_gigabyte_passes_in_constant_memory(postern, host):
    """And an upload to a host that reads nothing soon stops being accepted."""
    postern.env["ASAN_OPTIONS"] = "quarantine_size_mb=1"
    proxy = start(postern, SECRET)

    def download(size):
        assert postern.outside("curl", "-sS", "--cacert", authority(postern), "-o", "/dev/null",
                               "-w", "%{size_download}", f"https://api.test/bytes/{size}",
                               env=proxy.env, timeout=300).ok() == str(size)

    download(1 << 22)
    before = peak_memory(proxy)
    # With sanitizers or emulation it takes minutes. An eighth still shows a body that is held.
    download(1 << 27 if is_sanitized() or IS_EMULATED else 1 << 30)
    port = host.serve(lambda _: host.site.release.wait(), tls=True)
    context = ssl.create_default_context(cafile=authority(postern))
    with context.wrap_socket(proxy.tunnel(f"api.test:{port}"), server_hostname="api.test") as link:
        link.sendall(f"PUT / HTTP/1.1\r\nHost: api.test:{port}\r\n"
                     f"Content-Length: {1 << 30}\r\n\r\n".encode())
        link.settimeout(1)
        with pytest.raises(socket.timeout):
            for _ in range(1 << 12):
                link.sendall(bytes(1 << 16))
    assert peak_memory(proxy) - before < 16 << 20
