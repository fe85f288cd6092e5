"""Secrets that the command can use but never see."""
import base64
import gzip
import json
import signal
from pathlib import Path
from urllib.parse import quote

import pytest

from rig import Authority, wait_for, write
from rig.postern import read_head

pytestmark = pytest.mark.tls

VALUE = "ghp_R3alValue0123456789abcdefghijklmnopq"
BEARER = 'curl -sS -H "Authorization: Bearer $TOKEN"'


def configure(postern, lines=""):
    postern.env["TOKEN"] = VALUE
    postern.config("[network]\nallow = .test:* 203.0.113.10\n[inspect watched.test]\n"
                   f"[secret TOKEN]\nhosts = api.test:*\n{lines}\n")


@pytest.fixture(autouse=True)
def secret(postern, log):
    configure(postern)
    yield
    assert VALUE not in log.text()


def basic(text):
    return "Basic " + base64.b64encode(text.encode()).decode()


def test_the_host_gets_the_value_and_the_command_a_stand_in(postern, host, isolation):
    result = postern.sh(f"echo $TOKEN; {BEARER} https://api.test/headers")
    stand_in, echo = result.ok().splitlines()
    assert stand_in.startswith("ghp_") and len(stand_in) == len(VALUE) and stand_in != VALUE
    assert host.requests[0].headers["Authorization"] == f"Bearer {VALUE}"
    assert json.loads(echo)["authorization"] == f"Bearer {stand_in}"
    assert VALUE not in result.stderr


def test_no_process_shows_the_value_to_the_command(postern, isolation):
    result = postern.sh("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline")
    assert "TOKEN=ghp_" in result.stdout and VALUE not in result.stdout


def test_each_run_has_its_own_authority(postern):
    script = 'tail -n 3 "$SSL_CERT_FILE" | head -n 1'
    assert postern.sh(script).ok() != postern.sh(script).ok()
    assert not list(postern.log.path.parent.glob("proxy/*.pem"))


def test_only_the_named_headers_are_swapped(postern, host):
    configure(postern, "header = X-Api-Key")
    stand_in = postern.sh(f'printf $TOKEN; {BEARER} -H "x-api-key: $TOKEN" -d $TOKEN -o /dev/null '
                          'https://api.test/$TOKEN').ok()
    request, = host.requests
    assert request.headers["X-Api-Key"] == VALUE
    assert request.headers["Authorization"] == f"Bearer {stand_in}"
    assert (request.path, request.body) == (f"/{stand_in}", stand_in.encode())


@pytest.mark.parametrize("user", ["u", "us", "use"])
def test_basic_credentials_are_swapped_both_ways(postern, host, user):
    stand_in, echo = postern.sh(
        f"echo $TOKEN; curl -sS -u {user}:$TOKEN https://api.test/headers").ok().splitlines()
    assert host.requests[0].headers["Authorization"] == basic(f"{user}:{VALUE}")
    assert json.loads(echo)["authorization"] == basic(f"{user}:{stand_in}")


@pytest.mark.parametrize("url",
                         ["https://other.test/", "https://watched.test/", "http://api.test/"])
def test_the_value_goes_nowhere_else(postern, host, url):
    stand_in = postern.sh(f"printf $TOKEN; {BEARER} -o /dev/null {url}").ok()
    assert host.requests[0].headers["Authorization"] == f"Bearer {stand_in}"


@pytest.mark.parametrize("how", ['-H "X-Key: $TOKEN"', "-u me:$TOKEN", "-d key=$TOKEN"])
def test_a_stand_in_on_its_way_to_another_inspected_host_is_logged(postern, log, how):
    postern.sh(f"curl -sS https://watched.test/; curl -sS {how} https://api.test/").ok()
    assert "TOKEN" not in log.text()
    result = postern.sh(f"curl -sS {how} https://watched.test/")
    assert "hello" in result.ok()
    assert "stand-in for TOKEN" in result.stderr and "refused" not in result.stderr
    assert [(each["event"], each["host"]) for each in log.records()
            if "TOKEN" in json.dumps(each)] == [("allowed", "watched.test")]


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_an_echo_is_scrubbed_from_headers_chunks_and_trailers(postern, host, version):
    def leak(exchange):
        exchange.wfile.write(f"HTTP/1.1 103 {VALUE}\r\nLink: {VALUE}\r\n\r\n".encode())
        exchange.begin(200, {"X-Echo": VALUE, "Transfer-Encoding": "chunked"})
        for byte in f"<{VALUE}> ghp_R3".encode():
            exchange.chunk(bytes([byte]))
        exchange.wfile.write(f"0\r\nX-Late: {VALUE}\r\n\r\n".encode())

    host.route("/leak", leak)
    stand_in, _, reply = postern.sh(
        f"echo $TOKEN; curl -sSi --http{version} https://api.test/leak").ok().partition("\n")
    assert VALUE not in reply
    assert f"cho: {stand_in}" in reply and f"<{stand_in}> ghp_R3" in reply


@pytest.mark.parametrize("framing", ["length", "close"])
def test_a_large_reply_is_scrubbed_whole(postern, host, framing):
    body = f"{VALUE} ghp_ ".encode() * 50_000 + b"gh"

    def until_close(exchange):
        exchange.begin(200, {"Connection": "close"})
        exchange.wfile.write(body)

    host.route("/big", until_close if framing == "close" else lambda x: x.reply(body))
    stand_in, reply = postern.sh("echo $TOKEN; curl -sS https://api.test/big").ok().split("\n")
    assert reply == body.decode().replace(VALUE, stand_in)


def test_compression_is_declined_and_then_refused(postern, host):
    host.route("/zip", lambda x: x.reply(gzip.compress(VALUE.encode()),
                                         headers={"Content-Encoding": "gzip"}))
    reply = postern.sh("curl -sSi --compressed https://api.test/zip").ok()
    assert host.requests[0].headers.get_all("Accept-Encoding") == ["identity"]
    assert " 502 " in reply and "compressed" in reply and VALUE not in reply
    assert postern.sh("curl -sS --compressed https://watched.test/zip").ok() == VALUE


def test_a_request_that_carries_the_value_cannot_ask_for_its_echo_in_pieces(postern, host):
    postern.sh(f"{BEARER} -r 0-9 https://api.test/; curl -sS -r 0-9 -u me:$TOKEN https://api.test/;"
               "curl -sS -r 0-9 https://api.test/").ok()
    assert [each.headers["Range"] for each in host.requests] == [None, None, "bytes=0-9"]


def test_trailers_cannot_ask_for_pieces_or_compression(postern, host):
    def echo_trailers(link):
        read_head(link)
        trailers = read_head(link).encode()
        link.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + trailers)

    link, _ = postern.proxy().ask(
        f"GET https://api.test:{host.serve(echo_trailers, tls=True)}/ HTTP/1.1\r\n"
        "Transfer-Encoding: chunked\r\n\r\n"
        "0\r\nRange: bytes=0-9\r\nSum: 1\r\nAccept-Encoding: gzip\r\n\r\n")
    assert read_head(link) == "0\r\nSum: 1\r\n\r\n"


def test_a_reload_does_not_send_the_old_value_to_a_new_sources_hosts(postern, host, scratch):
    def edit(source, hosts, more=""):
        postern.config(f"[network]\nallow = .test\n{more}\n"
                       f"[secret TOKEN]\nfrom = file {scratch / source}\nhosts = {hosts}\n")

    def sent_to(name):
        proxy.ask(f"GET https://{name}/ HTTP/1.1\r\nAuthorization: {stand_in}\r\n\r\n")
        return host.requests[-1].headers["Authorization"]

    def follow(source, hosts, denied):
        edit(source, hosts, f"deny = {denied}")
        proxy.process.send_signal(signal.SIGHUP)
        wait_for(lambda: proxy.status(f"{denied}:443") == 403, "the reload")

    write(scratch / "first", VALUE)
    write(scratch / "second", "another-value")
    edit("first", "api.test")
    proxy = postern.proxy()
    kept = postern.log.path.parent / "proxy/stand-in.TOKEN"
    wait_for(kept.exists, "the stand-in")
    stand_in = kept.read_text()
    assert sent_to("api.test") == VALUE

    edit("second", "web.test")
    proxy.process.send_signal(signal.SIGHUP)
    wait_for(lambda: sent_to("web.test") == VALUE or "new source" in proxy.process.err,
             "the edit to be read")
    assert sent_to("web.test") == stand_in

    follow("second", "api.test", "a.test")
    follow("first", "web.test", "b.test")
    assert sent_to("web.test") == VALUE


def test_an_echo_escaped_for_json_or_a_url_is_scrubbed(postern, host):
    value = 'R3al/Value+01"23=='
    escaped = json.dumps(value)[1:-1]
    forms = [escaped, escaped.replace("/", "\\/"), quote(value, safe="")]
    host.route("/forms", lambda exchange: exchange.reply(" ".join(forms)))
    stand_in, *echoes = postern.sh("echo $TOKEN; curl -sS https://api.test/forms",
                                   env={"TOKEN": value}).ok().split()
    assert echoes == [stand_in.ljust(len(each), "_") for each in forms]


def test_trace_carries_no_value(postern, host):
    stand_in = postern.sh(f"printf $TOKEN; {BEARER} -X TRACE -o /dev/null https://api.test/").ok()
    assert host.requests[0].headers["Authorization"] == f"Bearer {stand_in}"


def test_websocket_messages_are_scrubbed(postern, host):
    def talk(exchange):
        exchange.begin(101, {"Upgrade": "websocket", "Connection": "Upgrade"})
        value = VALUE.encode()
        exchange.wfile.write(b"\x81\x28" + value)
        exchange.wfile.write(b"\x01\x09" + value[:9] + b"\x80\x1f" + value[9:])
        exchange.close_connection = True

    host.route("/talk", talk)
    reply = postern.python("""
import os, socket, ssl
link = ssl.create_default_context().wrap_socket(socket.create_connection(("api.test", 443)),
                                                server_hostname="api.test")
link.sendall(b"GET /talk HTTP/1.1\\r\\nHost: api.test\\r\\nConnection: Upgrade\\r\\n"
             b"Upgrade: websocket\\r\\nSec-WebSocket-Extensions: permessage-deflate\\r\\n\\r\\n")
frames = link.makefile("rb").read().partition(b"\\r\\n\\r\\n")[2]
print(frames == (b"\\x81\\x28" + os.environb[b"TOKEN"]) * 2 or frames)
""").ok()
    assert reply == "True\n"
    assert "Sec-WebSocket-Extensions" not in host.requests[0].headers


@pytest.mark.parametrize("flaw, cause", [
    ("stranger", "not signed by a trusted authority"), ("expired", "has expired"),
    ("early", "not valid yet"), ("name", "for another name")])
def test_an_unverified_host_gets_nothing(postern, host, log, scratch, flaw, cause):
    identity = (Authority("stranger") if flaw == "stranger" else host.ca).issue(
        scratch, "other.test" if flaw == "name" else "api.test",
        days={"expired": (-9, -1), "early": (1, 9)}.get(flaw, (-1, 9)))
    port = host.serve(host.site, tls=identity.server_context())
    reply = postern.sh(f"{BEARER} -i https://api.test:{port}/").stdout
    assert " 502 " in reply and cause in reply
    assert cause in log.wait(event="failed", host="api.test")["detail"]
    assert host.requests == []


def test_extra_roots_are_trusted(postern, host, scratch):
    private = Authority("private")
    configure(postern, f"[tls]\nca = {write(scratch / 'roots.pem', private.pem)}")
    port = host.serve(host.site, tls=private.issue(scratch, "api.test").server_context())
    postern.sh(f"{BEARER} -f https://api.test:{port}/ https://api.test/").ok()
    assert [each.headers["Authorization"] for each in host.requests] == [f"Bearer {VALUE}"] * 2

    write(scratch / "roots.pem", "not a certificate")
    result = postern.sh("true")
    assert result.returncode == 125 and "roots.pem" in result.stderr and "PEM" in result.stderr


@pytest.mark.parametrize("client", [
    'wget -q -O- --header "Authorization: Bearer $TOKEN" https://api.test/',
    """node -e 'fetch("https://api.test/",
        {headers: {authorization: "Bearer " + process.env.TOKEN}}).then(reply => reply.text())
        .then(console.log)'""",
    """/usr/bin/python3 -c 'import os, requests; print(requests.get("https://api.test/",
        headers={"Authorization": "Bearer " + os.environ["TOKEN"]}).text)'""",
    """/usr/bin/python3 -c 'import os, ssl, urllib.request as web
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
request = web.Request("https://api.test/", None, {"Authorization": "Bearer " + os.environ["TOKEN"]})
print(web.urlopen(request, context=strict).read())'""",
], ids=["wget", "node", "requests", "strict-urllib"])
def test_clients_accept_the_certificates(postern, host, client):
    assert "hello from api.test" in postern.sh(client).ok()
    assert host.requests[0].headers["Authorization"] == f"Bearer {VALUE}"


@pytest.mark.usefixtures("uv")
def test_a_rustls_client_accepts_the_certificates(postern, host, registry, workspace):
    postern.run("--allow", registry.HOST, "--secret", f"KEY={registry.HOST}", "--", "sh", "-c",
                "uv pip install -q --no-cache --python /usr/bin/python3 --target lib greeting "
                f"--index-url https://me:$KEY@{registry.HOST}/simple/",
                env={"KEY": "pypi-" * 5}).ok()
    assert (workspace / "lib/greeting.py").exists()
    assert host.requests[0].headers["Authorization"] == basic("me:" + "pypi-" * 5)


def test_npm_and_pip_install_from_a_private_registry(postern, host, registry, workspace):
    postern.sh(f"npm install --no-audit --no-update-notifier --registry {registry.npm} "
               f"--//{registry.HOST}/npm/:_authToken=$TOKEN greeting & npm=$!; "
               "/usr/bin/python3 -m pip install --disable-pip-version-check --target lib greeting "
               f"--index-url https://me:$TOKEN@{registry.HOST}/simple/ && wait $npm",
               "--secret", f"TOKEN={registry.HOST}").ok()
    assert (workspace / "lib/greeting.py").exists()
    assert (workspace / "node_modules/greeting").exists()
    assert {each.headers["Authorization"] for each in host.requests} == {
        f"Bearer {VALUE}", basic(f"me:{VALUE}")}


def test_a_host_known_by_its_address(postern, host):
    postern.sh(f"{BEARER} -f https://{host.V4}/", "--secret", f"TOKEN={host.V4}").ok()
    assert host.requests[0].headers["Authorization"] == f"Bearer {VALUE}"


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_a_file_is_a_source_and_is_hidden(postern, host, scratch, ending):
    file = write(scratch / "token", VALUE + ending)
    configure(postern, f"from = file {file}")
    result = postern.sh(f"cat {file}; {BEARER} https://api.test/", env={"TOKEN": None})
    assert VALUE not in result.ok()
    assert host.requests[0].headers["Authorization"] == f"Bearer {VALUE}"


def test_a_command_is_a_source(postern, host, home):
    configure(postern, f"from = command cat {write(home / 'vault', VALUE + chr(10))}")
    postern.sh(f"{BEARER} https://api.test/", env={"TOKEN": None}).ok()
    assert host.requests[0].headers["Authorization"] == f"Bearer {VALUE}"


@pytest.mark.parametrize("source, value", [
    ("env", None), ("env", ""), ("env", "short"), ("env", f"{VALUE}\nX-More: 1"),
    ("file /srv/scratch/none", VALUE), ("command false", VALUE), ("command true", VALUE),
    ("command no-such-program", VALUE)])
def test_a_missing_or_unusable_secret_stops_the_launch(postern, source, value):
    configure(postern, f"from = {source}")
    result = postern.sh("echo ran", env={"TOKEN": value})
    assert (result.returncode, result.stdout) == (125, "")
    assert "TOKEN" in result.stderr and VALUE not in result.stderr


def test_the_process_that_holds_the_value_cannot_be_dumped(postern):
    proxy = postern.proxy()
    assert proxy.status("other.test:443") == 200
    holder, = proxy.process.children()
    for process in (holder, proxy.process.pid):
        assert VALUE not in postern.outside("cat", f"/proc/{process}/environ").stdout
    assert "Permission denied" in postern.outside("head", "-c1", f"/proc/{holder}/mem").stderr
    assert VALUE.encode() not in Path(f"/proc/{holder}/cmdline").read_bytes()
