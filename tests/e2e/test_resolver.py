"""The resolver inside `postern run`, which forwards nothing."""
import ipaddress
import json
import signal
import subprocess

import pytest

from rig import wait_for

PRELUDE = r"""
import json, socket
def query(name, kind=1):
    labels = b"".join(bytes([len(each)]) + each for each in name.encode().split(b"."))
    return b"id\1\0\0\1\0\0\0\0\0\0" + labels + bytes([0, 0, kind, 0, 1])
def framed(message):
    return len(message).to_bytes(2, "big") + message
def connect(kind=socket.SOCK_STREAM):
    link = socket.socket(type=kind)
    link.settimeout(30)
    link.connect(("127.0.0.1", 53))
    return link
def receive(link):
    return link.recv(int.from_bytes(link.recv(2, socket.MSG_WAITALL), "big"), socket.MSG_WAITALL)
def udp(message):
    link = connect(socket.SOCK_DGRAM)
    link.send(message)
    return link.recv(512)
def tcp(message):
    link = connect()
    link.sendall(framed(message))
    return receive(link)
def lookup(name):
    try:
        return sorted({each[4][0] for each in socket.getaddrinfo(name, 80)})
    except socket.gaierror as error:
        return error.errno
def show(*values):
    print(json.dumps(values))
"""
NO_SUCH_NAME = -2


def inside(postern, code, *flags):
    return json.loads(postern.python(PRELUDE + code, "--allow", ".ok.test", *flags).ok())


def test_sixteen_refusals_wait_to_be_in_the_log_and_the_next_does_not(postern, log):
    run = postern.start("run", "--allow", "ok.test", "--", "/usr/bin/python3", "-uc", PRELUDE + """
import select
udp(query("ok.test"))
print("ready")
open(0).read()
links = [connect()] + [connect(socket.SOCK_DGRAM) for _ in range(15)]
links[0].sendall(framed(query("no.test")))
tcp(query("ok.test"))
for link in links[1:]:
    link.send(query("no.test"))
udp(query("no.test"))
print(len(select.select(links, [], [], 0)[0]), "early")
print(sum(link.recv(512) != b"" for link in links), "answered")
""", stdin=subprocess.PIPE)
    run.wait_output("ready")
    run.send_signal(signal.SIGSTOP)
    wait_for(lambda: ") T " in open(f"/proc/{run.pid}/stat").read(), "the supervisor to stop")
    run.stdin.close()
    run.wait_output("early\n")
    assert run.out == "ready\n0 early\n"
    run.send_signal(signal.SIGCONT)
    run.wait_output("16 answered")
    assert log.records(event="refused", host="no.test")


def test_allowed_names_get_steady_synthetic_addresses(postern, host, log):
    (one,), (two,), (again,) = inside(
        postern, "show(lookup('ok.test'), lookup('a.ok.test'), lookup('OK.test.'))")
    assert one == again != two
    assert ipaddress.ip_address(one) in ipaddress.ip_network("29.18.0.0/15")
    assert ipaddress.ip_address(one).is_global, "or clients refuse it as request forgery"
    assert log.records() == []
    host.assert_saw_nothing()


@pytest.mark.parametrize("name", ["no.test", "intranet"])
def test_a_refused_name_fails_with_one_record(postern, host, log, name):
    postern.env["LOCALDOMAIN"] = "corp.test"
    assert inside(postern, f"show(lookup('{name}'))", "--mode", "network") == [NO_SUCH_NAME]
    record, = log.records()
    assert {"event": "refused", "host": name, "via": "dns", "reason": "unlisted",
            "hint": f"allow = {name}"}.items() <= record.items()
    assert record.get("count", 1) == 1
    host.assert_saw_nothing()


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_no_type_of_query_is_forwarded(postern, host, log, transport):
    assert inside(postern, f"""
replies = [{transport}(query(name, kind))
           for name in ("a.ok.test", "no.test") for kind in (1, 16, 28)]
show(*[(each[3] & 15, each[7]) for each in replies])
""") == [[0, 1], [0, 0], [0, 0], [3, 0], [3, 0], [3, 0]]
    assert [each["host"] for each in log.records()] == ["no.test"]
    host.assert_saw_nothing()


@pytest.mark.parametrize("flag", ["--learn", "--ask"])
def test_learning_and_asking_resolve_all_but_denied_names(postern, host, log, flag):
    new, denied = inside(postern, "show(lookup('new.test'), lookup('bad.test'))",
                         flag, "--deny", "bad.test")
    assert new[0].startswith("29.18.") and denied == NO_SUCH_NAME
    assert [each["reason"] for each in log.records()] == ["denied"]
    host.assert_saw_nothing()


def test_a_name_allowed_on_another_port_is_refused_at_the_connection(postern, host, log):
    postern.python("import socket; socket.create_connection(('ok.test', 7)).recv(1)",
                   "--allow", "ok.test")
    log.wait(event="refused", host="ok.test", port=7, via="transparent", reason="port")
    host.assert_saw_nothing()


def test_no_wildcard_covers_the_synthetic_addresses(postern):
    postern.config("[network]\nallow = * 0.0.0.0/0\n")
    result = postern("check", "29.19.9.9")
    assert result.returncode == 1 and "reserved" in result.stdout
    postern("check", "203.0.113.9").ok()


def test_tcp_takes_queries_in_pieces_and_in_a_row(postern):
    assert inside(postern, """
link = connect()
link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
for byte in framed(query("ok.test")):
    link.send(bytes([byte]))
link.sendall(framed(query("no.test")) + framed(query("ok.test").ljust(4096, b"\\0")))
show(*sorted(receive(link)[3] & 15 for _ in range(3)))  # in any order (RFC 7766)
""") == [0, 0, 3]


@pytest.mark.parametrize("code", [
    "connect(socket.SOCK_DGRAM).send(b'junk')",
    "assert udp(query('ok.test')[:-3])[3] & 15 == 1",
    "assert udp(query('no.test\\0.ok.test'))[3] & 15 == 1",
    "assert tcp(query('ok.test')[:12] + b'\\xc0\\x0c\\0\\1\\0\\1')[3] & 15 == 1",
    "link = connect(); link.send((4097).to_bytes(2, 'big')); assert link.recv(1) == b''",
])
def test_malformed_input_ends_one_exchange_and_is_logged(postern, log, code):
    assert inside(postern, f"{code}\nshow(udp(query('ok.test'))[7])") == [1]
    assert [(each["via"], each["reason"]) for each in log.records()] == [("dns", "malformed")]


def test_idle_connections_make_way_for_new_ones(postern):
    assert inside(postern, """
def answers(link):
    link.sendall(framed(query("ok.test")))
    return receive(link)[7]
links = []
while len(links) < 64:
    links.append(connect())
    answers(links[-1])
show(answers(links[0]), answers(connect()), len(links[0].recv(1)), answers(links[1]))
""") == [1, 1, 0, 1]


def test_a_silent_connection_is_closed_after_ten_seconds(postern):
    postern.env["POSTERN_TEST_PROXY_SPEEDUP"] = "20"
    waited, = inside(postern, """
import time
start = time.monotonic()
assert connect().recv(1) == b""
show(time.monotonic() - start)
""")
    assert 0.49 < waited < 9
