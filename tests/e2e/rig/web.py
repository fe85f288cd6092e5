"""The test host's web site.

/bytes/N    N bytes                      /status/N   that status
/echo       the request's body           /headers    the request's headers, as JSON
/events     a server-sent event, and a second once `release` is set
/ws         a WebSocket that echoes      otherwise   a route, a file, or "hello from HOST"
"""
import base64
import hashlib
import json
import mimetypes
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes


class Site:
    def __init__(self, root):
        self.root = root
        self.requests = []
        self.routes = {}
        self.release = threading.Event()

    def reset(self):
        self.release.set()
        self.requests, self.routes, self.release = [], {}, threading.Event()

    def __call__(self, connection):
        Exchange(connection, connection.getpeername(), self)


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, body=b"", status=200, headers=None):
        body = body.encode() if isinstance(body, str) else body
        self.begin(status, {"Content-Length": len(body), **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(body)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().split(b";")[0] or b"0", 16):
            chunks.append(self.rfile.read(size + 2)[:size])
        while self.rfile.readline().strip():
            pass
        return b"".join(chunks)

    def _dispatch(self):
        self.body = self._read_body()
        self.server.requests.append(Request(self.command, self.path, self.headers, self.body))
        path = unquote(self.path.partition("?")[0])
        for prefix, route in self.server.routes.items():
            if path.startswith(prefix):
                return route(self)
        name, _, argument = path[1:].partition("/")
        if page := getattr(self, f"page_{name}", None):
            return page(argument)
        file = self.server.root / path.lstrip("/")
        file = file / "index.html" if file.is_dir() else file
        if file.is_file():
            kind = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
            return self.reply(file.read_bytes(), headers={"Content-Type": kind})
        return self.reply(f"hello from {self.headers['Host']}\n")

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_TRACE = _dispatch

    def page_bytes(self, count):
        left, block = int(count), memoryview(b"x" * 65536)
        self.begin(200, {"Content-Length": left})
        while left > 0 and self.command != "HEAD":
            left -= self.wfile.write(block[:left])

    def page_status(self, status):
        self.reply(status=int(status))

    def page_echo(self, _):
        self.reply(self.body)

    def page_headers(self, _):
        self.reply(json.dumps({name.lower(): value for name, value in self.headers.items()}))

    def page_events(self, _):
        release = self.server.release
        self.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self.chunk(b"data: first\n\n")
        release.wait()
        self.chunk(b"data: second\n\n")
        self.chunk(b"")

    def page_ws(self, _):
        proof = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode())
        self.begin(101, {"Upgrade": "websocket", "Connection": "Upgrade",
                         "Sec-WebSocket-Accept": base64.b64encode(proof.digest()).decode()})
        self.close_connection = True
        while len(head := self.rfile.read(2)) == 2:
            short = head[1] & 0x7F
            extended = self.rfile.read({126: 2, 127: 8}.get(short, 0))
            mask = self.rfile.read(4) if head[1] & 0x80 else bytes(4)
            data = self.rfile.read(int.from_bytes(extended, "big") if extended else short)
            self.wfile.write(bytes([head[0], short]) + extended
                             + bytes(byte ^ mask[at % 4] for at, byte in enumerate(data)))
            if head[0] & 0x0F == 8:
                return
