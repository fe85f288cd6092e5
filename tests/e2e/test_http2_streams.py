"""HTTP/2 frame by frame: what passes between two streams, and the limits on a peer."""
import signal
import ssl
import time

import pytest
from h2.errors import ErrorCodes
from hyperframe.frame import ContinuationFrame, HeadersFrame, RstStreamFrame

from rig import http2, listening, wait_for
from rig.peers import heap_kib, is_sanitized, proxy_pid
from rig.postern import read_head

pytestmark = pytest.mark.tls

VALUE = "a-real-value"
CONFIG = """
[network]
allow = .test:*
[secret TOKEN]
hosts = api.test:*
[inspect api.test]
deny = * /private/**
"""
GRPC = {"content-type": "application/grpc", "te": "trailers"}


class Rig:
    def __init__(self, postern, *flags, env=None):
        postern.config(CONFIG)
        self.proxy = postern.proxy(*flags, env={"TOKEN": VALUE, **(env or {})})
        self.authority = postern.log.path.parent / "proxy/authority.pem"
        wait_for(self.authority.exists, "the authority")

    def link(self, port=443, protocol="h2"):
        context = ssl.create_default_context(cafile=self.authority)
        context.set_alpn_protocols([protocol])
        return context.wrap_socket(self.proxy.tunnel(f"api.test:{port}"),
                                   server_hostname="api.test")

    def client(self, port=443):
        return http2.Peer(self.link(port), authority=f"api.test:{port}")


@pytest.fixture
def rig(postern):
    return Rig(postern)


@pytest.fixture
def scripted(host):
    return http2.ScriptedHost(host)


@pytest.fixture
def pair(rig, scripted):
    """A client and its host, with one request answered. Both number the next stream 3."""
    client = rig.client(scripted.port)
    client.request()
    server = scripted.accept()
    server.finish(1)
    server.respond(1)
    assert client.finish(1).status == 200
    return client, server


def raw_request(client, number, *fields):
    return HeadersFrame(number, client.h2.encoder.encode([
        (":method", "GET"), (":scheme", "https"), (":authority", "api.test"), (":path", "/"),
        *fields]), flags=["END_HEADERS", "END_STREAM"])


def test_each_stream_is_judged_and_a_refusal_ends_only_its_own(rig, host, log):
    client = rig.client()
    events = client.request("/events")
    client.until(lambda: client.streams[events].body == b"data: first\n\n")
    statuses = [client.fetch(*args, **options).status for args, options in [
        (["/private/a"], {}), (["/a/../private/a"], {}), (["/private/a", "HEAD"], {}),
        (["/"], {"headers": {"x-original-url": "/private/a"}}),
        (["/"], {"host": "other.test"}), (["/"], {"host": "api.test:8443"}),
        (["/"], {"headers": {"host": "other.test"}}), (["/fine"], {"host": "API.test:443"})]]
    assert statuses == [403, 403, 403, 403, 403, 403, 400, 200]
    assert log.records(event="refused", reason="request", host="api.test", method="HEAD")
    host.site.release.set()
    assert client.finish(events).body.endswith(b"second\n\n")
    assert [each.path for each in host.requests] == ["/events", "/fine"]


@pytest.mark.parametrize("options", [
    {"path": "/a HTTP/1.1\r\nHost: other.test\r\n\r\nGET /private/a"},
    {"path": "/a b"}, {"method": "GET /private/a"},
    {"headers": {"a": "1\r\nx-original-url: /private/a"}}, {"headers": {"a: 1\r\nb": "2"}},
    {"headers": {"transfer-encoding": "chunked"}, "body": b"0\r\n\r\n"},
    {"headers": {"Transfer-Encoding": "chunked"}, "body": b"0\r\n\r\n"},
    {"headers": {"connection": "upgrade", "upgrade": "websocket"}},
    {"method": "POST", "headers": {"content-length": "0"}, "body": b"GET /private/a\r\n\r\n"},
    {"method": "POST", "headers": {"content-length": "0 "}, "body": b"GET /private/a\r\n\r\n"},
    {"method": "POST", "headers": {"content-length": "9"}},
], ids=lambda options: repr(options)[:60])
def test_nothing_is_smuggled_to_an_http1_host(rig, host, log, options):
    client = rig.client()
    client.fetch(**options)
    log.wait(event="refused", reason="malformed", host="api.test")
    assert rig.client().fetch("/next").status == 200
    assert [each.path for each in host.requests if each.path != "/"] == ["/next"]
    assert not any("x-original-url" in each.headers for each in host.requests)


def test_heads_data_and_trailers_pass_at_once_both_ways_and_scrubbed(pair):
    client, server = pair
    client.request(method="POST", headers={"te": "trailers", "content-length": "4"}, end=False)
    assert server.head_of(3).headers["te"] == "trailers"
    server.h2.send_headers(3, [(":status", "103"), ("link", VALUE)])
    server.respond(3, headers={"x-echo": VALUE, "content-length": "14", "loose": "a "}, end=False)
    reply = client.head_of(3)
    stand_in = reply.headers["x-echo"]
    assert stand_in != VALUE and reply.interim == [{":status": "103", "link": stand_in}]
    assert reply.headers["loose"] == "a"
    client.send(3, b"ping")
    server.until(lambda: server.streams[3].body == b"ping")
    for piece in ("<" + VALUE[:5], VALUE[5:] + "\n"):
        server.send(3, piece.encode())
        server.ping()
    client.until(lambda: reply.body == f"<{stand_in}\n".encode())
    client.send(3, end={"sum": "1", "x-original-url": "/private/a"})
    assert server.finish(3).trailers == {"sum": "1"}
    server.send(3, end={"late": VALUE})
    assert client.finish(3).trailers == {"late": stand_in}


def test_a_head_that_ends_its_stream_still_does(pair):
    client, server = pair
    client.request(headers=GRPC)
    assert server.finish(3).ended_with_head
    server.h2.send_headers(3, [(":status", "200"), ("grpc-status", "5")], end_stream=True)
    server.flush()
    reply = client.finish(3)
    assert reply.ended_with_head and reply.headers == {":status": "200", "grpc-status": "5"}


def test_a_compressed_message_is_not_passed_on(pair, log):
    client, server = pair
    client.request(method="POST", headers={**GRPC, "grpc-accept-encoding": "gzip"})
    assert "grpc-accept-encoding" not in server.finish(3).headers
    server.respond(3, b"\1\0\0\0\6hidden", headers={"content-type": "application/grpc"})
    assert b"hidden" not in client.finish(3).body
    assert "compressed" in log.wait(event="failed")["detail"]


def test_resets_pass_both_ways(pair):
    client, server = pair
    client.request()
    server.finish(3)
    client.reset(3, ErrorCodes.CANCEL)
    assert server.until(lambda: server.streams[3].reset) == ErrorCodes.CANCEL
    for number, given, passed in [(5, ErrorCodes.ENHANCE_YOUR_CALM, ErrorCodes.ENHANCE_YOUR_CALM),
                                  (7, ErrorCodes.NO_ERROR, ErrorCodes.INTERNAL_ERROR)]:
        client.request()
        server.finish(number)
        server.respond(number, b"so far\n", end=False)
        server.reset(number, given)
        reply = client.finish(number)
        assert (reply.body, reply.ended, reply.reset) == (b"so far\n", False, passed)


def test_an_early_answer_gives_the_upload_2_seconds_to_stop(pair):
    client, server = pair
    client.request(method="PUT", body=b"start", end=False)
    server.head_of(3)
    server.respond(3, b"too large\n", 413)
    server.reset(3, ErrorCodes.NO_ERROR)
    reply = client.finish(3)
    client.send(3, bytes(200_000))
    client.until(lambda: not client.unsent(3))
    assert reply.reset is None
    client.until(lambda: reply.reset is not None)
    assert (reply.status, reply.body, reply.ended, reply.reset) == (413, b"too large\n", True, 0)


def test_what_a_goaway_leaves_out_is_sent_again_or_refused(pair, scripted):
    client, server = pair
    client.request("/again", "DELETE")
    client.request(method="POST", body=b"once")
    server.finish(5)
    server.h2.close_connection(last_stream_id=1)
    server.flush()
    assert client.finish(5).reset == ErrorCodes.REFUSED_STREAM
    second = scripted.accept()
    assert second.finish(1).headers[":path"] == "/again"
    second.respond(1)
    assert client.finish(3).status == 200


def test_a_request_is_sent_three_times_at_most(pair):
    client, server = pair
    client.request()
    for number in (3, 5, 7):
        server.finish(number)
        server.reset(number, ErrorCodes.REFUSED_STREAM)
    assert client.finish(3).reset == ErrorCodes.REFUSED_STREAM


@pytest.mark.parametrize("more", ["", "Connection: Upgrade\r\nUpgrade: websocket\r\n"],
                         ids=["on demand", "websocket"])
def test_a_host_that_speaks_both_gets_http1_where_that_is_needed(rig, host, more):
    scripted = http2.ScriptedHost(host, ["h2", "http/1.1"])
    link = rig.link(scripted.port, "http/1.1")
    link.sendall(f"GET /old HTTP/1.1\r\n{more}\r\n".encode())
    if not more:
        server = scripted.accept()
        server.finish(1)
        server.reset(1, ErrorCodes.HTTP_1_1_REQUIRED)
    plain = scripted.accept_link()
    assert read_head(plain).startswith("GET /old HTTP/1.1")
    plain.sendall(b"HTTP/1.1 204 Done\r\n\r\n")
    assert " 204 " in read_head(link)


def test_an_http1_client_gets_trailers_and_its_leaving_cancels_the_stream(rig, scripted):
    link = rig.link(scripted.port, "http/1.1")
    link.sendall(b"GET / HTTP/1.1\r\n\r\n")
    server = scripted.accept()
    server.finish(1)
    server.respond(1, b"hi\n", end={"sum": "1"})
    assert "Transfer-Encoding: chunked" in read_head(link)
    assert read_head(link) == "3\r\nhi\n\r\n0\r\nsum: 1\r\n\r\n"
    link.sendall(b"GET / HTTP/1.1\r\n\r\n")
    server.finish(3)
    link.close()
    server.until(lambda: server.closed or server.streams[3].reset)


def test_a_host_that_goes_away_is_a_502_and_the_next_request_dials_again(pair, scripted):
    client, server = pair
    client.request(method="POST", body=b"a")
    server.finish(3)
    server.link.close()
    reply = client.finish(3)
    assert reply.status == 502 and b"sent no response" in reply.body
    client.request()
    second = scripted.accept()
    second.finish(1)
    second.respond(1)
    assert client.finish(5).status == 200


def test_streams_wait_for_a_host_that_takes_few(rig, host):
    site = http2.Site(host, max_streams=2)
    client = rig.client(site.port)
    numbers = [client.request("/echo", "POST", body=b"%d" % each) for each in range(40)]
    assert [int(client.finish(each).body) for each in numbers] == list(range(40))
    assert site.connections == 1


def test_a_stalled_stream_holds_a_bounded_window_and_stalls_no_other(rig, pair):
    client, server = pair
    before = heap_kib(proxy_pid(rig.proxy))
    client.stalled.add(client.request())
    server.stalled.add(client.request(method="POST", body=bytes(30 << 20)))
    server.head_of(5)
    server.respond(3, bytes(30 << 20))
    for number in range(7, 27, 2):
        client.request()
        server.finish(number)
        server.respond(number, b"passes")
        assert client.finish(number).body == b"passes"
    assert min(server.unsent(3), client.unsent(5)) > 29 << 20
    assert is_sanitized() or heap_kib(proxy_pid(rig.proxy)) - before < 3000


def test_a_window_grows_to_4_mib_while_its_reader_keeps_up(rig, host):
    def swallow(link):
        while link.recv(1 << 20):
            pass

    client = rig.client(host.serve(swallow, tls=True))
    number = client.request(method="PUT", end=False)
    windows = set()
    for _ in range(200):
        windows.add(client.h2.local_flow_control_window(number))
        client.send(number, bytes(60000))
        client.ping()
        client.until(lambda: not client.unsent(number))
    assert 2 << 20 < max(windows) <= 4 << 20


def test_a_client_may_have_100_streams(rig, scripted):
    client = rig.client(scripted.port)
    for _ in range(100):
        client.request()
    client.ping()
    assert client.h2.remote_settings.max_concurrent_streams == 100
    assert all(each.reset is None for each in client.streams.values())
    client.link.sendall(raw_request(client, 201).serialize())
    client.until(lambda: client.goaway == ErrorCodes.PROTOCOL_ERROR)


@pytest.mark.parametrize("key", ["max_connections", "max_client_connections"])
def test_each_stream_to_an_http1_host_counts_as_a_connection(postern, host, key):
    rig = Rig(postern, "--set", f"proxy.{key}=3")
    client = rig.client()
    replies = [client.head_of(client.request("/events")) for _ in range(4)]
    assert [each.status for each in replies] == [200, 200, 200, 503]
    assert rig.proxy.status("a.test:7") == 503
    client.link.close()
    for _ in range(3):
        wait_for(lambda: " 200 " in rig.proxy.request_tunnel("a.test:7")[1])


@pytest.mark.parametrize("count, goaway", [(490, None), (600, ErrorCodes.ENHANCE_YOUR_CALM)])
def test_a_client_may_reset_500_streams_at_once(rig, host, log, count, goaway):
    client = rig.client()
    client.ping()
    client.link.sendall(b"".join(
        raw_request(client, number).serialize() + RstStreamFrame(number, 8).serialize()
        for number in range(1, 2 * count, 2)))
    if goaway is None:
        client.ping()
    else:
        client.until(lambda: client.goaway)
        assert "reset" in log.wait(reason="malformed")["detail"]
    assert client.goaway == goaway


def test_an_http2_head_may_be_32_kib_and_no_more(rig, pair):
    client, server = pair
    client.request(headers={"big": "a" * 32000})
    assert len(server.finish(3).headers["big"]) == 32000
    server.respond(3, headers={"big": "a" * 33000})
    assert client.finish(3).status == 502
    assert client.fetch(headers={"big": "a" * 33000}).status == 431
    assert client.fetch(headers=[("a", "b")] * 257).status == 431
    # Each repeat is one byte on the wire.
    client.request(headers=[("big", "a" * 3000)] * 100)
    client.until(lambda: client.goaway == ErrorCodes.ENHANCE_YOUR_CALM)


@pytest.mark.parametrize("size, passes", [(32000, True), (33000, False)])
def test_http2_trailers_may_be_32_kib(pair, size, passes):
    client, server = pair
    client.request()
    server.finish(3)
    server.respond(3, b"body\n", end={"big": "a" * size})
    assert (client.finish(3).trailers is not None) == passes


@pytest.mark.parametrize("count", [8, 9])
def test_a_head_may_go_on_for_8_frames(rig, host, count):
    client = rig.client()
    first = raw_request(client, 1)
    first.flags.discard("END_HEADERS")
    rest = [ContinuationFrame(1)] * (count - 1) + [ContinuationFrame(1, flags=["END_HEADERS"])]
    client.link.sendall(b"".join(each.serialize() for each in [first, *rest]))
    if count == 8:
        host.wait_request("/")
    else:
        client.until(lambda: client.closed)
        assert host.requests == []


def test_a_resting_http2_connection_gets_goaway_whatever_it_pings(postern):
    client = Rig(postern, env={"POSTERN_TEST_PROXY_SPEEDUP": "120"}).client()
    assert client.fetch().status == 200
    began = time.monotonic()
    while time.monotonic() - began < 0.6:
        client.ping()
    client.until(lambda: client.closed)
    assert client.goaway == ErrorCodes.NO_ERROR and 0.9 < time.monotonic() - began


def test_a_reload_resets_the_streams_that_it_refuses_and_no_other(postern, rig, pair, log):
    client, server = pair
    for number, path in [(3, "/stays"), (5, "/goes")]:
        client.request(path)
        server.finish(number)
        server.respond(number, end=False)
        client.head_of(number)
    postern.config(CONFIG + "deny = GET /goes\n")
    assert client.finish(5).reset and server.until(lambda: server.streams[5].reset)
    server.send(3, b"whole", end=True)
    assert client.finish(3).body == b"whole"
    postern.config(CONFIG + "[network]\ndeny = api.test\n")
    client.until(lambda: client.closed)


def test_a_drain_lets_a_stream_finish(rig, host):
    client = rig.client()
    reply = client.head_of(client.request("/events"))
    rig.proxy.process.send_signal(signal.SIGTERM)
    wait_for(lambda: not listening(rig.proxy.port))
    host.site.release.set()
    # h2 takes no frame after a GOAWAY, so the bytes are read as they come.
    assert b"data: second" in reply.body + b"".join(iter(lambda: client.link.recv(65536), b""))
    client.link.close()
    assert rig.proxy.process.wait(10) == 0
