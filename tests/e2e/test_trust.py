"""Trust in a workspace's file holds while the file is no wider than what was trusted."""
import hashlib

import pytest
from rig import write

MARK = "[network]\nallow = mark.test\n"


def is_trusted(postern, **options):
    result = postern("check", "mark.test", **options)
    assert result.returncode in (0, 1), result.stderr
    return result.returncode == 0


def section(name, lines):
    return f"[{name}]\n" + "".join(f"{line.strip()}\n" for line in lines.split("|"))


# For each section: the trusted lines, those that keep the trust, and those that end it.
CASES = {
    "network": [
        ("allow = a.test b.test", ["# why|ALLOW=https://B.test/ , a.test.", "allow = a.test:443",
                                   "allow = a.test | deny = c.test", "locked = true", ""],
         ["allow = c.test", "allow = a.test:22", "allow = .a.test", "allow_private = a.test",
          "allow = a.test:80-443", "publish = 3000"]),
        ("allow = *.a.test", ["allow = x.a.test .y.a.test"], ["allow = a.test", "allow = xa.test"]),
        ("allow = *:*", ["allow = a.test:22"], ["allow = localhost:22", "allow = 10.0.0.1"]),
        ("allow = 10.0.0.0/8 0.0.0.0/0", ["allow = 10.1.0.0/16"],
         ["allow = 192.168.0.0/16", "allow = 10.0.0.1"]),
        ("allow_private = a.test", ["allow = a.test"], []),
        ("allow = @pypi", ["allow = pypi.org"], ["allow = @pypi @cargo"]),
        ("allow = pypi.org files.pythonhosted.org", ["allow = @pypi"], []),
        ("deny = x.a.test", ["deny = .a.test"], ["", "deny = x.a.test:443"]),
        ("locked = true", [], ["", "locked = false"]),
        ("tier = proxy-only", [""], []),
    ],
    "filesystem": [
        ("write = ~/data", ["write = $HOME/data/", "write = ../data", "write = ~/x/../data",
                            "read = ~/data", "write = ~/data/sub"],
         ["write = ~", "write = ~/database", "write = ~/data/link", "sockets = ~/data",
          "write = ~/data | write = ~/missing"]),
        ("read = ~/data", ["read = ~/data/sub"], ["write = ~/data", "write = ~/data/sub"]),
        ("read = ~/.config", ["read = ~/.config/harmless"], ["read = ~/.config/gh"]),
        ("write = .", ["write = ./plain/"], ["write = keys", "write = .postern.ini"]),
        ("write = *", [], ["write = ~/project/*"]),
        ("hide = a | protect = b", ["hide = b a c"], ["hide = a", "protect = a b", "hide = ./a b"]),
        ("hide = a", [], ["hide = a $HOME$HOME"]),
        ("git = writable", ["", "git = read-only"], []),
        ("git = read-only", [""], ["git = writable"]),
        ("read_only = true", [], [""]),
    ],
    "sandbox": [("mode = strict | deny_commands = ssh", [],
                 ["mode = strict", "deny_commands = ssh", "mode = workspace|deny_commands = ssh"])],
    "environment": [("pass = AWS_* | set = A=1", ["pass = AWS_REGION AWS_S3_*"],
                     ["pass = A*", "set = A=2"])],
    "limits": [("memory = 2G", ["memory = 2048M", "memory = 1G | time = 1h"], ["", "memory = 3G"])],
    "inspect a.test": [
        ("allow = GET HEAD /a | deny = * /b",
         ["deny = * /b /c | allow = head /a | allow = GET /a",
          "allow = 'GET HEAD /a' | deny = * /b"],
         ["allow = GET HEAD /a", "deny = * /b", "allow = GET HEAD PUT /a | deny = * /b"]),
        ("allow = GET /a", ["allow = GET /a | [inspect b.test] | allow = PUT /a"],
         ["allow = GET /a | [inspect .test] | allow = PUT /a"]),
        ("", ["allow = GET /a"], []),
    ],
}


@pytest.mark.parametrize("name, trusted, no_wider, wider",
                         [(name, *case) for name, cases in CASES.items() for case in cases])
def test_trust_holds_while_the_effect_is_no_wider(postern, home, workspace, name, trusted,
                                                  no_wider, wider):
    for path in "data/sub/a", "private/a", ".config/gh/hosts.yml", ".config/harmless/a":
        write(home / path)
    (home / "data/link").symlink_to(home / "private")
    write(workspace / "keys/.env")
    write(workspace / "plain/a")
    path = write(workspace / ".postern.ini", MARK + section(name, trusted))
    postern("trust", "--yes").ok()
    for lines in no_wider + wider:
        path.write_text(MARK + section(name, lines))
        assert is_trusted(postern) == (lines in no_wider), lines


def test_removing_an_inspected_host_or_a_line_that_overrules_the_user_widens(postern, workspace):
    postern.config("[filesystem]\ngit = writable\n")
    for text in "[inspect a.test]\n", "[filesystem]\ngit = read-only\n":
        path = write(workspace / ".postern.ini", MARK + text)
        postern("trust", "--yes").ok()
        path.write_text(MARK)
        assert not is_trusted(postern)


def test_a_preset_that_gains_a_host_ends_the_trust(postern, workspace):
    preset = write(postern.user_file.parent / "presets/work.ini", MARK + "allow = b.test\n")
    write(workspace / ".postern.ini", "[network]\nallow = @work\n[filesystem]\nhide = 'a b' c/\n"
                                      "[inspect a.test]\nallow = GET /**\n[limits]\ntime = 1h\n")
    postern("trust", "--yes").ok()
    preset.write_text(MARK)
    assert is_trusted(postern)
    preset.write_text(MARK + "allow = c.test\n")
    assert not is_trusted(postern)
    assert "\n+ allow = c.test    (wider)\n" in postern("trust").stdout


def test_a_variable_may_change_its_value(postern, workspace):
    write(workspace / ".postern.ini", MARK + "[filesystem]\nsockets = $SSH_AUTH_SOCK\n")
    postern("trust", "--yes", env={"SSH_AUTH_SOCK": "/srv/a"}).ok()
    write(workspace / ".postern.ini", MARK + "[filesystem]\nsockets = $SSH_AUTH_SOCK ; agent\n")
    assert is_trusted(postern, env={"SSH_AUTH_SOCK": "/srv/b"})


def test_a_pin_that_is_the_files_plain_copy_is_valid(postern, home, workspace):
    text = "[network]\nallow = mark.test @pypi\n"
    digest = hashlib.sha256(bytes(workspace)).hexdigest()[:24]
    write(home / f".local/state/postern/trusted/project-{digest}.ini", text)
    for version in text, text + "# a comment\n":
        write(workspace / ".postern.ini", version)
        assert is_trusted(postern)


def test_trust_shows_what_changed(postern, workspace):
    path = write(workspace / ".postern.ini", MARK + "allow = a.test\ndeny = b.test\n")
    assert "Changed" not in postern("trust", "--yes").ok()
    path.write_text(MARK + "allow = c.test\ndeny = d.test\n")
    result = postern("trust")
    assert result.returncode == 1 and result.stdout.endswith(
        "Changed since you trusted it:\n\n- allow = a.test\n- deny = b.test    (wider)\n"
        "+ allow = c.test    (wider)\n+ deny = d.test\n\n")

    path.write_text(MARK + "deny = b.test d.test\n")
    assert "already trusted" in postern("trust").ok()
    postern("trust", "--yes").ok()
    path.write_text(MARK + "deny = b.test\n")
    assert not is_trusted(postern)


@pytest.fixture
def worktree(postern, home, workspace):
    write(workspace / ".postern.ini", MARK + "[filesystem]\nwrite = out ../shared\n")
    postern.outside("sh", "-ec", "git init -q; git add .; git -c user.name=A -c user.email=a@a.test"
                                 " commit -qm A; git worktree add -q ../second").ok()
    postern("trust", "--yes").ok()
    return home / "second"


def test_trust_covers_a_worktree(postern, worktree, isolation):
    assert postern.run("curl", "-fsS", "https://mark.test/", cwd=worktree).ok()
    assert "through the repository" in postern("trust", cwd=worktree).ok()
    assert "trusted/" not in postern("config", cwd=worktree).ok()
    assert postern("trust", "--revoke", cwd=worktree).returncode == 1
    write(worktree / ".postern.ini", MARK + "allow = a.test\n")
    assert not is_trusted(postern, cwd=worktree)
    postern("trust", "--yes", cwd=worktree).ok()
    assert is_trusted(postern, cwd=worktree) and postern("check", "a.test").returncode == 1


def test_trust_covers_no_folder_that_only_claims_to_be_a_worktree(postern, home, worktree):
    for name in ".git", ".postern.ini":
        write(home / "copy" / name, (worktree / name).read_text())
    assert not is_trusted(postern, cwd=home / "copy")


def test_a_relative_path_that_leads_elsewhere_from_a_worktree_is_wider(postern, home, worktree):
    postern.outside("git", "worktree", "add", "-q", "../deeper/third").ok()
    assert is_trusted(postern, cwd=worktree) and not is_trusted(postern, cwd=home / "deeper/third")
    postern("trust", "--revoke").ok()
    assert not is_trusted(postern, cwd=worktree)
