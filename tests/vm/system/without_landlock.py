"""A kernel that was booted without Landlock. The file's name keeps it out of the other boot."""
import pytest

import guest


@pytest.mark.parametrize("feature", guest.FEATURES)
def test_feature(shell, feature):
    feature(shell)


def test_unix_sockets(shell):
    assert guest.try_sockets(shell) == ["ok", "ECONNREFUSED"]


def test_doctor_names_the_boot_option(shell):
    isolation, checks = shell.doctor()
    assert (isolation, guest.not_ok(checks)) == ("namespaces", {"landlock"})
    assert "lsm=" in checks["landlock"]["fix"] and "5.19" not in checks["landlock"]["fix"]


@pytest.mark.parametrize("flags", ["--mode strict", guest.FALLBACK])
def test_what_needs_landlock_is_refused(shell, flags):
    result = shell.sandboxed("echo ran", flags)
    assert (result.returncode, result.stdout) == (125, "") and "Landlock" in result.stderr


def test_with_no_namespaces_either_nothing_runs(shell, sysctl):
    sysctl("kernel.unprivileged_userns_clone", 0)
    result = shell.sandboxed("echo ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "Landlock" in result.stderr and "Namespaces are not available" in result.stderr
    isolation, checks = shell.doctor()
    assert (isolation, guest.not_ok(checks)) == ("none", {"namespaces", "landlock", "isolation"})
