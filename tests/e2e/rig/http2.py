"""Both ends of HTTP/2, frame by frame, so that a test can also break its rules."""
import collections
import json
import queue
import socket
import ssl
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events
import h2.settings

from . import machine
from .processes import PATIENCE


@dataclass
class Message:
    headers: dict = None
    interim: list = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)
    trailers: dict = None
    ended: bool = False
    ended_with_head: bool = False
    reset: int = None

    @property
    def status(self):
        return int(self.headers[":status"])


class Peer:
    """`streams` holds what has arrived. Those in `stalled` get no further window."""

    def __init__(self, link, client_side=True, max_streams=None, authority="api.test"):
        self.link, self.authority = link, authority
        self.link.settimeout(PATIENCE)
        self.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(
            client_side=client_side, header_encoding="latin-1", validate_outbound_headers=False,
            normalize_outbound_headers=False, validate_inbound_headers=False))
        if max_streams is not None:
            self.h2.local_settings = h2.settings.Settings(client_side, {
                h2.settings.SettingCodes.MAX_CONCURRENT_STREAMS: max_streams})
        self.streams = collections.defaultdict(Message)
        self.stalled = set()
        self.goaway = None
        self.closed = False
        self._unsent = {}
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.flush()

    def flush(self):
        for number, (data, end) in list(self._unsent.items()):
            while room := min(len(data), self.h2.local_flow_control_window(number), 16384):
                self.h2.send_data(number, bytes(data[:room]))
                data = data[room:]
            self._unsent[number] = data, end
            if not data:
                del self._unsent[number]
                if isinstance(end, dict):
                    self.h2.send_headers(number, list(end.items()), end_stream=True)
                elif end:
                    self.h2.end_stream(number)
        self.link.sendall(self.h2.data_to_send())

    def unsent(self, number):
        return len(self._unsent.get(number, [b""])[0])

    def send(self, number, data=b"", end=False):
        """`end` may be a dict of trailers."""
        self._unsent[number] = memoryview(data), end
        self.flush()

    def request(self, path="/", method="GET", headers=(), body=None, end=True, host=None):
        number = self.h2.get_next_available_stream_id()
        self.h2.send_headers(number, [
            (":method", method), (":scheme", "https"), (":authority", host or self.authority),
            (":path", path), *(headers.items() if isinstance(headers, dict) else headers),
        ], end_stream=body is None and end is True)
        self.send(number, body, end) if body is not None else self.flush()
        return number

    def respond(self, number, body=b"", status=200, headers=None, end=True):
        self.h2.send_headers(number, [(":status", str(status)), *(headers or {}).items()])
        self.send(number, body, end)

    def reset(self, number, code):
        self._unsent.pop(number, None)
        self.h2.reset_stream(number, code)
        self.flush()

    def _note(self, event):
        if isinstance(event, h2.events.ConnectionTerminated):
            self.goaway = event.error_code
        if not getattr(event, "stream_id", 0):
            return
        message = self.streams[event.stream_id]
        if isinstance(event, (h2.events.RequestReceived, h2.events.ResponseReceived)):
            message.headers = dict(event.headers)
            message.ended_with_head = event.stream_ended is not None
        elif isinstance(event, h2.events.InformationalResponseReceived):
            message.interim.append(dict(event.headers))
        elif isinstance(event, h2.events.TrailersReceived):
            message.trailers = dict(event.headers)
        elif isinstance(event, h2.events.DataReceived):
            message.body += event.data
            if event.stream_id not in self.stalled:
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.StreamEnded):
            message.ended = True
        elif isinstance(event, h2.events.StreamReset):
            message.reset = event.error_code
            self._unsent.pop(event.stream_id, None)

    def receive(self):
        """Reads once, and returns the events."""
        try:
            data = self.link.recv(1 << 16)
        except (ConnectionError, ssl.SSLError):
            data = b""
        self.closed = not data
        events = self.h2.receive_data(data)
        for event in events:
            self._note(event)
        if not self.closed and self.goaway is None:
            self.flush()
        return events

    def until(self, condition):
        while not (value := condition()):
            assert not self.closed, f"the connection closed, with GOAWAY {self.goaway}"
            self.receive()
        return value

    def finish(self, number):
        """Waits for the end or the reset of a stream."""
        message = self.streams[number]
        self.until(lambda: message.ended or message.reset is not None)
        return message

    def fetch(self, *args, **options):
        return self.finish(self.request(*args, **options))

    def head_of(self, number):
        self.until(lambda: self.streams[number].headers)
        return self.streams[number]

    def ping(self):
        """Returns once the other end has read all that was sent before."""
        self.h2.ping(b"12345678")
        self.flush()
        while not any(isinstance(each, h2.events.PingAckReceived) for each in self.receive()):
            assert not self.closed


def server_context(host, protocols=("h2",)):
    context = host.ca.issue(machine.SCRATCH, "api.test").server_context()
    context.set_alpn_protocols(protocols)
    return context


class Site:
    """A host that speaks only HTTP/2, with /bytes/N, /echo and /headers as in web.py."""

    def __init__(self, host, port=0, max_streams=None):
        self.max_streams = max_streams
        self.requests, self.connections = [], 0
        self.port = host.serve(self._serve, port, tls=server_context(host))

    def _serve(self, link):
        assert link.selected_alpn_protocol() == "h2"
        self.connections += 1
        peer = Peer(link, False, self.max_streams)
        while not peer.closed:
            for event in peer.receive():
                number = getattr(event, "stream_id", 0)
                if isinstance(event, h2.events.StreamEnded) and peer.streams[number].reset is None:
                    self._answer(peer, number, peer.streams.pop(number))

    def _answer(self, peer, number, request):
        self.requests.append(request)
        name, _, argument = request.headers[":path"][1:].partition("/")
        if name == "bytes":
            body = b"x" * int(argument)
        else:
            body = {"echo": request.body,
                    "headers": json.dumps(request.headers).encode()}.get(name, b"hello\n")
        peer.respond(number, b"" if request.headers[":method"] == "HEAD" else body,
                     headers={"content-length": str(len(body))})


class ScriptedHost:
    """Hands each connection to the test, which then plays the host."""

    def __init__(self, host, protocols=("h2",)):
        self._links = queue.Queue()
        self._cleanup = host.cleanup
        self._context = server_context(host, protocols)
        self.port = host.serve(lambda link: self._links.put(link.dup()))

    def accept_link(self):
        link = self._context.wrap_socket(self._links.get(timeout=PATIENCE), server_side=True)
        return self._cleanup.enter_context(link)

    def accept(self, **options):
        return Peer(self.accept_link(), False, **options)
