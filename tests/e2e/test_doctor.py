"""postern doctor, on this host and on hosts that lack something."""
import json
import os
import time

import pytest

import degraded
from rig import free_port


def examine(postern, *flags, **options):
    result = postern("doctor", "--json", *flags, **options)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    return report["isolation"], {check["name"]: check for check in report["checks"]}


def test_a_full_host(postern, workspace):
    isolation, checks = examine(postern)
    assert isolation == "namespaces"
    assert {check["status"] for check in checks.values()} == {"ok"}
    text = postern("doctor").ok()
    for name in "isolation", "network", "limits", "credentials", "writable", "exceptions":
        assert f" {name} " in text and checks[name]["detail"] in text
    assert "project" in checks["writable"]["detail"] and "rlimits" in checks["limits"]["detail"]
    assert os.listdir("/tmp") == os.listdir(workspace) == []


@pytest.mark.parametrize("name, isolation, row, words", [
    ("DOCKER", "fallback", "namespaces", "--security-opt seccomp=unconfined"),
    ("UBUNTU", "fallback", "transparent route", "proxy variables"),
    ("NAMESPACES_USED_UP", "fallback", "namespaces", "cannot create namespaces"),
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
    assert checks["unix sockets"]["status"] == checks["writable"]["status"] == "failed"


def test_a_trial_that_hangs_is_given_up(postern):
    """No one answers the trial's last call."""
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
