"""The service files and examples in contrib/."""
import json
import os
import re
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from rig import POSTERN, SOURCE, wait_for, write
from rig.machine import CHECKOUT
from rig.postern import Proxy

CONTRIB = SOURCE / "contrib"


@pytest.fixture
def systemd_folder(cleanup):
    """systemd-analyze insists on it, even offline."""
    os.mkdir("/run/systemd")
    cleanup.callback(shutil.rmtree, "/run/systemd")


@pytest.mark.parametrize("folder, flags", [("systemd", []), ("systemd/user", ["--user"])])
def test_systemd_accepts_the_unit(postern, systemd_folder, scratch, folder, flags):
    text = (CONTRIB / folder / "postern-proxy.service").read_text()
    unit = write(scratch / "postern-proxy.service",
                 text.replace("/usr/local/bin/postern", str(POSTERN)))
    result = postern.outside("systemd-analyze", *flags, "verify", "--man=no", unit)
    assert result.returncode == 0
    assert unit.name not in result.stdout + result.stderr


def test_the_system_unit_is_hardened(postern, systemd_folder):
    postern.outside("systemd-analyze", "security", "--offline=true", "--threshold=20",
                    CONTRIB / "systemd/postern-proxy.service").ok()


def test_the_system_unit_permits_every_call_that_the_proxy_makes(postern, host, scratch):
    groups = {block.split()[0]: re.findall(r"^    ([^#\s]+)", block, re.M) for block in
              postern.outside("systemd-analyze", "syscall-filter").stdout.split("\n\n") if block}

    def expand(names):
        return {call for name in names
                for call in (expand(groups[name]) if name in groups else [name])}

    unit = (CONTRIB / "systemd/postern-proxy.service").read_text()
    permitted = expand(" ".join(re.findall(r"^SystemCallFilter=(.*)", unit, re.M)).split())
    # LeakSanitizer cannot work under a tracer.
    proxy = postern.proxy("--allow", "a.test", wrapper=["strace", "-fo", scratch / "trace"],
                          env={"ASAN_OPTIONS": "detect_leaks=0"})
    postern.outside("curl", "-fsS", "https://a.test/bytes/1000000", env=proxy.env).ok()
    for number in (signal.SIGHUP, signal.SIGTERM):
        os.kill(proxy.process.children()[0], number)
    assert proxy.process.wait(30) == 0
    made = set(re.findall(r"^\d+ +(\w+)\(", (scratch / "trace").read_text(), re.M))
    assert "connect" in made
    assert made - permitted == set()


def test_a_refusal_by_the_system_service_names_the_file_that_it_reads(postern, scratch):
    unit = (CONTRIB / "systemd/postern-proxy.service").read_text()
    settings = re.search(r"^Environment=(.*)", unit, re.M)[1].replace("%t", "%S").split()
    env = dict(each.replace("%S", str(scratch)).split("=") for each in settings)
    env["STATE_DIRECTORY"] = scratch / re.search(r"^StateDirectory=(.*)", unit, re.M)[1]
    env["STATE_DIRECTORY"].mkdir()
    proxy = postern.proxy(env=env)
    _, head = proxy.request_tunnel("a.test:443")
    for text in (head, proxy.process.wait_output("a.test").err):
        assert f"under [network] in {postern.system_file}" in text
        assert ".config" not in text and "postern allow" not in text
    postern.system_config("[network]\nallow = a.test\n")
    wait_for(lambda: proxy.status("a.test:443") == 200)


def test_the_container_starts_with_the_kubernetes_policy(postern, host, cleanup):
    manifests = yaml.safe_load_all((CONTRIB / "container/kubernetes.yaml").read_text())
    policy = next(each for each in manifests if each["kind"] == "ConfigMap")["data"]["postern.ini"]
    entry = re.search(r"^ENTRYPOINT (.*)", (CONTRIB / "container/Containerfile").read_text(), re.M)
    argv = json.loads(entry[1])
    assert postern.outside(*argv, cwd="/").returncode == 2, "open to all without a policy"

    postern.system_config(policy.replace("10.0.0.0/8", "127.0.0.0/8"))
    process = postern.spawn(*argv, cwd="/").wait_port(3128).wait_port(9810)
    postern.outside("curl", "-fsS", "http://127.0.0.1:9810/healthz").ok()
    assert Proxy(process, 3128, cleanup).status("other.test:443") == 403
    process.wait_output('"host":"other.test"')
    host.assert_saw_nothing()


def test_one_of_two_proxies_stops_behind_haproxy(postern, host, cleanup):
    first, second = (postern.proxy("--allow", f"a.test:{host.ECHO}", "--set",
                                   f"proxy.metrics=127.0.0.1:{metrics}", port=port)
                     for port, metrics in [(3129, 9811), (3130, 9812)])
    haproxy = postern.spawn("haproxy", "-db", "-n", 200, "-f", CONTRIB / "haproxy/haproxy.cfg")
    front = Proxy(haproxy.wait_port(3128), 3128, cleanup)
    done, served = threading.Event(), []

    def echoes(tunnel):
        tunnel.sendall(b"x")
        return tunnel.recv(1) == b"x"

    def load():
        while not done.is_set():
            with front.tunnel(f"a.test:{host.ECHO}") as tunnel:
                assert echoes(tunnel)
            served.append(1)

    def serve_more():
        goal = len(served) + 200
        wait_for(lambda: len(served) >= goal or any(each.done() for each in clients), "tunnels")

    held = [front.tunnel(f"a.test:{host.ECHO}") for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(load) for _ in range(4)]
        try:
            serve_more()
            first.process.terminate()
            serve_more()
            assert first.process.poll() is None, "it waits for the tunnel that it carries"
            for tunnel in held:
                assert echoes(tunnel)
                tunnel.close()
            assert first.process.wait(30) == 0
            serve_more()
        finally:
            done.set()
    for each in clients:
        each.result()
    assert second.process.poll() is None


MCP_SERVERS = json.loads((CHECKOUT / "contrib/mcp/mcp.json").read_text())["mcpServers"]


@pytest.mark.parametrize("name", MCP_SERVERS)
def test_the_mcp_example_wraps_a_stdio_server(postern, name):
    entry = MCP_SERVERS[name]
    flags = entry["args"][:entry["args"].index("--")]
    message = '{"jsonrpc":"2.0","id":1,"method":"ping"}\n'
    result = postern.outside(entry["command"], *flags, "--", "sh", "-c", "cat; env >&2",
                             input=message, env={name: "real-token" if "TOKEN" in name else value
                                                 for name, value in entry.get("env", {}).items()})
    assert result.ok() == message
    assert "real-token" not in result.stderr
    assert all(f"{variable}=" in result.stderr for variable in entry.get("env", []))
