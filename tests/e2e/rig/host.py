"""The test host: a second network namespace, at the far end of the machine's only link.

It forwards nothing and has no other link, so no packet can leave.
"""
import contextlib
import os
import shutil
import socket
import ssl
import threading
from pathlib import Path

from . import linux, machine, servers
from .certificates import Authority
from .processes import Process, run, wait_for, write
from .watch import Seen, Watch
from .web import Site

RESOLVER = "198.51.100.1"
SILENT_PORT = 5399
ETC = {
    "resolv.conf": f"nameserver {RESOLVER}\n",
    "hosts": "127.0.0.1 localhost workstation\n::1 localhost\n",
}

MACHINE_LINK = """
link set lo up
link set eth0 up
address add 198.51.100.2/24 dev eth0
address add 2001:db8:1::2/64 dev eth0 nodad
route add 203.0.113.0/24 via 198.51.100.1
route add 192.0.2.0/24 via 198.51.100.1
route add 10.99.0.0/24 via 198.51.100.1
route add 2001:db8::/32 via 2001:db8:1::1
neighbour add 2001:db8:1::1 lladdr 02:00:00:00:00:01 dev eth0
"""
HOST_LINK = """
link add eth0 address 02:00:00:00:00:01 type veth peer eth0 address 02:00:00:00:00:02 netns {peer}
link set lo up
link set eth0 up
address add 198.51.100.1/24 dev eth0
address add 2001:db8:1::1/64 dev eth0 nodad
address add 203.0.113.10/24 dev lo
address add 10.99.0.10/24 dev lo
address add 2001:db8::10/128 dev lo
address add 2001:db8::7/128 dev lo
neighbour add 2001:db8:1::2 lladdr 02:00:00:00:00:02 dev eth0
"""


def enter_network(binary):
    """Moves this process onto a machine of its own, and returns the test host beside it."""
    authority = Authority()
    machine.enter_worker(binary, {**ETC, "ssl/certs/ca-certificates.crt": authority.pem})
    return Host(authority)


def _namespace():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


class Host:
    V4, V6 = "203.0.113.10", "2001:db8::10"  # it also answers on all 203.0.113.0/24 and ::7
    PRIVATE = "10.99.0.10"
    DEAD_V4, DEAD_V6 = "192.0.2.99", "2001:db8:dead::99"  # packets to these are dropped
    MACHINE_V4, MACHINE_V6 = "198.51.100.2", "2001:db8:1::2"  # where postern runs
    ECHO, BANNER, CLOSED = 7, 25, 9

    # Each covers its subdomains, and the longest match counts. With no address: no such name.
    NAMES = {"#": [], "test": [V4], "v6.test": [V6], "dual.test": [V4, V6], "nx.test": [],
             "private.test": [PRIVATE], "dead.test": [DEAD_V4], "halfdead.test": [V4, DEAD_V6]}
    HANGING = ["hang.test", *(f"hang{number}.test" for number in range(4))]  # never answered

    def __init__(self, authority):
        self.ca = authority
        self.ca_file = machine.SYSTEM_BUNDLE
        self.state = machine.STATE / "host"
        self.www = self.state / "www"
        self.www.mkdir(parents=True)
        self.site = Site(self.www)
        self.cleanup = contextlib.ExitStack()
        self._contexts, self._issuing = {}, threading.Lock()
        self._names = dict(self.NAMES)
        self._resolver = None
        self._connect()
        self._start_services()

    def _connect(self):
        self._machine = _namespace()
        linux.unshare(linux.NEWNET)
        self._own = _namespace()
        Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
        Path("/proc/sys/net/ipv4/ip_forward").write_text("0")
        with machine.privileges():
            run(["ip", "-batch", "-"], pass_fds=[self._machine],
                input=HOST_LINK.format(peer=f"/proc/self/fd/{self._machine}")).ok()
            self._watch = Watch("eth0")
            linux.setns(self._machine)
            run(["ip", "-batch", "-"], input=MACHINE_LINK).ok()

    def _start_services(self):
        self.tls = self._context(self.V4, self.V6)
        self.tls.sni_callback = self._choose_certificate
        with self.inside():
            for port, handler, tls in [
                (80, self.site, None), (8080, self.site, None),
                (443, self.site, self.tls), (8443, self.site, self.tls),
                (self.ECHO, servers.echo, None), (self.BANNER, servers.greet_then_echo, None),
            ]:
                servers.Server(servers.listen("::", port), handler, tls)
            self._silent = socket.socket(type=socket.SOCK_DGRAM)
            self._silent.bind(("127.0.0.1", SILENT_PORT))
        self._start_resolver()

    def _context(self, *names):
        with self._issuing:
            if names not in self._contexts:
                self._contexts[names] = self.ca.issue(self.state, *names).server_context()
            return self._contexts[names]

    def _choose_certificate(self, connection, name, _):
        if name is not None:
            connection.context = self._context(name)

    def _start_resolver(self):
        if self._resolver is not None:
            self._resolver.discard()
        options = [f"--server=/{zone}/127.0.0.1#{SILENT_PORT}" for zone in self.HANGING]
        for name, addresses in self._names.items():
            options += [f"--address=/{name}/{each}" for each in addresses]
            options += [f"--local=/{name}/"]
        with self.inside():
            self._resolver = Process([
                "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
                "--dns-forward-max=5000", "--bind-interfaces", f"--listen-address={RESOLVER}",
                *options], cwd="/").wait_output("started")

    def reset(self):
        """Undoes what a test added."""
        self.cleanup.close()
        self.site.reset()
        shutil.rmtree(self.www)
        self.www.mkdir()
        if self._names != self.NAMES:
            self._names = dict(self.NAMES)
            self._start_resolver()
        self.forget()

    @contextlib.contextmanager
    def inside(self):
        """Sockets made and programs started in this block are on the test host."""
        before = _namespace()
        linux.setns(self._own)
        try:
            yield
        finally:
            linux.setns(before)
            os.close(before)

    def add_name(self, name, *addresses):
        """Points a name and its subdomains at these addresses, until the test ends."""
        self._names[name] = list(addresses)
        self._start_resolver()

    def serve(self, handler, port=0, *, tls=None, address="::"):
        """Calls handler(socket) for each connection, and returns the port.

        `tls` is an SSLContext, or True for a valid certificate for whatever name is asked.
        """
        with self.inside():
            listener = servers.listen(address, port)
        server = servers.Server(listener, handler, self.tls if tls is True else tls)
        self.cleanup.callback(server.close)
        return server.port

    def start(self, *argv, port=None, **options):
        """Starts a program on the test host, and waits until it listens on `port`."""
        with self.inside():
            process = Process(argv, **options)
            self.cleanup.callback(process.discard)
            return process if port is None else process.wait_port(port)

    def route(self, prefix, handler):
        """Has handler(exchange) answer web requests under a path: see web.Exchange."""
        self.site.routes[prefix] = handler

    def publish(self, path, content):
        return write(self.www / path.lstrip("/"), content)

    def client_context(self):
        return ssl.create_default_context(cadata=self.ca.pem)

    @property
    def requests(self):
        return self.site.requests

    @property
    def connections(self):
        return self._watch.read().connections

    @property
    def queries(self):
        return self._watch.read().queries

    @property
    def packets(self):
        return self._watch.read().packets

    def wait_request(self, path):
        return wait_for(lambda: [each for each in self.requests if each.path == path], path)[0]

    def forget(self):
        self._watch.forget()
        self.requests.clear()

    def assert_saw_nothing(self):
        """No connection attempt, DNS query or other packet since the test began, or forget()."""
        seen = self._watch.read()
        assert seen == Seen(), f"the test host saw {seen}"
