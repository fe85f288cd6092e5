"""Real programs that know nothing of proxies reach allowed hosts, and no others."""
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path

import pytest

from degraded import ABI_TCP, ABI_UNIX, LANDLOCK_ABI, cap_landlock
from rig import services, write

NAME = "service.test"
NODE = f"fetch('https://{NAME}/').then(r => r.text()).then(console.log)"
AIOHTTP = f"""
import aiohttp, asyncio
async def main():
    async with aiohttp.ClientSession() as session:
        async with session.ws_connect("wss://{NAME}/ws") as socket:
            await socket.send_str("over a WebSocket")
            print(await socket.receive_str())
asyncio.run(main())
"""
JAVA = f"""
import java.net.URI;
import java.net.http.*;
public class Fetch {{
    public static void main(String[] arguments) throws Exception {{
        var request = HttpRequest.newBuilder(URI.create("http://{NAME}/")).build();
        System.out.print(HttpClient.newHttpClient()
            .send(request, HttpResponse.BodyHandlers.ofString()).body());
        System.exit(0);
    }}
}}
"""


@dataclass
class Client:
    argv: list
    port: int = 443
    output: str = f"hello from {NAME}"


class Clients:
    """Each method sets up what one client needs."""

    def __init__(self, fixture):
        self.fixture = fixture
        self.postern, self.host = fixture("postern"), fixture("host")
        self.workspace, self.scratch = fixture("workspace"), fixture("scratch")

    def curl(self):
        return Client(["curl", "-sS", "--noproxy", "*", f"https://{NAME}/"])

    def node(self):
        return Client(["env", f"NODE_EXTRA_CA_CERTS={self.host.ca_file}", "node", "-e", NODE])

    def aiohttp(self):
        return Client(["/usr/bin/python3", "-c", AIOHTTP], output="over a WebSocket")

    def java(self):
        source = write(self.workspace / "Fetch.java", JAVA)
        return Client(["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", source], 80)

    def _ssh(self):
        return f"ssh -o BatchMode=yes -i {shutil.copy(self.fixture('sshd').key, self.workspace)}"

    def ssh(self):
        return Client([*self._ssh().split(), NAME, "echo $SSH_CONNECTION"], 22,
                      f"{self.host.V4} 22")

    def git(self):
        repository = services.make_repository(self.scratch / "r.git")
        script = f"git clone -q -c core.sshCommand='{self._ssh()}' {NAME}:{repository} r"
        return Client(["sh", "-c", f"{script} && cat r/README"], 22, "from the test host")

    def psql(self):
        programs, data = max(Path("/usr/lib/postgresql").glob("*/bin")), self.scratch / "data"
        self.postern.outside(programs / "initdb", "--no-sync", "--no-locale", data).ok()
        write(data / "pg_hba.conf", "host all all all trust\n")
        server = self.host.start(programs / "postgres", "-D", data, "-h", self.host.V4, "-k", "")
        server.wait_output("ready to accept connections")
        self.host.cleanup.callback(server.stop)
        return Client([programs / "psql", "-h", NAME, "-Atc", "select 6 * 7", "postgres"], 5432,
                      "42")


@pytest.mark.parametrize("program", ["curl", "node", "aiohttp", "java", "ssh", "git", "psql"])
def test_refused_until_allowed(request, program, postern, isolation, host, log):
    client = getattr(Clients(request.getfixturevalue), program)()
    if isolation == "fallback" and client.port == 22:
        postern.run_options += ["--read", "~/.ssh/known_hosts"]  # ssh does not look in $HOME

    refused = postern.run("--allow", "other.test", *client.argv)
    assert refused.returncode not in (0, 124, 125, 126, 127)
    assert {each["host"] for each in log.records(event="refused")} == {NAME}
    assert log.records(event="refused", via="dns", reason="unlisted")
    host.assert_saw_nothing()

    assert client.output in postern.run("--allow", f"{NAME}:{client.port}", *client.argv).ok()
    assert log.records(event="allowed", host=NAME, port=client.port, via="transparent")


def test_ssh_to_a_web_only_host_is_told_of_the_port_and_the_agent(request, postern, host, log):
    client = Clients(request.getfixturevalue).ssh()
    result = postern.run("--allow", NAME, *client.argv)
    assert result.returncode == 255
    assert f"{NAME}:22" in result.stderr and "$SSH_AUTH_SOCK" in result.stderr
    assert log.records(event="refused", host=NAME, port=22, reason="port")
    host.assert_saw_nothing()


@pytest.mark.parametrize("module", ["requests", "httpx"])
def test_the_proxy_variables_suit_python_libraries(postern, isolation, module, log):
    code = f"import {module}; print({module}.get('https://{NAME}/').text, end='')"
    assert postern.python(code, "--allow", NAME).ok() == f"hello from {NAME}\n"
    assert log.records(event="allowed", via="connect")


def test_node_is_given_no_variable_that_it_warns_of(postern, isolation):
    assert "NODE_" not in postern.run("env").ok()


@pytest.mark.parametrize("nameserver", ["127.0.0.53", "2001:db8:1::1", "198.51.100.1 # ours"])
def test_the_fallback_answers_for_the_hosts_name_server(postern, host, log, cleanup, nameserver):
    path = Path("/etc/resolv.conf")
    cleanup.callback(path.write_text, path.read_text())
    path.write_text(f"search corp.test\nnameserver\t{nameserver}\n")
    result = postern.sh(f"getent hosts intranet; getent ahostsv4 {NAME}",
                        "--allow", NAME, "--set", "sandbox.isolation=fallback")
    if ":" in nameserver and LANDLOCK_ABI < ABI_TCP:
        assert result.stdout == "" and "there are no IPv6 sockets" in result.stderr
    else:
        assert result.ok().startswith("29.18.0.1 ")
        assert [each["host"] for each in log.records(event="refused")] == ["intranet"]
    host.assert_saw_nothing()


SERVE = """
import http.server, socket, subprocess, sys, threading
class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET
server = Server(("", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
urls = [f"http://{name}:{server.server_port}/mine" for name in sys.argv[1:]]
subprocess.run(["curl", "-sg", *urls])
import httpx, requests
for get in httpx.get, requests.get:
    print(*(get(url).text for url in urls if "app." not in url and "[" not in url), sep="", end="")
"""


def test_every_own_name_reaches_a_server_inside(postern, isolation, cleanup, workspace, log):
    cleanup.callback(socket.sethostname, socket.gethostname())
    cleanup.callback(Path("/etc/hosts").write_text, Path("/etc/hosts").read_text())
    socket.sethostname("Desk.corp.test")
    write("/etc/hosts", "127.0.0.1 localhost localhost.localdomain\n::1 ip6-localhost\n"
                        "198.51.100.2 desk.corp.test desk\n")
    write(workspace / "mine", "mine\n")
    has_ipv6 = isolation == "namespaces" or LANDLOCK_ABI >= ABI_TCP
    names = ["0.0.0.0", "Desk.corp.test", "desk", "127.0.1.1", "localhost.localdomain",
             "app.localhost", *["[::]", "ip6-localhost"] * has_ipv6,
             *["198.18.0.1"] * (isolation == "namespaces")]
    shown = postern.run("/usr/bin/python3", "-c", SERVE, *names).ok()
    assert shown == "mine\n" * (3 * len(names) - 2 - 2 * has_ipv6) and log.records() == []


@pytest.mark.parametrize("abi", [7, 99])
def test_a_line_says_how_to_start_chromium(postern, abi):
    cap_landlock(postern, abi)
    browser = ["chromium", "--headless", "--disable-gpu", "--disable-background-networking",
               "--dump-dom", "data:text/html,shown"]
    result = postern.run("--tier", "none", *browser)
    assert result.returncode != 0 and result.stderr.count("give the browser --no-sandbox") == 1
    if min(abi, LANDLOCK_ABI) < ABI_UNIX:
        assert "if the browser" not in result.stderr
        result = postern.run("--tier", "none", *browser, "--no-sandbox")
        assert "shown" in result.ok() and "give the browser" not in result.stderr
