"""Several workers behave as one proxy, and no peer's work holds up another's."""
import concurrent.futures
import datetime
import hashlib
import os
import random
import signal
import socket
import subprocess
import threading
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa

from rig import proxy_of, wait_for, write
from rig.peers import catch_up, echoes, is_readable, proxy_pid, status_field, threads
from rig.postern import Watched, read_head

FOUR = "[proxy]\nworkers = 4\n"
ALLOWED = "[network]\nallow = a.test:7 b.test:7\n"


def workers(pid):
    """The first worker is the main thread."""
    return [pid, *threads(pid, "worker")]


def wait_workers(pid, count):
    wait_for(lambda: len(workers(pid)) == count, f"{count} workers")


def ask_all(proxy, count, target="a.test:7"):
    """Connections are dealt out evenly, so every worker has some of these."""
    connections = [proxy.connect() for _ in range(count)]
    for each in connections:
        each.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
    return connections


def statuses(connections):
    return sorted(read_head(each)[9:12] for each in connections)


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionError:
        return True


def at_once(count, function):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        return list(pool.map(function, range(count)))


def watch(postern, policy=ALLOWED, *flags):
    postern.config(policy + FOUR)
    return Watched(postern, "--quiet", *flags)


def test_the_default_is_a_worker_for_each_core_that_it_may_use(postern):
    cores = sorted(os.sched_getaffinity(0))
    for usable in (cores[:1], cores[:16]):
        proxy = postern.proxy(wrapper=["taskset", "-c", ",".join(map(str, usable))])
        catch_up(proxy)
        wait_workers(proxy_pid(proxy), len(usable))


def test_there_may_be_64_workers_and_no_more(postern):
    postern("config", "--set", "proxy.workers=64").ok()
    for value in ("0", "65", "many"):
        result = postern("proxy", "--set", f"proxy.workers={value}")
        assert result.returncode == 2 and "64" in result.stderr and "auto" in result.stderr


def test_every_worker_carries_its_share(postern):
    postern.config(ALLOWED + FOUR)
    proxy = postern.proxy()
    tunnels = ask_all(proxy, 8)
    assert statuses(tunnels) == ["200"] * 8
    pid = proxy_pid(proxy)
    wait_workers(pid, 4)

    def wakes():
        catch_up(proxy)
        return [int(status_field(each, "voluntary_ctxt_switches")) for each in workers(pid)]

    before = wakes()
    assert all(echoes(each) for each in tunnels * 20)
    assert all(after - earlier >= 10 for earlier, after in zip(before, wakes()))


def test_a_run_has_one_worker_until_it_is_under_load(postern, isolation):
    postern.config(ALLOWED + "[proxy]\nworkers = 3\n")
    process = postern.start("run", "--", "python3", "-uc", """
import os, socket, sys, urllib.parse
proxy, held = urllib.parse.urlsplit(os.environ["https_proxy"]), []
for line in sys.stdin:
    while len(held) < int(line):
        held.append(socket.create_connection((proxy.hostname, proxy.port)))
        held[-1].sendall(b"CONNECT a.test:7 HTTP/1.1\\r\\n\\r\\n")
        assert b" 200 " in held[-1].recv(100)
    print(f"holding {len(held)}.")
""", stdin=subprocess.PIPE, bufsize=0)
    for connections, expected in [(4, 1), (5, 2), (8, 2), (9, 3), (20, 3)]:
        process.stdin.write(b"%d\n" % connections)
        wait_workers(proxy_of(process.wait_output(f"holding {connections}.")), expected)


def test_every_worker_knows_the_names_that_a_run_has_looked_up(postern):
    postern.config("[network]\nallow = *.test:7\n" + FOUR)
    assert postern.python("""
import concurrent.futures, socket
def visit(number):
    connection = socket.create_connection((f"n{number}.test", 7))
    connection.sendall(b"x")
    return connection, connection.recv(1)
with concurrent.futures.ThreadPoolExecutor(8) as pool:
    print(b"".join(echo for _, echo in list(pool.map(visit, range(40)))).decode())
""").ok() == "x" * 40 + "\n"


def test_a_name_is_looked_up_once_for_all(postern, host):
    postern.config(ALLOWED + FOUR)
    assert statuses(ask_all(postern.proxy(), 1, "b.test:7")) == ["200"]
    for_one = len(host.queries)
    assert statuses(ask_all(postern.proxy(), 12)) == ["200"] * 12
    assert len(host.queries) == 2 * for_one


def test_a_reload_reaches_the_connections_of_every_worker(postern, log):
    watched = watch(postern)
    kept, cut = ask_all(watched.proxy, 8), ask_all(watched.proxy, 8, "b.test:7")
    assert statuses(kept + cut) == ["200"] * 16
    postern.config("[network]\nallow = a.test:7\n[proxy]\nworkers = 6\n")
    watched.wait('reloads_total{result="ok"}', 1)
    assert watched.value('refusals_total{reason="unlisted"}') == 8
    assert all(map(is_closed, cut)) and all(map(echoes, kept))
    assert statuses(ask_all(watched.proxy, 12, "b.test:7")) == ["403"] * 12
    wait_workers(proxy_pid(watched.proxy), 6)

    postern.config("[network]\nallow = a.test:7\n[proxy]\nworkers = 1\n")
    watched.wait('reloads_total{result="ok"}', 2)
    assert all(map(echoes, kept)) and echoes(watched.proxy.tunnel("a.test:7"))


def test_reloads_under_load_lose_no_request(postern):
    watched, is_over = watch(postern), threading.Event()

    def reload_often():
        while not is_over.wait(0.005):
            watched.proxy.process.send_signal(signal.SIGHUP)

    reloading = threading.Thread(target=reload_often)
    reloading.start()
    try:
        assert at_once(400, lambda _: watched.proxy.status("a.test:7")) == [200] * 400
    finally:
        is_over.set()
        reloading.join()
    assert watched.value('reloads_total{result="ok"}') > 0
    watched.wait('requests_total{event="allowed"}', 400)


@pytest.mark.parametrize("key", ["max_connections", "max_client_connections"])
def test_a_limit_counts_the_connections_of_all_workers(postern, key):
    watched = watch(postern, ALLOWED, "--set", f"proxy.{key}=10")
    watched.wait("connections_open", 0)
    assert statuses(ask_all(watched.proxy, 24)) == ["200"] * 10 + ["503"] * 14
    assert watched.value("connections_turned_away_total") == 14


def test_a_silent_connection_on_another_worker_gives_up_its_place(postern):
    watched = watch(postern, ALLOWED, "--set", "proxy.max_connections=2")
    tunnel, silent = watched.proxy.tunnel("a.test:7"), watched.proxy.connect()
    wait_for(lambda: watched.proxy.status("a.test:7") == 200, timeout=20)
    assert is_closed(silent) and echoes(tunnel)


@pytest.mark.parametrize("verdict, status", [(0, "200"), (1, "403")])
def test_requests_on_all_workers_share_one_question(postern, home, verdict, status):
    write(home / "bin/hook", "#!/bin/sh\necho $1 >>~/asked\n"
                             f"until [ -e ~/go ]; do sleep 0.05; done; exit {verdict}", 0o755)
    watched = watch(postern, "[approval]\nhook = ~/bin/hook\n", "--ask")
    waiting = ask_all(watched.proxy, 12)
    watched.wait("connections_open", 12)
    catch_up(watched.proxy)
    assert watched.value("questions_waiting") == 1
    write(home / "go")
    assert statuses(waiting) == [status] * 12
    assert len((home / "asked").read_text().splitlines()) == 1
    assert watched.value("questions_waiting") == 0


def test_records_fold_and_metrics_add_up_over_all_workers(postern, log):
    watched = watch(postern)

    def visit(number):
        if number % 2:
            return watched.proxy.status("no.test:7") == 403
        with watched.proxy.tunnel("a.test:7") as tunnel:
            tunnel.sendall(b"abc")
            return tunnel.recv(3, socket.MSG_WAITALL) == b"abc"

    assert all(at_once(600, visit))
    watched.wait("connections_open", 0)
    assert [watched.value(name) for name in (
        "connections_total", 'requests_total{event="allowed"}', 'requests_total{event="refused"}',
        'relayed_bytes_total{direction="sent"}')] == [600, 300, 300, 900]
    watched.proxy.process.stop()
    for event in ("allowed", "refused"):
        counts = [record.get("count", 1) for record in log.records(event=event)]
        assert sum(counts) == 300 and len(counts) < 20


def test_a_drain_waits_for_the_last_worker(postern, log):
    postern.config(ALLOWED + FOUR)
    proxy = postern.proxy()
    *others, last = tunnels = ask_all(proxy, 4)
    assert statuses(tunnels) == ["200"] * 4
    proxy.process.terminate()
    for each in others:
        each.close()
    time.sleep(0.2)
    assert echoes(last) and proxy.process.poll() is None
    last.close()
    assert proxy.process.wait(10) == 0
    assert sum(record.get("count", 1) for record in log.records(event="allowed")) == 4


@pytest.mark.tls
def test_long_inspected_streams_arrive_whole_side_by_side(postern, host, log):
    """Long enough to be decrypted ahead on another thread, in both directions."""
    postern.config("[network]\nallow = a.test\n[inspect a.test]\nallow = POST /echo\n" + FOUR)
    proxy = postern.proxy()
    bodies = [random.Random(number).randbytes(3_000_000 + number) for number in range(4)]

    def echo(number):
        result = subprocess.run(
            ["curl", "-fsS", ["--http1.1", "--http2"][number % 2], "--proxy", proxy.url, "--cacert",
             log.path.parent / "proxy/authority.pem", "--data-binary", "@-", "https://a.test/echo"],
            input=bodies[number], capture_output=True, timeout=60)
        assert result.returncode == 0, (result.stderr, log.text())
        return result.stdout

    for sent, received in zip([*bodies, bodies[0]], [*at_once(4, echo), echo(0)]):
        assert hashlib.sha256(received).digest() == hashlib.sha256(sent).digest()


def with_length(width, content):
    return len(content).to_bytes(width, "big") + content


def costly_flight():
    """A server's hello and four certificates, with 8192-bit RSA moduli and exponents as long."""
    numbers = random.Random(1)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "costly.test")])
    signer, now = rsa.generate_private_key(65537, 2048), datetime.datetime.now()
    chain = b""
    for serial in range(1, 5):
        key = rsa.RSAPublicNumbers(numbers.getrandbits(8190) | 1,
                                   numbers.getrandbits(8192) | 1 << 8191 | 1).public_key()
        signed = (x509.CertificateBuilder(name, name, key, serial, now - datetime.timedelta(1),
                                          now + datetime.timedelta(1))
                  .add_extension(x509.BasicConstraints(True, None), True)
                  .sign(signer, hashes.SHA256()).tbs_certificate_bytes)
        # A signature must be as long as the key, or it is turned down before any arithmetic.
        rest = (bytes.fromhex("300d06092a864886f70d01010b0500")
                + b"\3\x82" + with_length(2, b"\0\1" + numbers.randbytes(1023)))
        chain += with_length(3, b"\x30\x82" + with_length(2, signed + rest))
    hello = b"\3\3" + numbers.randbytes(32) + b"\0\xc0\x2f\0"
    return b"".join(b"\x16\3\3" + with_length(2, kind + with_length(3, body))
                    for kind, body in [(b"\2", hello), (b"\x0b", with_length(3, chain))])


def test_a_costly_handshake_delays_only_its_own_peer(postern, host, log):
    flight, sent = costly_flight(), threading.Semaphore(0)

    def answer(connection):
        connection.recv(4096)
        connection.sendall(flight)
        sent.release()
        connection.recv(4096)

    port = host.serve(answer)
    postern.config("[network]\nallow = *.test:*\n[proxy]\nworkers = 1\n")
    proxy = postern.proxy()
    fetch = "GET https://{0}/ HTTP/1.1\r\nHost: {0}\r\n\r\n".format
    assert " 200 " in proxy.ask(fetch("a.test"))[1]
    costly = proxy.connect()
    costly.sendall(fetch(f"costly.test:{port}").encode())
    assert sent.acquire(timeout=10)

    assert echoes(proxy.tunnel("a.test:7")) and " 200 " in proxy.ask(fetch("b.test"))[1]
    assert not is_readable(costly, 0)
    assert " 502 " in read_head(costly)
    assert "certificate" in log.wait(event="failed", host="costly.test")["detail"]


@pytest.mark.tls
def test_clients_may_leave_while_their_handshakes_compute(postern, host):
    flight = costly_flight()
    port = host.serve(lambda link: (link.recv(4096), link.sendall(flight), link.recv(4096)))
    postern.config("[network]\nallow = *.test:*\n" + FOUR)
    proxy = postern.proxy()
    waiting = [proxy.connect() for _ in range(12)]
    for each in waiting:
        each.sendall(f"GET https://costly.test:{port}/ HTTP/1.1\r\n\r\n".encode())
    wait_for(lambda: threads(proxy_pid(proxy), "handshake"), "a handshake")
    postern.config("[network]\nallow = a.test:*\n" + FOUR)
    proxy.process.send_signal(signal.SIGHUP)
    assert set(statuses(waiting)) <= {"403", "502"}
    assert " 200 " in proxy.ask("GET https://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n")[1]
    assert proxy.process.stop() == 0
