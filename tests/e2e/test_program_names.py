"""The log and the prompt name the program that made a connection, and no rule depends on it."""
import re
import signal
import subprocess
import time

import pytest

from degraded import DOCKER, PYTHON, WSL, cap_landlock, on_kernels
from rig import wait_for

TUNNELS = """
import os, socket, sys
def tunnel(host):
    with socket.create_connection(("127.0.0.1", os.environ["https_proxy"].split(":")[-1])) as proxy:
        proxy.sendall(f"CONNECT {host}:443 HTTP/1.1\\r\\nHost: {host}:443\\r\\n\\r\\n".encode())
        return proxy.recv(99).split()[1].decode()
"""


def programs(log, **fields):
    return [each.get("program") for each in log.records(**fields)]


@on_kernels(7)
def test_short_lived_programs_are_named(postern, isolation, log, abi):
    cap_landlock(postern, abi)
    postern.sh("for scheme in http https; do curl -s $scheme://a.test $scheme://b.test; done; "
               "wget -qO- http://a.test http://b.test; curl -s -x socks5h://${https_proxy#*//} "
               "https://c.test; true", "--allow", "a.test").ok()
    assert programs(log, host="a.test") == programs(log, host="b.test") == ["curl", "curl", "wget"]
    assert programs(log, via="socks") == ["curl"]
    assert re.search(r"c\.test .*curl under sh", postern("log", env={"COLUMNS": 200}).ok())


@pytest.mark.parametrize("wrapper", [DOCKER, WSL], ids=["docker", "wsl"])
def test_programs_are_named_on_restricted_hosts(postern, log, wrapper):
    postern.sh("curl -s https://b.test/; true", wrapper=wrapper).ok()
    assert programs(log) == ["curl"]


def test_programs_that_ignore_the_proxy_are_named(postern, log, serve_locally):
    port = serve_locally(lambda connection: None)
    postern.sh(f"curl -s --noproxy '*' https://a.test/; getent hosts b.test; "
               f"RES_OPTIONS=use-vc wget -q --no-proxy c.test; curl -s localhost:{port}; true",
               "--allow", "a.test", "--allow", f"localhost:{port}").ok()
    assert {each["host"]: each.get("program") for each in log.records()} == {
        "a.test": "curl", "b.test": "getent", "c.test": "wget", "localhost": "curl"}


def test_failures_and_learned_hosts_are_named(postern, log):
    postern.sh("curl -s https://a.test/ https://a.test:1/; true", "--learn").ok()
    assert {(each["event"], each["program"]) for each in log.records()} >= {
        ("learned", "curl"), ("failed", "curl")}


def test_a_name_is_one_harmless_word_and_decides_nothing(postern, log):
    script = r"""for name in $'x\e[2J\n' 'npm install secret-plan' /a/b/claude; do
                     (exec -a "$name" curl -s https://b.test/); done; true"""
    result = postern.run("bash", "-c", script)
    assert result.ok() == "" and "the proxy" not in result.stderr
    assert programs(log, event="refused") == ["x?[2J?", "npm", "claude"]


def test_the_prompt_names_the_program(postern, isolation, tmux):
    terminal = tmux()
    terminal.postern("run", "--ask", "--", "sh", "-c", "curl -s https://new.test/; true")
    terminal.match(r"program +curl\n +command +sh\n")
    assert re.search(r"program +curl", postern("review", input="n\n").ok())


def test_names_are_looked_up_for_256_connections_and_then_200_a_second(postern, log):
    began = time.monotonic()
    postern.python(TUNNELS + "for _ in range(1500): tunnel('b.test')").ok()
    seconds = time.monotonic() - began
    assert sum(each.get("count", 1) for each in log.records()) == 1500
    named = sum(each.get("count", 1) for each in log.records(program="python3"))
    assert 256 <= named <= 257 + 200 * seconds


def test_a_connection_waits_a_second_for_its_name_and_the_next_does_not(postern, log):
    code = TUNNELS + """
import time
print(tunnel("a.test"), "ready", flush=True); input()
for _ in range(2):
    began = time.monotonic(); print(tunnel("a.test"), time.monotonic() - began, flush=True)
input(); tunnel("c.test")"""
    process = postern.start("run", "--allow", "a.test", PYTHON, "-c", code, stdin=subprocess.PIPE,
                            bufsize=0, env={"POSTERN_TEST_PROGRAM_SPEEDUP": 2}).wait_output("ready")
    process.send_signal(signal.SIGSTOP)
    process.stdin.write(b"\n")
    wait_for(lambda: process.out.count("\n") == 3)
    first, second = (float(each) * 2 for each in re.findall(r"200 ([\d.e-]+)\n", process.out))
    assert 0.95 <= first < 5 and second < 0.95
    process.send_signal(signal.SIGCONT)
    wait_for(lambda: None in programs(log))
    process.stdin.write(b"\n")
    assert log.wait(host="c.test")["program"] == "python3"
