"""What tests do with raw sockets, and what they read off the proxy process."""
import contextlib
import os
import re
import select
import socket
import struct
from pathlib import Path

from . import machine, wine
from .processes import running, wait_for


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
    """Returns once the proxy has read what was sent before, and so each worker has slept."""
    assert proxy.status("no port") == 400
    pid = proxy_pid(proxy)
    for thread in [pid, *threads(pid, "worker")]:
        wait_for(lambda: status_field(thread, "State") == "S", "a worker to be idle")


def threads(pid, name):
    """The ids of a process's threads of that name."""
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            if (task / "comm").read_text() == f"{name}\n":
                found.append(int(task.name))
    return found


def proxy_pid(proxy):
    # Under Wine no process is another's child.
    if wine.PROGRAM.exists():
        return wait_for(lambda: running("postern-proxy"), "the proxy process")[0]
    return wait_for(proxy.process.children, "the proxy process")[0]


def status_field(pid, name):
    return re.search(rf"^{name}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


def heap_kib(pid):
    return int(status_field(pid, "RssAnon"))


def descriptors(pid):
    """The process is not dumpable, so only the real root may list its folder fd."""
    return len(os.listdir(f"/proc/{pid}/fdinfo"))


def is_sanitized():
    return re.search(rb"__[at]san_init", Path(machine.POSTERN).read_bytes()) is not None
