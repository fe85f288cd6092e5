"""Debian as it comes, and with each of the ways in which a host withholds user namespaces."""
import pytest

import guest
from guest import as_root, not_ok

SETTINGS = ["kernel.unprivileged_userns_clone", "user.max_user_namespaces",
            "user.max_net_namespaces", "user.max_mnt_namespaces"]
# Ubuntu's kernel puts a program with no profile into one like this when it makes a user namespace.
RESTRICTED = """
profile restricted flags=(attach_disconnected) {
  /{,**} rwlkm, /** pix, network, unix, signal, ptrace, dbus, deny capability,
}
"""


@pytest.mark.parametrize("feature", guest.FEATURES)
def test_as_it_comes(shell, feature):
    assert "fallback" not in (feature(shell) or "")


def test_doctor_finds_nothing_lacking(shell):
    isolation, checks = shell.doctor()
    assert (isolation, not_ok(checks)) == ("namespaces", set())
    assert checks["landlock"]["detail"] == f"ABI {guest.LANDLOCK_ABI}"


@pytest.mark.parametrize("feature", guest.FEATURES)
def test_without_user_namespaces(shell, sysctl, feature):
    sysctl(SETTINGS[0], 0)
    feature(shell)


@pytest.mark.parametrize("setting", SETTINGS)
def test_doctors_fix_works(shell, sysctl, setting):
    sysctl(setting, 0)
    assert "fallback isolation" in shell.sandboxed("true").stderr
    isolation, checks = shell.doctor()
    assert isolation == "fallback" and setting in checks["namespaces"]["fix"]
    as_root(checks["namespaces"]["fix"].removeprefix("sudo "))
    assert shell.doctor()[0] == "namespaces"


def test_a_services_filter_is_named(shell):
    service = shell.within("systemd-run", "-q", "--user", "--pipe", "-pRestrictNamespaces=yes",
                           "-pNoNewPrivileges=yes")
    assert "fallback isolation" in guest.assert_main_job(service)
    assert "RestrictNamespaces" in service.doctor()[1]["namespaces"]["fix"]


@pytest.fixture
def restricted(shell, cleanup):
    as_root(f"echo '{RESTRICTED}' | apparmor_parser --replace")
    return shell.within("aa-exec", "-p", "restricted", "--")


def test_a_profile_that_denies_capabilities_is_named(restricted):
    assert "fallback isolation" in guest.assert_main_job(restricted)
    assert "AppArmor profile restricted" in restricted.doctor()[1]["namespaces"]["detail"]


def test_the_packages_profile_lifts_the_restriction(restricted, cleanup):
    """Debian 12's parser knows no rule for user namespaces, so that one line is left out."""
    load = ("sed '/^  userns,$/d; s,abi/4.0,abi/3.0,' /usr/share/postern/apparmor/postern | "
            "apparmor_parser")
    as_root(f"{load} --replace")
    cleanup.callback(as_root, f"{load} --remove")
    assert "fallback" not in guest.assert_main_job(restricted)
    assert restricted.sandboxed("cat /proc/self/attr/current; unshare --user true || echo refused"
                                ).ok().split()[::2] == ["postern", "refused"]
