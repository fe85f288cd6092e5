"""kernel.yama.ptrace_scope, which decides whether the broker may read the command's calls."""
from pathlib import Path

import pytest

import guest
from guest import FALLBACK, as_root, not_ok

SCOPE = "kernel.yama.ptrace_scope"
WORKING = pytest.mark.parametrize("scope, flags", [(1, ""), (1, FALLBACK), (2, "")],
                                  ids=["1-namespaces", "1-fallback", "2-namespaces"])


@WORKING
@pytest.mark.parametrize("feature", guest.FEATURES)
def test_feature(shell, sysctl, scope, flags, feature):
    sysctl(SCOPE, scope)
    feature(shell, flags)


@WORKING
def test_unix_sockets(shell, sysctl, scope, flags):
    sysctl(SCOPE, scope)
    assert guest.try_sockets(shell, flags) == ["ok", "ECONNREFUSED"]
    assert not not_ok(shell.doctor(flags)[1]) & {"broker", "network", "unix sockets"}


def test_at_2_the_fallback_is_refused_and_doctors_fix_works(shell, sysctl):
    sysctl(SCOPE, 2)
    sysctl("kernel.unprivileged_userns_clone", 0)
    result = shell.sandboxed("echo ran")
    assert (result.returncode, result.stdout) == (125, "") and f"{SCOPE} is 2" in result.stderr
    isolation, checks = shell.doctor()
    assert isolation == "none" and f"{SCOPE} is 2" in checks["broker"]["detail"]
    as_root(checks["broker"]["fix"].removeprefix("sudo "))
    guest.assert_main_job(shell)


def test_at_2_root_has_the_fallback(sysctl):
    sysctl(SCOPE, 2)
    assert guest.ssh("root").clear().sandboxed("curl -fsS http://allowed.test/",
                                               f"--allow allowed.test {FALLBACK}").ok() == "hello\n"


class TestAt3:
    """Only a reboot lowers it again, so these tests come last of all."""

    @pytest.fixture(autouse=True)
    def raise_scope(self):
        Path("/proc/sys/kernel/yama/ptrace_scope").write_text("3")

    def test_the_network_works_and_the_launch_names_the_cause(self, shell):
        said = guest.assert_main_job(shell)
        assert "Unix sockets are switched off" in said and f"{SCOPE} is 3" in said
        assert guest.try_sockets(shell) == ["EPERM", "EPERM"]

    @pytest.mark.parametrize("feature", [guest.assert_draft, guest.assert_enter])
    def test_feature(self, shell, feature):
        feature(shell)

    @pytest.mark.parametrize("flags", ["--trace", FALLBACK])
    def test_what_needs_the_broker_is_refused(self, shell, flags):
        result = shell.sandboxed("echo ran", flags)
        assert (result.returncode, result.stdout) == (125, "") and f"{SCOPE} is 3" in result.stderr

    def test_doctor_blames_nothing_else(self, shell):
        isolation, checks = shell.doctor()
        assert (isolation, not_ok(checks)) == ("namespaces", {"broker", "unix sockets", "note"})
        assert f"{SCOPE} is 3" in checks["note"]["detail"]
        assert f"{SCOPE} is 3" in checks["broker"]["detail"] and "reboot" in checks["broker"]["fix"]
        assert "WSL" not in checks["broker"]["fix"]
