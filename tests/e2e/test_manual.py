"""postern(1): its tasks, and what it says of the program that no other file tests."""
import re
import signal
import socket

import pytest

from rig import SOURCE, write

PAGE = (SOURCE / "man/postern.1").read_text()


def example(title):
    """The lines under a title, with test hosts in place of real ones."""
    lines = re.search(rf"^\.Ss {title}\n\.Bd .*?\n(.*?)^\.Ed", PAGE, re.M | re.S)[1]
    return lines.replace("example.com", "example.test").replace("api.github.com", "api.test")


def test_seeing_a_refusal_and_allowing_it(postern):
    lines = example("See what is refused, and allow it")
    out = postern.outside("sh", "-c", lines + lines.splitlines()[0]).ok()
    assert out.count("hello from") == 1 and out.endswith("hello from example.test\n")
    assert "allow" in out


def test_finding_the_hosts_of_a_build(postern):
    write("Makefile", "all:\n\t@curl -fsS https://needed.test/\n")
    out = postern.outside("sh", "-ec", example("Find the hosts that a build needs")).ok()
    assert "hello from needed.test" in out and "allow = needed.test" in out


def test_a_shell_with_a_token_that_it_cannot_read(postern, host):
    token = "ghp_" + "real" * 9
    line = example("Let a shell use a token that it cannot read").replace("@github", "api.test")
    out = postern.outside("sh", "-ec", line, env={"GITHUB_TOKEN": token, "SHELL": "/bin/sh"},
                          input='echo $GITHUB_TOKEN; curl -fsS https://api.test/ '
                                '-H "Authorization: Bearer $GITHUB_TOKEN"').ok()
    assert out.startswith("ghp_") and token not in out
    assert host.requests[0].headers["Authorization"] == f"Bearer {token}"


def test_the_proxy_with_no_sandbox(postern):
    fetch = "curl -fsS --retry 5 --retry-connrefused https://example.test/; wait"
    shell = postern.spawn("sh", "-ec", example("Use the proxy with no sandbox") + fetch)
    shell.wait_output("hello from example.test")
    postern.log.wait(event="allowed", host="example.test")


def test_the_page_names_every_command_and_flag(postern):
    for command in re.findall(r"^  (\w+)  +", postern("--help").ok(), re.M):
        assert f"Cm {command}" in PAGE
        for flag in re.findall(r"^  --([\w-]+)", postern(command, "--help").ok(), re.M):
            assert f"Fl \\-{flag}" in PAGE, command


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_output_that_cannot_be_written_is_a_failure(postern, flag):
    assert "postern" in postern(flag).ok()
    with open("/dev/full", "w") as full:
        assert postern(flag, stdout=full).returncode == 1


def test_the_proxy_reports_each_state_to_a_service_manager(postern, scratch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(scratch / "notify"))
        manager.settimeout(30)
        process = postern.proxy(env={"NOTIFY_SOCKET": scratch / "notify"}).process
        for number, states in [(None, ["READY"]), (signal.SIGHUP, ["RELOADING", "READY"]),
                               (signal.SIGTERM, ["STOPPING"])]:
            if number is not None:
                process.send_signal(number)
            assert [manager.recv(99).decode().partition("=1\n")[0] for _ in states] == states
    assert process.wait(30) == 0
