"""What the other tests rely on: the test network is closed, and its witnesses do notice."""
import errno
import socket

import pytest

from rig import UID, USER, services


def test_programs_run_as_an_ordinary_user(postern, home):
    status = postern.outside("cat", "/proc/self/status").ok()
    assert f"Uid:\t{UID}\t{UID}\t{UID}" in status
    assert "CapPrm:\t0000000000000000" in status
    assert f":{home}:" in postern.outside("getent", "passwd", USER).ok()
    assert postern.outside("id", "-u", root=True).ok() == "0\n"


def test_there_is_no_route_out(postern, host):
    for family in ("-4", "-6"):
        assert postern.outside("ip", family, "route", "show", "default").ok() == ""
        with host.inside():
            assert postern.outside("ip", family, "route", "show", "default").ok() == ""


@pytest.mark.parametrize("name, address", [("a.test", "203.0.113.10"), ("v6.test", "2001:db8::10")])
def test_the_host_notices_queries_and_connections(postern, host, name, address):
    host.assert_saw_nothing()
    assert postern.outside("curl", "-sS", f"https://{name}/").ok() == f"hello from {name}\n"
    assert set(host.queries) == {name}
    assert host.connections == [(address, 443)]
    with pytest.raises(AssertionError):
        host.assert_saw_nothing()


def test_the_host_notices_datagrams(host):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"x", (host.V4, 4000))
    assert host.packets == [(socket.IPPROTO_UDP, host.V4)]


def test_names_and_dead_ends(host):
    def addresses(name):
        return {each[4][0] for each in socket.getaddrinfo(name, 80)}

    host.add_name("added.test", host.V6, "203.0.113.7", "203.0.113.8")
    assert addresses("added.test") == {host.V6, "203.0.113.7", "203.0.113.8"}
    for name in ("nx.test", "other.example"):
        with pytest.raises(socket.gaierror) as failure:
            addresses(name)
        assert failure.value.errno == socket.EAI_NONAME
    with socket.socket() as probe:
        assert probe.connect_ex((host.V4, host.CLOSED)) == errno.ECONNREFUSED
    for dead in (host.DEAD_V4, host.DEAD_V6):
        with pytest.raises(TimeoutError):
            socket.create_connection((dead, 80), 0.05)


def test_ssh_and_git_work_without_postern(postern, sshd, scratch, workspace):
    repository = services.make_repository(scratch / "r.git")
    postern.outside("git", "clone", f"git.test:{repository}",
                    env={"GIT_SSH_COMMAND": f"ssh -i {sshd.key}"}).ok()
    assert (workspace / "r/README").exists()


def test_terminal(tmux):
    terminal = tmux(columns=90)
    terminal.type("stty size; echo $((6 * 7));")
    terminal.match(r"^\d+ 90\s+42")
