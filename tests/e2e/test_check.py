"""`postern check`, and that the fix which a refusal names is a true one."""
import re

import pytest

from rig import write


def test_it_names_the_deciding_line_and_uses_no_network(postern, host):
    path = postern.config("[network]\nallow = .a.test\ndeny = bad.a.test\n")
    assert postern("check", "WWW.a.test.").ok().startswith(f"allowed www.a.test:443\n  {path}:2")
    assert "allowed a.test:80" in postern("check", "http://a.test/some/page").ok()
    denied = postern("check", "bad.a.test")
    assert denied.returncode == 1 and f"{path}:3" in denied.stdout
    assert "allow" not in denied.stdout
    assert postern("check", "a.test", "b.test").returncode == 1
    host.assert_saw_nothing()


@pytest.mark.parametrize("words", [[], ["not a host"], ["a.test:99999"], ["--read", ""],
                                   ["--client", "nobody", "a.test"]])
def test_bad_usage(postern, words):
    result = postern("check", *words)
    assert (result.returncode, result.stdout) == (2, "") and result.stderr.startswith("postern: ")


def test_tiers_and_learning_change_the_answer(postern):
    assert postern("check", "--allow", "a.test", "--tier", "none", "a.test").returncode == 1
    assert "tier = open" in postern("check", "--tier", "open", "a.test").ok()
    assert "lets it through" in postern("check", "--learn", "a.test").ok()
    assert postern("check", "--learn", "--deny", "a.test", "a.test").returncode == 1


@pytest.mark.parametrize("target, reason", [
    ("b.test:443", "unlisted"), ("a.test:7", "port"), ("private.test:443", "address"),
    ("203.0.113.10:80", "unlisted")])
def test_the_line_in_a_refusal_lifts_it(postern, log, target, reason):
    before = "[network]\nallow = a.test private.test\n"
    postern.config(before)
    _, head = postern.proxy().request_tunnel(target)
    fix = re.match(r'HTTP/1\.1 403 .* Add "(.*?)" under \[network\]', head)[1]
    assert log.records(reason=reason, hint=fix) and fix in postern("log").ok()
    postern.config(f"{before}{fix}\n")
    assert postern.proxy().status(target) == 200
    assert "now allowed" in postern("log").ok()


def test_a_locked_allowlist_is_not_offered_as_the_fix(postern):
    path = postern.system_config("[network]\nlocked = true\n")
    result = postern("check", "a.test")
    assert result.returncode == 1 and f"{path}:2" in result.stdout
    assert "postern allow" not in result.stdout


def test_the_name_of_a_file_cannot_command_the_terminal(postern, scratch):
    path = write(scratch / "\x1b[2J.ini", "[network]\nallow = a.test\n")
    assert "\\x1b[2J.ini:2" in postern("check", "--config", path, "a.test").ok()


def test_paths(postern, home):
    key = write(home / ".ssh/id_ed25519", "key")
    postern("check", "--write", "notes.txt", "--read", "/etc/passwd").ok()
    assert postern("check", "--write", "/etc/passwd").returncode == 1
    hidden = postern("check", "--read", key)
    assert hidden.returncode == 1 and "id_ed25519" in hidden.stdout


def test_inside_a_sandbox_the_answer_is_that_runs(postern, isolation):
    script = ("for each in a.test b.test '--write here' '--write /etc/passwd' a..b; do "
              "postern check $each >&2; echo $?; done")
    assert postern.sh(script, "--allow", "a.test").ok().split() == ["0", "1", "0", "1", "2"]
