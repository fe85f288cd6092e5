"""Who may use a shared proxy: source ranges, passwords, certificates and caps."""
import base64
import concurrent.futures
import signal
import socket
import ssl
import time

import pytest

from rig import Authority, free_port, wait_for, write
from rig.peers import catch_up, drain
from rig.postern import read_head

PASSWORDS = {"ci": "c1:päss word", "docs": "d0cs"}
CLIENTS = """
[network]
allow = common.test common.test:7
deny = bad.ci.test
[client ci]
password_file = ci.secret
allow = .ci.test
[client docs]
password_file = docs.secret
"""


@pytest.fixture(autouse=True)
def passwords(postern):
    for name, password in PASSWORDS.items():
        write(postern.user_file.with_name(f"{name}.secret"), password + "\n", 0o600)


def connect(link, target, login=None):
    """Asks for a tunnel, as a client named in PASSWORDS or with USER:PASSWORD."""
    login = f"{login}:{PASSWORDS[login]}" if login in PASSWORDS else login
    field = login and f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}\r\n"
    try:
        link.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{field or ''}\r\n".encode())
        return read_head(link)
    except (ConnectionError, ssl.SSLError):
        return ""


def status(proxy, target, login=None):
    with proxy.connect() as link:
        return connect(link, target, login)[9:12]


def closes(link):
    try:
        return link.recv(1) == b""
    except ConnectionError:
        return True


def test_a_client_gets_the_common_rules_and_its_own(postern, log):
    postern.config(CLIENTS)
    proxy = postern.proxy()
    for login, expected in [("ci", ["200", "200", "403"]), ("docs", ["200", "403", "403"])]:
        assert [status(proxy, f"{name}:443", login)
                for name in ("common.test", "ci.test", "bad.ci.test")] == expected
    log.wait(event="refused", host="ci.test", client="docs")
    log.wait(event="allowed", host="ci.test", client="ci")


def socks_login(link, login):
    parts = [bytes([len(each)]) + each for each in login.encode().split(b":", 1)]
    link.sendall(b"\5\1\2\1" + b"".join(parts))
    return drain(link, 4)[3] == 0


@pytest.mark.parametrize("protocol", ["http", "socks"])
def test_wrong_passwords_slow_their_address_and_no_other_client(postern, protocol):
    postern.config(CLIENTS)
    proxy = postern.proxy("--set", "proxy.workers=2", env={"POSTERN_TEST_PROXY_SPEEDUP": "3"})

    def attempt(login, source="127.0.0.1"):
        began = time.monotonic()
        with socket.create_connection(("127.0.0.1", proxy.port), 30, (source, 0)) as link:
            passed = (socks_login(link, login) if protocol == "socks"
                      else " 200 " in connect(link, "common.test:7", login))
        return passed, time.monotonic() - began

    with concurrent.futures.ThreadPoolExecutor(300) as pool:
        guesses = [pool.submit(attempt, f"docs:guess{each}") for each in range(300)]
        wait_for(lambda: sum(each.done() for each in guesses) >= 11)
        others = [attempt("docs:d0cs", "127.0.0.2"), attempt(f"ci:{PASSWORDS['ci']}")]
        assert all(passed and seconds < 1 for passed, seconds in others)
        # A quick answer to the right one would tell as much as a quick one to the others.
        assert attempt("docs:d0cs")[1] > 1
        assert not any(each.result()[0] for each in guesses)
        assert sum(each.result()[1] > 1.5 for each in guesses) > 270
    passed, seconds = attempt("docs:d0cs")
    assert passed and seconds > 0.1


def test_an_unknown_client_gets_407_and_reaches_nothing(postern, host, log):
    postern.config(CLIENTS + "[client keyless]\nallow = a.test\n")
    proxy = postern.proxy()
    for login in (None, "ci:wrong", "ci:", "ci:d0cs", "docs:d0c", "docs:d0cs ", "nobody:d0cs",
                  "keyless:", "keyless:any", ":", "docs\0:d0cs"):
        head = connect(proxy.connect(), "common.test:443", login)
        assert head.startswith("HTTP/1.1 407") and "Proxy-Authenticate: Basic" in head, login
    assert " 407 " in proxy.ask("GET http://common.test/ HTTP/1.1\r\nHost: common.test\r\n\r\n")[1]
    host.assert_saw_nothing()
    proxy.process.stop()
    assert "d0c" not in log.text() + proxy.process.err


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("how", [["--proxy-basic"], ["--proxy-anyauth"], ["--socks5-hostname"]])
def test_curl_logs_in(postern, host, scheme, how):
    postern.config(CLIENTS)
    proxy = postern.proxy()
    route = [*how, f"127.0.0.1:{proxy.port}"] if "socks" in how[0] else [*how, "-x", proxy.url]
    curl = ["curl", "-sSf", *route, f"{scheme}://ci.test/", "-U"]
    assert postern.outside(*curl, "ci:wrong").returncode != 0
    assert postern.outside(*curl, f"ci:{PASSWORDS['ci']}").ok() == "hello from ci.test\n"
    request, = host.requests
    assert "Proxy-Authorization" not in request.headers


def test_the_operator_is_told_of_a_wrong_password_but_not_what_it_was(postern):
    postern.config(CLIENTS)
    proxy = postern.proxy()
    assert proxy.status("common.test:443") == 407
    catch_up(proxy)
    assert "wrong name or password" not in proxy.process.err
    assert status(proxy, "common.test:443", "ci:a-near-miss") == "407"
    assert "a-near-miss" not in proxy.process.wait_output("wrong name or password").err


def test_socks_without_a_password_is_turned_away(postern):
    postern.config(CLIENTS)
    link = postern.proxy().connect()
    link.sendall(b"\5\1\0")
    assert link.recv(2) == b"\5\xff"


def test_a_listener_beyond_loopback_needs_a_restriction(postern):
    for address in ("0.0.0.0", "[::]", "198.51.100.2"):
        result = postern("proxy", "--listen", f"{address}:{free_port()}")
        assert result.returncode == 2 and "clients" in result.stderr


def from_address(source, port):
    return socket.create_connection(("198.51.100.2", port), 30, (source, 0))


def test_source_ranges_and_hints_for_remote_clients(postern, host, home):
    postern.config("[network]\nallow = common.test\n[proxy]\nclients = 203.0.113.16/29\n")
    port = free_port()
    postern.start("proxy", "--listen", f"0.0.0.0:{port}").wait_port(port)
    for last, is_admitted in [(15, False), (16, True), (23, True), (24, False)]:
        with host.inside(), from_address(f"203.0.113.{last}", port) as link:
            assert (" 200 " in connect(link, "common.test:443")) == is_admitted
    with host.inside(), from_address("203.0.113.16", port) as link:
        refusal = connect(link, "other.test:443") + link.recv(4096).decode()
    assert "allow = other.test" in refusal
    assert not any(local in refusal for local in (str(home), "~/", ".config"))


def test_a_reload_cannot_leave_the_listener_open_to_all(postern, host):
    port = free_port()
    rules = "[network]\nallow = common.test\n"
    postern.config(rules + f"[proxy]\nlisten = 0.0.0.0:{port}\nclients = 127.0.0.1\n")
    postern.start("proxy").wait_port(port)
    postern.config(rules + "allow = marker.test\n")

    def has_reloaded():
        with socket.create_connection(("127.0.0.1", port)) as link:
            return " 200 " in connect(link, "marker.test:443")

    wait_for(has_reloaded, "the reload")
    with host.inside(), from_address(host.V4, port) as link:
        assert " 200 " not in connect(link, "common.test:443")


def test_each_client_has_its_own_cap(postern):
    postern.config(CLIENTS + "[proxy]\nmax_client_connections = 3\n")
    proxy = postern.proxy()
    links = [proxy.connect() for _ in range(3)]
    assert all(" 200 " in connect(link, "common.test:7", "ci") for link in links)
    assert status(proxy, "common.test:7", "ci") == "503"
    assert status(proxy, "common.test:7", "docs") == "200"
    links[0].close()
    wait_for(lambda: status(proxy, "common.test:7", "ci") == "200", "room for one more")


def test_a_changed_password_ends_that_clients_tunnels(postern):
    postern.config(CLIENTS)
    proxy = postern.proxy()
    links = {name: proxy.connect() for name in PASSWORDS}
    assert all(" 200 " in connect(link, "common.test:7", name) for name, link in links.items())
    write(postern.user_file.with_name("ci.secret"), "fresh\r\n")
    proxy.process.send_signal(signal.SIGHUP)
    assert closes(links["ci"])
    assert [status(proxy, "ci.test:443", login) for login in ("ci", "ci:fresh")] == ["407", "200"]
    links["docs"].sendall(b"!")
    assert links["docs"].recv(1) == b"!"


def test_password_files_are_checked_at_start(postern):
    postern.config(CLIENTS)
    file = postern.user_file.with_name("ci.secret")
    for content in ("", "\n", "one\ntwo\n", "x" * 256, None):
        file.unlink() if content is None else write(file, content)
        result = postern("proxy", "--listen", f"127.0.0.1:{free_port()}")
        assert result.returncode == 2 and "ci.secret" in result.stderr
    write(file, "x" * 255)
    write(file.with_name("docs.secret"), "x")
    proxy = postern.proxy()
    assert status(proxy, "ci.test:443", "ci:" + "x" * 255) == "200"
    assert status(proxy, "common.test:443", "docs:x") == "200"


@pytest.mark.tls
class TestTlsListener:
    @pytest.fixture(autouse=True)
    def listener(self, postern, host, scratch):
        self.host, self.scratch, self.issuer = host, scratch, Authority("clients")
        self.server = host.ca.issue(scratch, "127.0.0.1")
        self.section = (f"[proxy]\ncertificate = {self.server.certificate}\n"
                        f"key = {self.server.key}\n"
                        f"client_ca = {write(scratch / 'clients.pem', self.issuer.pem)}\n")
        postern.config(CLIENTS + self.section)

    def open(self, proxy, identity=None):
        context = self.host.client_context()
        if identity is not None:
            context.load_cert_chain(identity.certificate, identity.key)
        return context.wrap_socket(proxy.connect(), server_hostname="127.0.0.1")

    def status(self, proxy, target, identity=None, login=None):
        try:
            with self.open(proxy, identity) as link:
                return connect(link, target, login)[9:12]
        except OSError:
            return ""

    def test_a_certificate_or_a_password_names_the_client(self, postern, log):
        proxy = postern.proxy()
        ci, docs, other = (self.issuer.issue(self.scratch, name) for name in ("ci", "docs", "x"))
        assert [self.status(proxy, "ci.test:443", each)
                for each in (ci, docs, other, None)] == ["200", "403", "407", "407"]
        assert self.status(proxy, "ci.test:443", login="ci") == "200"
        log.wait(event="refused", host="ci.test", client="docs")
        assert status(proxy, "ci.test:443", "ci") != "200"

    def test_a_forged_or_expired_certificate_gets_nothing(self, postern, host):
        proxy = postern.proxy()
        for issuer, days in [(Authority("clients"), (-1, 9)), (host.ca, (-1, 9)),
                             (self.issuer, (-9, -1))]:
            identity = issuer.issue(self.scratch, "ci", days=days)
            assert self.status(proxy, "common.test:443", identity) == ""
        host.assert_saw_nothing()

    def test_a_certificate_has_one_name_of_at_most_64_bytes(self, postern):
        postern.config("[network]\nallow = common.test\n" + self.section)
        proxy = postern.proxy()
        for name, subject, expected in [("a." + "x" * 62, "O=none", "200"),
                                        ("a." + "x" * 63, "O=none", ""),
                                        ("ci", "CN=ci,CN=docs", ""), ("ci", "CN=c\x1bi", "")]:
            identity = self.issuer.issue(self.scratch, name, subject=subject)
            assert self.status(proxy, "common.test:443", identity) == expected, subject

    def test_a_handshake_with_the_listener_has_30_s(self, postern):
        proxy = postern.proxy(env={"POSTERN_TEST_PROXY_SPEEDUP": 60})
        start, link = time.monotonic(), proxy.connect()
        link.sendall(b"\x16\3\1")
        assert closes(link) and 0.48 < time.monotonic() - start < 10

    def test_without_client_sections_a_certificate_is_still_needed(self, postern):
        postern.config("[network]\nallow = common.test\n" + self.section)
        proxy = postern.proxy()
        assert self.status(proxy, "common.test:443") == "407"
        assert self.status(proxy, "common.test:443", self.issuer.issue(self.scratch, "x")) == "200"

    @pytest.mark.parametrize("inspect", ["", "[inspect ci.test]\n"])
    def test_curl_carries_tls_inside_it(self, postern, log, inspect):
        postern.config(CLIENTS + self.section + inspect)
        proxy, ci = postern.proxy(), self.issuer.issue(self.scratch, "ci")
        assert postern.outside(
            "sh", "-c", f'eval "$(postern env --listen 127.0.0.1:{proxy.port})"; curl -sSf '
            f"--proxy-cert {ci.certificate} --proxy-key {ci.key} https://ci.test/bytes/3000000 "
            "http://ci.test/bytes/1000 | wc -c").ok() == "3001000\n"

    def test_an_authority_taken_out_of_client_ca_loses_its_connections(self, postern):
        staying = Authority("staying")
        write(self.scratch / "clients.pem", self.issuer.pem + staying.pem)
        proxy = postern.proxy()
        with self.open(proxy, self.issuer.issue(self.scratch, "ci")) as dropped, \
                self.open(proxy, staying.issue(self.scratch, "docs")) as kept:
            assert all(" 200 " in connect(link, "common.test:7") for link in (dropped, kept))
            write(self.scratch / "clients.pem", staying.pem)
            proxy.process.send_signal(signal.SIGHUP)
            assert closes(dropped)
            kept.sendall(b"!")
            assert kept.recv(1) == b"!"

    def test_the_key_may_be_rsa(self, postern):
        postern.outside("openssl", "req", "-x509", "-config", "/dev/null", "-newkey", "rsa:2048",
                        "-nodes", "-subj", "/CN=proxy", "-addext", "subjectAltName=IP:127.0.0.1",
                        "-keyout", self.server.key, "-out", self.server.certificate).ok()
        context = ssl.create_default_context(cafile=self.server.certificate)
        with context.wrap_socket(postern.proxy().connect(), server_hostname="127.0.0.1") as link:
            assert " 200 " in connect(link, "common.test:7", "ci")

    def test_sighup_renews_the_certificate_and_survives_a_broken_one(self, postern, host):
        proxy = postern.proxy()

        def serial():
            with self.open(proxy) as link:
                return link.getpeercert()["serialNumber"]

        old, held = serial(), self.open(proxy)
        assert " 200 " in connect(held, "common.test:7", "ci")
        host.ca.issue(self.scratch, "127.0.0.1")
        proxy.process.send_signal(signal.SIGHUP)
        wait_for(lambda: serial() != old, "the new certificate")
        new = serial()
        write(self.server.key, self.issuer.issue(self.scratch, "ci").key.read_text())
        proxy.process.send_signal(signal.SIGHUP)
        proxy.process.wait_output("does not belong")
        assert serial() == new
        held.sendall(b"!")
        assert held.recv(1) == b"!"
        held.close()
