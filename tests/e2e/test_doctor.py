"""postern doctor, on this host and on hosts that lack something."""
import json
import os
import time

import pytest

import degraded
from attempts import inside
from rig import free_port, write


def examine(postern, *flags, **options):
    result = postern("doctor", "--json", *flags, **options)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    assert "postern doctor" not in result.stdout and "contrib/" not in result.stdout
    return report["isolation"], {check["name"]: check for check in report["checks"]}


def test_a_full_host(postern, workspace):
    isolation, checks = examine(postern)
    assert isolation == "namespaces"
    assert {name for name in checks if checks[name]["status"] != "ok"} == (
        set() if degraded.LANDLOCK_ABI >= 2 else {"landlock"})
    text = postern("doctor").ok()
    for name in "isolation", "network", "limits", "credentials", "writable", "exceptions":
        assert f" {name} " in text and checks[name]["detail"] in text
    assert "project" in checks["writable"]["detail"] and "rlimits" in checks["limits"]["detail"]
    assert os.listdir("/tmp") == os.listdir(workspace) == []


@pytest.mark.parametrize("name, isolation, row, words", [
    ("DOCKER", "fallback", "namespaces", "--security-opt seccomp=unconfined"),
    ("UBUNTU", "fallback", "transparent route", "proxy variables"),
    ("NAMESPACES_USED_UP", "fallback", "namespaces", "quota is used up"),
    ("WSL", "namespaces", "broker", "networkingMode"),
    ("MASKED_PROC", "namespaces", "processes", "systempaths=unconfined"),
    ("WITHOUT_LANDLOCK", "namespaces", "landlock", "lsm="),
    ("WITHOUT_NFTABLES", "namespaces", "transparent route", "nft_tproxy"),
    ("WITHOUT_IPV6", "namespaces", "transparent route", "IPv6"),
    ("WITHOUT_EITHER", "none", "landlock", "lsm="),
])
def test_a_lack_is_named(postern, name, isolation, row, words):
    found, checks = examine(postern, wrapper=getattr(degraded, name))
    assert found == isolation
    assert checks[row]["status"] == "weaker" and words in str(checks[row])
    assert [each for each in checks if checks[each]["status"] == "failed"] == (
        ["isolation"] if isolation == "none" else [])


def test_a_guard_that_the_kernel_only_pretends_to_hold_is_caught(postern):
    _, checks = examine(postern, "--set", "sandbox.isolation=fallback",
                        wrapper=degraded.denying("landlock_restrict_self:success"))
    assert checks["writable"]["status"] == "failed"
    by_landlock = degraded.LANDLOCK_ABI >= degraded.ABI_UNIX
    assert checks["unix sockets"]["status"] == ("failed" if by_landlock else "ok")


def test_the_fallback_gives_one_account_of_a_secret_in_the_workspace(postern, workspace):
    write(workspace / ".env")
    _, checks = examine(postern, "--set", "sandbox.isolation=fallback")
    assert checks["credentials"]["status"] == "weaker"
    assert "hides no file in a writable folder" in checks["credentials"]["detail"]
    assert "in the workspace are hidden" not in checks["credentials"]["detail"]


def test_tmp_is_listed_only_where_it_can_be_written(postern, isolation):
    writable = examine(postern, *postern.run_options)[1]["writable"]["detail"]
    has_tmp = postern.run("touch", "/tmp/file").returncode == 0
    assert has_tmp == (isolation == "namespaces")
    assert ("/tmp (private)" in writable, "$TMPDIR" in writable) == (has_tmp, not has_tmp)


def on_ubuntu(script="true"):
    """Its setting, and a /usr/local of the test's own with a copy of postern in bin."""
    return degraded.nested(
        "mount -t tmpfs tmpfs /proc/sys/kernel; mount -t tmpfs tmpfs /usr/local/share; "
        "echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns; "
        "mount -t tmpfs tmpfs /usr/local/bin; cp /usr/local/sbin/postern /usr/local/bin; " + script,
        "--mount")


PROFILE = "/usr/local/share/postern/apparmor/postern"


@pytest.mark.parametrize("folder, script, fix", [
    ("sbin", "true", "put this program at /usr/local/bin/postern"),
    ("bin", "true", "{ userns, }' | sudo tee /etc/apparmor.d/postern"),
    ("bin", f"install -D /dev/null {PROFILE}", f"sudo cp {PROFILE} /etc/apparmor.d/"),
], ids=["elsewhere", "static", "installed"])
def test_the_fix_for_apparmor_names_only_files_that_are_there(postern, folder, script, fix):
    postern.path = f"/usr/local/{folder}/postern"
    row = examine(postern, wrapper=on_ubuntu(script) + degraded.UBUNTU)[1]["namespaces"]
    assert "AppArmor restricts" in row["detail"] and fix in row["fix"]


def test_in_docker_the_hosts_apparmor_setting_is_not_blamed(postern):
    row = examine(postern, wrapper=on_ubuntu() + degraded.DOCKER)[1]["namespaces"]
    assert "a seccomp filter is in force" in row["detail"] and "AppArmor" not in row["detail"]


def test_what_the_broker_refuses_is_listed(postern, isolation):
    degraded.cap_landlock(postern, 7)
    results = inside(postern, {"socketpair": "socketpair(AF_UNIX, SOCK_DGRAM)",
                               "if_nametoindex": "if_nametoindex('lo')"})
    _, checks = examine(postern, *postern.run_options)
    assert {name for name in results if name in checks["unix sockets"]["detail"]} == {
        name for name in results if results[name] != "ok"}


def test_a_trial_that_hangs_is_given_up(postern):
    """No one answers the probe's last call."""
    began = time.monotonic()
    _, checks = examine(postern, wrapper=degraded.denying("chroot:notify"),
                        env={"POSTERN_TEST_TRIAL_SPEEDUP": 20})
    assert 10 / 20 <= time.monotonic() - began < 9
    assert checks["isolation"]["status"] == "failed"
    assert "did not finish in 10 s" in checks["isolation"]["detail"]
    assert os.listdir("/tmp") == []


def test_a_loose_policy_is_shown_as_such(postern):
    _, checks = examine(postern, "--tier", "open", "--mode", "network")
    assert checks["network"]["status"] == checks["credentials"]["status"] == "weaker"
    assert checks["unix sockets"]["status"] == checks["writable"]["status"] == "ok"


def test_a_silent_collector_is_named(postern):
    port = free_port()
    _, checks = examine(postern, "--set", f"telemetry.otlp=http://127.0.0.1:{port}")
    assert checks["telemetry"]["status"] == "weaker" and str(port) in checks["telemetry"]["detail"]


def test_a_bad_config_is_a_usage_error(postern):
    postern.config("[network]\nalow = a.test\n")
    result = postern("doctor")
    assert (result.returncode, result.stdout) == (2, "") and "postern.ini:2" in result.stderr
