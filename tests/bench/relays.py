"""postern and the other relays, each set up to carry tunnels to the origin with its log on."""
import os
import socket
import time
from pathlib import Path

from rig import POSTERN, SCRATCH, free_port, write
from rig.host import Host
from rig.machine import SYSTEM_BUNDLE
from rig.processes import Process, run

NAME, PORT = "origin.test", 9000
CONNECT = f"CONNECT {NAME}:{PORT} HTTP/1.1\r\nHost: {NAME}:{PORT}\r\n\r\n"
MOST_TUNNELS = 6000


def postern(folder, port, names, more=""):
    rules = "".join(f"allow = {name}:{PORT}\n" for name in names) + more
    return [POSTERN, "proxy", "--listen", f"127.0.0.1:{port}", "--log", folder / "log",
            "--config", write(folder / "postern.ini", f"[network]\n{rules}")]


def squid(folder, port, names):
    allowed = write(folder / "allowed", "\n".join(names) + "\n")
    return ["squid", "-N", "-n", f"bench{port}", "-f", write(folder / "squid.conf", f"""
        http_port 127.0.0.1:{port}
        acl allowed dstdomain "{allowed}"
        http_access allow allowed
        http_access deny all
        cache deny all
        access_log stdio:{folder}/log
        cache_log {folder}/cache.log
        pid_filename none
        netdb_filename none
        pinger_enable off
        max_filedescriptors {2 * MOST_TUNNELS}
    """)]


def tinyproxy(folder, port, names):
    allowed = write(folder / "allowed", "".join(f"^{name}$\n" for name in names))
    return ["tinyproxy", "-d", "-c", write(folder / "tinyproxy.conf", f"""
        Port {port}
        Listen 127.0.0.1
        MaxClients {MOST_TUNNELS}
        Timeout 600
        LogFile "{folder}/log"
        LogLevel Connect
        Filter "{allowed}"
        FilterDefaultDeny Yes
    """)]


def haproxy(folder, port, _, splice=False, threads=None):
    """The ceiling: it reads no request, and has no rule to check or name to resolve."""
    return ["haproxy", "-db", "-f", write(folder / "haproxy.cfg", f"""
        global
            maxconn {MOST_TUNNELS}
            maxpipes 64
            {f"nbthread {threads}" if threads else ""}
            tune.pipesize {1 << 20}
            log stdout format raw local0
        listen relay
            mode tcp
            log global
            option tcplog
            {"option splice-response" if splice else ""}
            timeout connect 10s
            timeout client 10m
            timeout server 10m
            bind 127.0.0.1:{port}
            server origin {Host.V4}:{PORT}
    """.rstrip() + "\n")]


def mitmproxy(folder, port, _):
    """Streaming, since it would otherwise keep a whole body before passing it on."""
    return ["mitmdump", "--listen-host", "127.0.0.1", "--listen-port", port,
            "--set", f"confdir={SCRATCH}/mitmproxy", "--set", "stream_large_bodies=1",
            "--set", f"ssl_verify_upstream_trusted_ca={SYSTEM_BUNDLE}"]


def load(mode, count, seconds, route=()):
    return ["load", mode, count, int(seconds * 1000), *route]


DIRECT = (Host.V4, PORT)


def _tree(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(each for child in children for each in _tree(int(child)))]


def _cpu_clock(pid):
    """As clock_getcpuclockid(3), which Python lacks."""
    return ~pid << 3 | 2


class Relay:
    """Runs for one measurement only: pipe memory is capped for each user, and they share one."""

    def __init__(self, configure, rules=1, **options):
        port = free_port()
        self.folder = SCRATCH / f"relay-{port}"
        names = [f"host{n}.zone{n % 1000}.test" for n in range(rules - 1)]
        argv = configure(self.folder, port, [*names, NAME], **options)
        self.url = f"http://127.0.0.1:{port}"
        self.route = ("127.0.0.1", port, *([] if configure is haproxy else [CONNECT]))
        began = time.perf_counter()
        self.process = Process(argv)
        self._await_listener(port)
        if configure is not mitmproxy:
            run(load("idle", 1, 0.001, self.route)).ok()
        self.start_seconds = time.perf_counter() - began

    def _await_listener(self, port):
        """At a steady millisecond: the rig's growing pauses would be counted as start-up."""
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.001)
        raise AssertionError(self.process.describe())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.discard()
        run(["rm", "-rf", self.folder])

    def cpu_seconds(self):
        return sum(time.clock_gettime(_cpu_clock(pid)) for pid in _tree(self.process.pid))

    def memory_bytes(self):
        return 1024 * sum(int(line.split()[1]) for pid in _tree(self.process.pid)
                          for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
                          if line.startswith("Anonymous:"))

    def descriptors(self):
        return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in _tree(self.process.pid))
