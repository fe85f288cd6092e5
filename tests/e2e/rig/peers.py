"""What tests do with raw sockets, and what they read off the proxy process."""
import re
import select
import socket
import struct
from pathlib import Path

from . import machine
from .processes import wait_for


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def drain(connection, count):
    """Reads exactly that many bytes."""
    data = bytearray()
    while len(data) < count:
        piece = connection.recv(min(count - len(data), 1 << 20))
        assert piece, f"the end came after {len(data)} of {count} bytes"
        data += piece
    return bytes(data)


def echoes(connection):
    connection.sendall(b"ping")
    return drain(connection, 4) == b"ping"


def is_readable(connection, seconds=0.1):
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(seconds * 1000))


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def catch_up(proxy):
    """Returns once the proxy has read what was sent before: a refusal takes it several turns."""
    assert proxy.status("no port") == 400


def proxy_pid(proxy):
    return wait_for(proxy.process.children, "the proxy process")[0]


def status_field(pid, name):
    return re.search(rf"^{name}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


def heap_kib(pid):
    return int(status_field(pid, "RssAnon"))


def descriptors(pid):
    """The process is not dumpable, so only the size of its folder tells."""
    return Path(f"/proc/{pid}/fd").stat().st_size


def is_sanitized():
    return b"__asan_init" in Path(machine.POSTERN).read_bytes()
