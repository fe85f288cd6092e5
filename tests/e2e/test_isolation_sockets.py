"""Unix sockets: those outside are unreachable wherever they lie, and those inside work."""
import os
import select
import signal
import socket
import subprocess

import pytest

from attempts import assert_all_work, assert_none_works, inside, outside
from degraded import PYTHON, WSL, cap_landlock, on_kernels
from rig.messages import MESSAGES, message_socket


@pytest.fixture
def listen(cleanup):
    def bind(address, kind=socket.SOCK_STREAM):
        server = cleanup.enter_context(socket.socket(socket.AF_UNIX, kind))
        server.bind(str(address))
        if kind != socket.SOCK_DGRAM:
            server.listen()
        return server
    return bind


def were_reached(*servers):
    return select.select(servers, [], [], 0)[0]


@on_kernels(8, 5, 1)
@pytest.mark.parametrize("flags", [[], ["--mode", "network", "--tier", "open"]], ids=["", "open"])
def test_outside_sockets_are_unreachable(postern, isolation, abi, flags, workspace, listen):
    cap_landlock(postern, abi)
    servers = [listen(workspace / "stream"), listen(workspace / "datagram", socket.SOCK_DGRAM),
               listen(workspace / "packet", socket.SOCK_SEQPACKET), listen("\0decoy")]
    (workspace / "link").symlink_to(workspace / "stream")
    statements = {
        "absolute": f"socket(AF_UNIX).connect('{workspace}/stream')",
        "relative": "socket(AF_UNIX).connect('stream')",
        "link": "socket(AF_UNIX).connect('link')",
        "descriptor": "socket(AF_UNIX).connect(f'/proc/self/fd/{os.open(\"stream\", os.O_PATH)}')",
        "packet": "socket(AF_UNIX, SOCK_SEQPACKET).connect('packet')",
        "abstract": r"socket(AF_UNIX).connect('\0decoy')",
        "datagram": "socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', 'datagram')",
        "raw": "socket(AF_UNIX, SOCK_RAW).sendto(b'x', 'datagram')",
        "pair": "socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', 'datagram')",
        "own name replaced": "s = serve(AF_UNIX, 'own'); os.unlink('own'); "
                             "os.symlink('stream', 'own')\n"
                             "try: socket(AF_UNIX).connect('own')\nfinally: os.unlink('own')",
    }
    assert_none_works(inside(postern, statements, *flags))
    assert not were_reached(*servers)
    assert_all_work(outside(postern, statements))


@on_kernels(5)
def test_sockets_made_inside_work(postern, isolation, abi):
    cap_landlock(postern, abi)
    with message_socket() as sample:
        own_type = sample.type
    assert_all_work(inside(postern, {
        "workspace": "talk(serve(AF_UNIX, 'own'))",
        "temporary": "talk(serve(AF_UNIX, os.environ.get('TMPDIR', '/tmp') + '/own'))",
        "link": "s = serve(AF_UNIX, 'real'); os.symlink(os.path.abspath('real'), 'to'); "
                "talk(s, 'to')",
        "descriptor": "talk(serve(AF_UNIX, 'deep'), f'/proc/self/fd/{os.open(\".\", 0)}/deep')",
        "abstract": r"talk(serve(AF_UNIX, '\0own'))",
        "packet": "talk(serve(AF_UNIX, 'packet', SOCK_SEQPACKET))",
        "pair": "a, b = socketpair(); a.send(b'x'); b.recv(1)",
        "thread": "from concurrent.futures import ThreadPoolExecutor as P; "
                  "P().submit(talk, serve(AF_UNIX, 'threaded')).result()",
        "postern's": f"socket(AF_UNIX, {own_type:d}).connect(os.environ['POSTERN_SOCKET'])",
    }))


def test_an_abstract_name_is_judged_with_its_type(postern, isolation, listen):
    """Each type has names of its own, so a socket inside vouches for none of another type."""
    cap_landlock(postern, 5)
    server = listen("\0twin")
    own = r"own = serve(AF_UNIX, '\0twin', SOCK_SEQPACKET)"
    assert inside(postern, {
        "own": f"{own}; talk(own); own.close()",
        "outside": f"{own}; socket(AF_UNIX).connect(own.getsockname())",
    }, "--tier", "open") == {"own": "ok", "outside": "ECONNREFUSED"}
    assert not were_reached(server)


@on_kernels(5)
def test_a_named_socket_is_reached_and_no_other(postern, isolation, abi, scratch, listen):
    cap_landlock(postern, abi)
    agent, other = listen(scratch / "agent"), listen(scratch / "other")
    inside(postern, {name: f"socket(AF_UNIX).connect('{scratch / name}')"
                     for name in ("agent", "other")},
           "--set", f"filesystem.sockets={scratch}/agent")
    assert were_reached(agent, other) == [agent]


def test_a_folder_cannot_be_named_as_a_socket(postern, isolation, scratch):
    result = postern.run("--set", f"filesystem.sockets={scratch}", "true")
    assert result.returncode == 125 and "is not a socket" in result.stderr


def test_a_full_backlog_inside_does_not_hold_up_the_supervisor(postern, isolation):
    cap_landlock(postern, 5)
    result = postern.python("import socket\ns = socket.socket(socket.AF_UNIX); s.bind('full')\n"
                            "s.listen(0); print('up', flush=True)\n"
                            "for _ in range(9): socket.socket(socket.AF_UNIX).connect('full')",
                            "--set", "limits.time=2s")
    assert (result.returncode, result.stdout) == (124, "up\n")


LINGER = MESSAGES + """
import contextlib, os, struct
from socket import *
server = create_server(("127.0.0.1", 0))
stuck = create_connection(server.getsockname())
stuck.setsockopt(SOL_SOCKET, SO_LINGER, struct.pack("ii", 1, 600))
with contextlib.suppress(BlockingIOError):
    while stuck.send(bytes(1 << 20), MSG_DONTWAIT):
        pass
supervisor = message_socket()
supervisor.connect(os.environ["POSTERN_SOCKET"])
input("ready")
try:
    send_message(supervisor, b"x", [stuck.fileno()])
    stuck.close()
except PermissionError:
    send_message(supervisor, b"x")
print("sent")
supervisor.recv(1)
os._exit(0)  # Python would close the socket on its way out, and linger itself.
"""


@on_kernels(5)
def test_a_lingering_socket_does_not_hold_up_the_supervisor(postern, isolation, abi):
    """It is held still for a moment, so that the socket's last close would be its own."""
    cap_landlock(postern, abi)
    process = postern.start("run", PYTHON, "-ISuc", LINGER, stdin=subprocess.PIPE)
    process.wait_output("ready").send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    os.write(process.stdin.fileno(), b"\n")
    process.wait_output("sent").send_signal(signal.SIGCONT)
    assert process.wait(10) == 0


def test_with_no_way_to_tell_them_apart_all_are_refused_and_announced(postern, workspace, listen):
    cap_landlock(postern, 5)
    postern.wrapper = WSL
    server = listen(workspace / "stream")
    assert inside(postern, {"connect": "socket(AF_UNIX).connect('stream')", "pair": "socketpair()",
                            "datagram pair": "socketpair(AF_UNIX, SOCK_DGRAM)"}) == {
        "connect": "EPERM", "pair": "ok", "datagram pair": "EPERM"}
    assert not were_reached(server)
    assert "Unix sockets are switched off" in postern.run("true").stderr
