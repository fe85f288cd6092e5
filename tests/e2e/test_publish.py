"""--publish: a server inside, reached from the host's loopback and from nowhere else."""
import re
import socket
import time
import urllib.request
from pathlib import Path

import pytest

from rig import free_port, wait_for, write


def serve(postern, port, *flags, address="127.0.0.1"):
    return postern.start("run", *flags, "--", "/usr/bin/python3", "-u", "-m", "http.server",
                         "--bind", address, port).wait_output("Serving HTTP")


def fetch(url):
    with urllib.request.urlopen(url, timeout=30) as reply:
        return reply.read()


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0", "::1"])
def test_a_published_server_is_on_the_hosts_loopback_only(postern, host, workspace, address):
    port = free_port()
    page = write(workspace / "page", b"x" * 3_000_000)
    serve(postern, port, "--publish", port, address=address)
    assert fetch(f"http://127.0.0.1:{port}/page") == page.read_bytes()
    assert fetch(f"http://[::1]:{port}/page") == page.read_bytes()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host.MACHINE_V4, port))


@pytest.mark.parametrize("tier", ["none", "proxy-only", "open"])
def test_publishing_works_in_each_tier(postern, workspace, isolation, tier):
    port = free_port()
    write(workspace / "page", "inside")
    serve(postern, port, "--publish", port, "--tier", tier)
    assert fetch(f"http://127.0.0.1:{port}/page") == b"inside"


def test_a_server_that_is_not_published_stays_inside(postern):
    port = free_port()
    serve(postern, port)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_a_port_with_no_server_closes_and_says_so(postern):
    port = free_port()
    process = postern.start("run", "--publish", port, "--", "sh", "-c", "echo ready; sleep 60")
    process.wait_output("ready")
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        assert connection.recv(1) == b""
    process.wait_output(f"published port {port}: nothing inside the sandbox is listening")


def test_a_port_in_use_stops_the_launch(postern):
    with socket.create_server(("127.0.0.1", 0)) as other:
        result = postern.sh("echo ran", "--publish", other.getsockname()[1])
    assert (result.returncode, result.stdout) == (125, "")
    assert "Address already in use; publish another port" in result.stderr


def test_one_port_cannot_go_both_ways(postern):
    port = free_port()
    result = postern.sh("echo ran", "--publish", port, "--allow", f"localhost:{port}")
    assert (result.returncode, result.stdout) == (125, "")
    assert "remove one of the two" in result.stderr


def publish_a_full_server(postern, port, **options):
    return postern.start("run", "--publish", port, "--", "/usr/bin/python3", "-uc", f"""
import socket, time
server = socket.create_server(("127.0.0.1", {port}), backlog=0)
only = socket.create_connection(server.getsockname())
print("full")
time.sleep(60)
""", **options).wait_output("full")


def not_yet_accepted(port):
    table = Path("/proc/thread-self/net/tcp").read_text()
    return int(re.search(rf":{port:04X} 0+:0000 0A \w+:(\w+)", table)[1], 16)


def test_sixty_four_connections_may_be_opening(postern, cleanup):
    port = free_port()
    publish_a_full_server(postern, port)
    for _ in range(64):
        cleanup.enter_context(socket.create_connection(("127.0.0.1", port)))
    wait_for(lambda: not_yet_accepted(port) == 0, timeout=4)
    cleanup.enter_context(socket.create_connection(("127.0.0.1", port)))
    time.sleep(0.15)
    assert not_yet_accepted(port) == 1


def test_a_server_inside_has_five_seconds_to_accept(postern):
    port = free_port()
    process = publish_a_full_server(postern, port, env={"POSTERN_TEST_PUBLISH_SPEEDUP": 20})
    start = time.monotonic()
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        assert connection.recv(1) == b""
    assert 4.8 <= (time.monotonic() - start) * 20 < 80
    process.wait_output("did not accept a connection in time")


def test_a_later_rule_cannot_make_a_port_go_both_ways(postern):
    port = free_port()
    postern.config("[network]\n")
    process = postern.start("run", "--publish", port, "--", "sh", "-c", "echo ready; sleep 60")
    process.wait_output("ready")
    postern.config(f"[network]\nallow = localhost:{port}\n[sandbox]\nmode = strict\n")
    process.wait_output("applies from the next launch")
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        assert connection.recv(1) == b""
    process.wait_output("remove one of the two")
