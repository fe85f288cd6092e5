"""`postern env`, and what `postern proxy` keeps for its clients."""
import fcntl
import os
import re
import shlex
import stat
import time

import pytest

from rig import free_port, write

VALUE = "ghp_R3alValue0123456789abcdefghijklmnopq"
SECRET = "[network]\nallow = .test\n[secret TOKEN]\nhosts = api.test\n"
SHELLS = {"sh": 'eval "$(postern env --listen 127.0.0.1:{})"',
          "fish": "postern env --shell fish --listen 127.0.0.1:{} | source"}


def variables(postern, *flags):
    lines = postern("env", *flags).ok().splitlines()
    return dict(shlex.split(line)[1].split("=", 1) for line in lines)


def test_it_names_the_default_listener_and_writes_nothing(postern, home):
    found = variables(postern)
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        assert found[name] == "http://127.0.0.1:3128"
    assert "localhost" in found["NO_PROXY"] and "SSL_CERT_FILE" not in found
    assert not (home / ".local/state/postern/proxy").exists()


@pytest.mark.parametrize("listen, url", [("0.0.0.0:81", "http://127.0.0.1:81"),
                                         ("[::]:81", "http://[::1]:81"),
                                         ("198.51.100.2:81", "http://198.51.100.2:81")])
def test_it_follows_the_configured_listener(postern, listen, url):
    postern.config(f"[proxy]\nlisten = {listen}\nclients = 10.0.0.0/8\n")
    assert variables(postern)["https_proxy"] == url


def test_it_takes_every_option_of_the_proxy(postern):
    env, proxy = (set(re.findall(r"(?m)^ +(--\S+)", postern(name, "--help").ok()))
                  for name in ("env", "proxy"))
    assert env - {"--shell"} == proxy
    assert variables(postern, "--log", "-", "--quiet") == variables(postern)


def test_bad_usage_prints_nothing_to_evaluate(postern):
    result = postern("env", "--shell", "csh")
    assert (result.returncode, result.stdout) == (2, "") and "sh, fish, powershell" in result.stderr
    postern.config("[network]\nalow = a.test\n")
    result = postern("env")
    assert (result.returncode, result.stdout) == (2, "")


def test_powershell_gets_only_ascii_and_no_quote_of_the_values(postern, home):
    postern.config("[network]\nallow = .test\n[inspect api.test]\nallow = GET /\n")
    output = postern("env", "--shell", "powershell",
                     env={"XDG_STATE_HOME": home / "it's 100% é’$(x)"}).ok()
    assert "$env:https_proxy = 'http://127.0.0.1:3128'\n" in output and output.isascii()
    assert re.search(r"(?m)^\$env:SSL_CERT_FILE = \[uri\]::UnescapeDataString\('[^']*"
                     r"/it%27s 100%25 %C3%A9%E2%80%99\$\(x\)/postern/[^']*'\)$", output)


@pytest.mark.parametrize("folder", ["100%", "a!b", "é"])
def test_cmd_gets_nothing_that_it_would_misread(postern, home, folder):
    postern.config("[network]\nallow = .test\n[inspect api.test]\nallow = GET /\n")
    assert 'set "https_proxy=http://127.0.0.1:3128"\r\n' in postern("env", "--shell", "cmd").ok()
    result = postern("env", "--shell", "cmd", env={"XDG_STATE_HOME": home / folder})
    assert (result.returncode, result.stdout) == (1, "") and "--shell powershell" in result.stderr


def test_its_variables_never_become_an_upstream(postern):
    result = postern.outside("sh", "-c", SHELLS["sh"].format(free_port()) +
                             "; postern run --allow a.test -- curl -sSf https://a.test/")
    assert result.ok() == "hello from a.test\n"


@pytest.mark.tls
@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_gets_the_proxy_the_authority_and_the_stand_in(postern, host, home, shell):
    postern.env |= {"TOKEN": VALUE, "XDG_STATE_HOME": home / "it's a \\ $(state)"}
    postern.config(SECRET)
    proxy = postern.proxy()
    output = postern.outside(shell, "-c", SHELLS[shell].format(proxy.port) + '; echo "$TOKEN"; '
                             'curl -sSf -H "Authorization: $TOKEN" https://api.test/ '
                             "-: https://other.test/").ok()
    assert output.startswith("ghp_") and VALUE not in output and "hello from other.test" in output
    assert host.requests[0].headers["Authorization"] == VALUE


@pytest.mark.tls
def test_the_authority_and_stand_ins_are_private_and_outlive_a_restart(postern, log):
    postern.config(SECRET)
    folder, kept = log.path.parent / "proxy", []
    for value in (VALUE, VALUE[:-4] + "NEXT"):
        proxy = postern.proxy(env={"TOKEN": value})
        assert proxy.status("api.test:443") == 200
        kept.append((variables(postern), (folder / "authority.pem").read_text()))
        assert proxy.process.stop() == 0
    assert kept[0] == kept[1]
    for file in folder.iterdir():
        assert stat.S_IMODE(file.stat().st_mode) == 0o600 and VALUE[:-4] not in file.read_text()
        assert ("PRIVATE KEY" in file.read_text()) == (file.name == "authority.key")

    listen = ("--listen", f"127.0.0.1:{free_port()}")
    result = postern("proxy", *listen, env={"TOKEN": kept[0][0]["TOKEN"]})
    assert result.returncode != 0 and "its own stand-in" in result.stderr
    write(folder / "authority.key", "damaged")
    result = postern("proxy", *listen, env={"TOKEN": VALUE})
    assert result.returncode != 0 and "authority.key" in result.stderr
    assert (folder / "authority.key").read_text() == "damaged"


@pytest.mark.tls
def test_it_waits_for_a_proxy_that_is_starting_but_not_for_ever(postern):
    postern.config(SECRET)
    start = time.monotonic()
    result = postern("env", env={"POSTERN_TEST_STORE_SPEEDUP": 6})
    assert 3 / 6 <= time.monotonic() - start < 3
    assert (result.returncode, result.stdout) == (1, "") and "postern proxy" in result.stderr
    early = postern.start("env")
    postern.proxy(env={"TOKEN": VALUE})
    assert early.wait() == 0 and "TOKEN=ghp_" in early.out


@pytest.mark.tls
def test_it_waits_for_the_stand_in_of_a_value_that_has_changed(postern, log):
    postern.config(SECRET)
    old = write(log.path.parent / "proxy/stand-in.TOKEN", "ghp_Shorter123")
    postern.env["TOKEN"] = VALUE
    early = postern.start("env")
    assert f"TOKEN={old.read_text()}" in postern("env", env={"POSTERN_TEST_STORE_SPEEDUP": 20}).ok()
    postern.proxy()
    assert early.wait() == 0 and f"TOKEN={old.read_text()}" in early.out
    assert len(old.read_text()) == len(VALUE)


@pytest.mark.tls
def test_it_waits_5_s_for_another_postern_to_unlock_the_state(postern, log, cleanup):
    postern.config("[inspect api.test]\n")
    postern("env").ok()
    lock = os.open(log.path.parent / "proxy", os.O_RDONLY)
    cleanup.callback(os.close, lock)
    fcntl.flock(lock, fcntl.LOCK_EX)
    patient, start = postern.start("env"), time.monotonic()
    result = postern("env", env={"POSTERN_TEST_STORE_SPEEDUP": 10})
    assert 5 / 10 <= time.monotonic() - start < 4
    fcntl.flock(lock, fcntl.LOCK_UN)
    assert (result.returncode, result.stdout) == (1, "") and "another postern" in result.stderr
    assert patient.wait() == 0 and "bundle.pem" in patient.out


@pytest.mark.tls
def test_a_certificate_file_may_be_4_mib_and_no_more(postern, host, log, scratch):
    """The bundle that holds it is larger, and has to be read again."""
    names = [f"{number}.{'x' * 60}.test" for number in range(500)]
    large = host.ca.issue(scratch, *names).certificate.read_text()
    roots = (large * (4194304 // len(large))).rjust(4194304, "\n")
    other = write(scratch / "other.pem", large)
    postern.config(f"[inspect api.test]\n[tls]\nca = {other} {write(scratch / 'ca.pem', roots)}\n")
    assert variables(postern) == variables(postern)
    assert (log.path.parent / "proxy/bundle.pem").stat().st_size > 4194304
    write(scratch / "ca.pem", roots + "\n")
    result = postern("env")
    assert result.returncode == 1 and "ca.pem: it is larger than 4194304" in result.stderr


@pytest.mark.tls
def test_an_authority_that_cannot_sign_for_hosts_is_refused(postern, host, log, scratch):
    postern.config("[inspect api.test]\n")
    expired = host.ca.issue(scratch, "old", days=(-9, -1))
    rsa = postern.outside("openssl", "req", "-x509", "-config", "/dev/null", "-newkey", "rsa:2048",
                          "-nodes", "-subj", "/CN=rsa", "-keyout", "-").ok()
    for pem, cause in [(expired.certificate.read_text() + expired.key.read_text(), "has expired"),
                       (rsa, "not an ECDSA key")]:
        write(log.path.parent / "proxy/authority.key", pem, 0o600)
        result = postern("env")
        assert result.returncode == 1 and cause in result.stderr and "Remove" in result.stderr
