"""Handles on the program under test."""
import json
import re
import socket

from . import machine
from .processes import (PATIENCE, Process, assert_no_sanitizer_report, free_port, run, wait_for,
                        write)


def read_head(connection):
    """Reads an HTTP head, and not a byte more."""
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head.decode("latin-1")


class Log:
    def __init__(self, path):
        self.path = path

    def text(self):
        return self.path.read_text() if self.path.exists() else ""

    def records(self, **fields):
        """The complete records that have these values."""
        records = map(json.loads, self.text().split("\n")[:-1])
        return [each for each in records if fields.items() <= each.items()]

    def wait(self, **fields):
        return wait_for(lambda: self.records(**fields), lambda: f"{fields} in:\n{self.text()}")[0]


class Proxy:
    """A running `postern proxy`."""

    def __init__(self, process, port, cleanup):
        self.process, self.port, self._cleanup = process, port, cleanup
        self.url = f"http://127.0.0.1:{port}"
        self.env = {"http_proxy": self.url, "https_proxy": self.url}

    def connect(self):
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        return self._cleanup.enter_context(connection)

    def ask(self, request):
        """Sends bytes; returns the connection and the head of the answer."""
        connection = self.connect()
        connection.sendall(request.encode("latin-1") if isinstance(request, str) else request)
        return connection, read_head(connection)

    def request_tunnel(self, target):
        return self.ask(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n")

    def status(self, target):
        connection, head = self.request_tunnel(target)
        connection.close()
        return int(head.split()[1])

    def tunnel(self, target):
        connection, head = self.request_tunnel(target)
        assert re.match(r"HTTP/1\.[01] 200", head), head
        return connection


class Watched:
    """A proxy that serves metrics."""

    def __init__(self, postern, *flags, **options):
        self.postern, self.port = postern, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.proxy = postern.proxy("--set", f"proxy.metrics=127.0.0.1:{self.port}", *flags,
                                   **options)
        self.proxy.process.wait_port(self.port)

    def get(self, path, *flags):
        return self.postern.outside("curl", "-s", *flags, self.url + path).ok()

    def value(self, name):
        return int(re.search(rf"(?m)^postern_{re.escape(name)} (\d+)$", self.get("/metrics"))[1])

    def wait(self, name, value):
        wait_for(lambda: self.value(name) == value, lambda: self.get("/metrics"))

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), 20)


class Postern:
    """Runs postern, and other programs, as the test user.

    Every method that starts something takes env= (added; None removes), cwd=, root=True and the
    options of subprocess.Popen. Those that start postern also take wrapper=[words before it].
    """

    path = machine.POSTERN
    user_file = machine.HOME / ".config/postern/postern.ini"
    system_file = machine.SYSTEM_CONFIG

    def __init__(self, cleanup):
        self._cleanup = cleanup
        self.log = Log(machine.HOME / ".local/state/postern/log.jsonl")
        self.env = {}
        self.run_options = []
        self.wrapper = []

    def config(self, text):
        return self._replace(self.user_file, text)

    def system_config(self, text):
        return self._replace(self.system_file, text)

    @staticmethod
    def _replace(path, text):
        return write(path.with_suffix(".new"), text).rename(path)

    def argv(self, *args, wrapper=None):
        if args[:1] == ("run",):
            args = ("run", *self.run_options, *args[1:])
        return [*(self.wrapper if wrapper is None else wrapper), self.path, *args]

    def outside(self, *argv, env=None, **options):
        """Runs any program, unconfined, to its end."""
        return run(argv, env={**self.env, **(env or {})}, **options)

    def spawn(self, *argv, env=None, **options):
        """Starts any program, unconfined. It is killed when the test ends."""
        process = Process(argv, env={**self.env, **(env or {})}, **options)
        self._cleanup.callback(lambda: assert_no_sanitizer_report(process.discard()))
        return process

    def __call__(self, *args, wrapper=None, **options):
        return self.outside(*self.argv(*args, wrapper=wrapper), **options)

    def start(self, *args, wrapper=None, **options):
        return self.spawn(*self.argv(*args, wrapper=wrapper), **options)

    def run(self, *args, **options):
        return self("run", *args, **options)

    def sh(self, script, *flags, **options):
        return self.run(*flags, "--", "sh", "-c", script, **options)

    def python(self, code, *flags, **options):
        return self.run(*flags, "--", "/usr/bin/python3", "-c", code, **options)

    def proxy(self, *flags, port=None, **options):
        port = port or free_port()
        process = self.start("proxy", "--listen", f"127.0.0.1:{port}", *flags, **options)
        return Proxy(process.wait_port(port), port, self._cleanup)
