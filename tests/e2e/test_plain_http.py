"""http:// requests through `postern proxy`: framing, keep-alive, and what is refused."""
import json
import random
import socket
import threading

import pytest

from rig import wait_for
from rig.peers import drain, read_all
from rig.postern import read_head


@pytest.fixture
def proxy(postern):
    return postern.proxy("--allow", "a.test:*", "--allow", "b.test")


def body_after(connection, head):
    return drain(connection, int(head.lower().split("content-length: ")[1].split("\r")[0]))


def answering(host, *responses):
    """A server that sends these in turn on each connection, then closes it."""
    def serve(peer):
        for response in responses:
            read_head(peer)
            peer.sendall(response)
    return f"http://a.test:{host.serve(serve)}/"


def test_host_comes_from_the_target_and_hop_by_hop_headers_are_dropped(proxy):
    connection, head = proxy.ask(
        "GET http://A.test./headers HTTP/1.1\r\nHost: evil.test\r\nConnection: X-Hop\r\n"
        "X-Hop: 1\r\nKeep-Alive: 5\r\nProxy-Connection: keep-alive\r\nTE: gzip\r\n"
        "Proxy-Authorization: Basic eDp5\r\nUpgrade: h2c\r\nX-Kept:  a b \r\n\r\n")
    assert json.loads(body_after(connection, head)) == {"host": "a.test", "x-kept": "a b"}


def test_every_request_on_a_connection_is_judged(proxy, host, log):
    connection = proxy.connect()
    for name in ("a.test", "a.test", "b.test"):
        connection.sendall(f"GET http://{name}/private?key=1 HTTP/1.1\r\n\r\n".encode())
        assert body_after(connection, read_head(connection)) == f"hello from {name}\n".encode()
    assert len(host.connections) == 2
    host.forget()
    connection.sendall(b"GET http://other.test/private HTTP/1.1\r\nHost: b.test\r\n\r\n")
    assert read_head(connection).startswith("HTTP/1.1 403 postern refused other.test:80")
    assert not host.connections and not host.queries and not host.requests
    assert log.wait(event="allowed", host="b.test", via="http", method="GET")["bytes_received"] > 0
    assert "private" not in log.text()


def test_pipelined_requests_are_answered_in_order_after_a_half_close(proxy):
    connection = proxy.connect()
    connection.sendall(b"POST http://a.test/echo HTTP/1.1\r\nContent-Length: 3\r\n\r\none\r\n"
                       b"GET http://b.test HTTP/1.1\n\n")
    connection.shutdown(socket.SHUT_WR)
    assert body_after(connection, read_head(connection)) == b"one"
    assert body_after(connection, read_head(connection)) == b"hello from b.test\n"
    assert connection.recv(1) == b""


@pytest.mark.parametrize("framing", [[], ["-H", "Transfer-Encoding: chunked"]])
def test_a_large_body_goes_both_ways(postern, proxy, framing):
    data = random.Random(2).randbytes(6 << 20)
    result = postern.outside("curl", "-sS", "--data-binary", "@-", *framing, "http://a.test/echo",
                             env=proxy.env, input=data, text=False)
    assert result.ok() == data


def test_expect_gets_the_hosts_own_continue(proxy):
    connection, head = proxy.ask(
        "PUT http://a.test/echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
    assert head.startswith("HTTP/1.1 100 ")
    connection.sendall(b"hi")
    assert body_after(connection, read_head(connection)) == b"hi"


def test_an_answer_before_the_whole_body_reaches_the_client(proxy, host):
    url = answering(host, b"HTTP/1.1 413 Too large\r\nContent-Length: 2\r\n\r\nno")
    connection, head = proxy.ask(f"PUT {url} HTTP/1.1\r\nContent-Length: 99999\r\n\r\n")
    assert head.startswith("HTTP/1.1 413 ") and "Connection: close" in head
    assert read_all(connection) == b"no"


def test_events_arrive_as_they_are_sent(proxy, host):
    connection, _ = proxy.ask("GET http://a.test/events HTTP/1.1\r\n\r\n")
    assert drain(connection, 18) == b"d\r\ndata: first\n\n\r\n"
    host.site.release.set()
    assert drain(connection, 24) == b"e\r\ndata: second\n\n\r\n0\r\n\r\n"


def test_a_client_that_leaves_is_noticed_by_a_silent_host(proxy, host):
    ended = threading.Event()
    port = host.serve(lambda peer: (read_all(peer), ended.set()))
    connection = proxy.connect()
    connection.sendall(f"GET http://a.test:{port}/ HTTP/1.1\r\n\r\n".encode())
    connection.close()
    wait_for(ended.is_set, "the host to see the end")


def test_a_websocket_is_relayed(proxy):
    connection, head = proxy.ask(
        "GET http://a.test/ws HTTP/1.1\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
    assert head.startswith("HTTP/1.1 101 ") and "Upgrade: websocket" in head
    connection.sendall(b"\x81\x82\0\0\0\0hi")
    assert drain(connection, 4) == b"\x81\x02hi"
    connection.shutdown(socket.SHUT_WR)
    assert connection.recv(1) == b""


def test_a_whole_https_url_is_fetched_over_verified_tls(postern, host):
    connection, head = postern.proxy("--allow", "a.test").ask(
        "GET https://a.test/ HTTP/1.1\r\n\r\n")
    assert body_after(connection, head) == b"hello from a.test\n"


CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nhi\r\n0\r\nSum: 1\r\n\r\n"


@pytest.mark.parametrize("request_line, response, expected", [
    ("GET {} HTTP/1.1", CHUNKED,
     b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
     b"2\r\nhi\r\n0\r\nSum: 1\r\n\r\n"),
    ("GET {} HTTP/1.0", b"HTTP/1.1 103 Hints\r\n\r\n" + CHUNKED,
     b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhi"),
    ("GET {} HTTP/1.1", b"HTTP/1.0 200\nName : value\n\nto the end",
     b"HTTP/1.1 200 \r\nName: value\r\nConnection: close\r\n\r\nto the end"),
    ("HEAD {} HTTP/1.1", b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n",
     b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\nConnection: close\r\n\r\n"),
], ids=["trailers", "old client", "old server", "head"])
def test_responses_are_framed_for_the_client(proxy, host, request_line, response, expected):
    connection = proxy.connect()
    line = request_line.format(answering(host, response))
    connection.sendall(f"{line}\r\nConnection: close\r\n\r\n".encode())
    assert read_all(connection) == expected


def test_a_response_that_cannot_be_trusted_is_a_502(proxy, host):
    for response in [b"", b"SSH-2.0-OpenSSH\r\n", b"HTTP/1.1 101 Unasked\r\nUpgrade: h2c\r\n\r\n",
                     b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
                     b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"]:
        _, head = proxy.ask(f"GET {answering(host, response)} HTTP/1.1\r\n\r\n")
        assert head.startswith("HTTP/1.1 502 postern could not reach a.test"), response


def test_a_response_cut_short_does_not_look_whole(proxy, host):
    url = answering(host, CHUNKED[:-14])
    connection = proxy.connect()
    connection.sendall(f"GET {url} HTTP/1.0\r\n\r\n".encode())
    with pytest.raises(ConnectionResetError):
        read_all(connection)


def test_only_a_safe_request_is_repeated_when_a_kept_connection_dies(proxy, host):
    url = answering(host, b"HTTP/1.1 204 Fine\r\n\r\n", b"")
    connection = proxy.connect()
    for method, status in [("GET", 204), ("GET", 204), ("POST", 502)]:
        connection.sendall(f"{method} {url} HTTP/1.1\r\n\r\n".encode())
        assert read_head(connection).startswith(f"HTTP/1.1 {status} ")


def test_ambiguous_or_malformed_requests_get_400_and_go_nowhere(proxy, host, log):
    post = "POST http://a.test/ HTTP/1.1\r\n"
    for request in [
        post + "Content-Length: 1\r\nTransfer-Encoding: chunked", post + "Content-Length: +1",
        post + "Content-Length: 1\r\nContent-Length: 2", post + "Transfer-Encoding : chunked",
        post + "Transfer-Encoding: gzip, chunked", post + "A: b\r\n c", post + "A: b\rC: d",
        post + "Host: a.test\r\nHost: b.test", "GET / HTTP/1.1", "GET ftp://a.test/ HTTP/1.1",
        "GET http://a.test@evil.test/ HTTP/1.1", "GET http://evil.test#@a.test/ HTTP/1.1",
        "GET http://a.test/ HTTP/2.0", "\0\1\2",
    ]:
        assert proxy.ask(request + "\r\n\r\n")[1].startswith("HTTP/1.1 400 postern "), request
    host.assert_saw_nothing()
    assert log.records(reason="malformed")


def test_a_request_cannot_be_smuggled_in_a_chunk(proxy, host):
    _, head = proxy.ask("POST http://a.test/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
                        "2;\nxx\r\n0\r\n\r\nGET /smuggled HTTP/1.1\r\n\r\n")
    assert head.startswith("HTTP/1.1 400 ")
    assert not host.requests


def test_a_head_may_be_32_kib_and_no_more(proxy):
    def head_of(size):
        return "GET http://a.test/ HTTP/1.1\r\nPad: ".ljust(size - 4, "x") + "\r\n\r\n"

    assert proxy.ask(head_of(32768))[1].startswith("HTTP/1.1 200 ")
    assert proxy.ask(head_of(32769))[1].startswith("HTTP/1.1 431 ")
    assert proxy.ask(head_of(500000))[1].startswith("HTTP/1.1 431 ")


def test_a_replys_head_may_be_32_kib_and_no_more(proxy, host):
    for size, status in [(32768, 204), (32769, 502)]:
        url = answering(host, b"HTTP/1.1 204 Fine\r\nPad: ".ljust(size - 4, b"x") + b"\r\n\r\n")
        assert proxy.ask(f"GET {url} HTTP/1.1\r\n\r\n")[1].startswith(f"HTTP/1.1 {status} ")
