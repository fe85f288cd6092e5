"""Guards on files and variables that no everyday run depends on."""
import os

import pytest
from rig import write
from test_files import KEY, fs, readable


def test_the_listed_home_is_private_when_home_is_another(postern, isolation, home, scratch):
    paths = [write(home / ".netrc", "sesame"), write(home / "notes", "sesame")]
    (scratch / "home").mkdir()
    options = {"env": {"HOME": str(scratch / "home")}}
    assert readable(postern, paths, **options) == []
    assert readable(postern, paths, *fs(f"read={home}"), **options) == [str(home / "notes")]


@pytest.mark.parametrize("variable, name", [("XDG_CONFIG_HOME", "gh/hosts.yml"),
                                            ("XDG_DATA_HOME", "keyrings/login"),
                                            ("CARGO_HOME", "credentials.toml")])
def test_credentials_are_hidden_where_a_variable_moves_them(postern, scratch, variable, name):
    paths = [write(scratch / name, "sesame"), write(scratch / "other", "sesame")]
    assert readable(postern, paths, env={variable: str(scratch)}) == [str(scratch / "other")]


def test_a_binary_key_is_hidden(postern):
    write("private.key", b"\x30\x82\x04\xa4\x02\x01\x00sesame")
    write("public.key", b"\x30\x82\x01\x22\x30\x0d\x06sesame")
    assert readable(postern, ["private.key", "public.key"]) == ["public.key"]


def test_a_key_without_permissions_is_hidden(postern):
    write("a.pem", KEY, 0o200)
    assert postern.sh("chmod 600 a.pem; cat a.pem").stdout == ""


def test_a_hidden_link_does_not_hide_the_device_it_leads_to(postern):
    os.symlink("/dev/null", "secrets")
    postern.sh("test -c /dev/null", "--mode", "network", *fs("hide=secrets")).ok()


def test_a_git_link_cannot_have_files_moved_aside_elsewhere(postern, scratch):
    write(scratch / "commondir"), os.symlink(scratch, ".git")
    postern.sh("true", *fs("git=writable")).ok()
    assert os.listdir(scratch) == ["commondir"]


def test_a_forged_worktree_does_not_open_the_folder_above_it(postern, workspace, home):
    write(home / "other/HEAD"), write(home / "other/objects/a", "sesame")
    write(home / "other/uploads/x/gitdir", f"{workspace}/.git\n")
    write(".git", f"gitdir: {home}/other/uploads/x\n")
    assert readable(postern, [home / "other/objects/a"]) == []


@pytest.mark.parametrize("path", ["/proc/1", "/run", "/dev"])
def test_the_sandboxs_own_folders_cannot_be_named(postern, path):
    result = postern.sh("true", *fs(f"read={path}"))
    assert result.returncode == 125 and "of its own" in result.stderr


def test_a_proxy_password_does_not_pass_at_the_open_tier(postern):
    env = {"ftp_proxy": "http://me:sesame@a.test:1", "no_proxy": "b.test"}
    out = postern.sh("env", "--tier", "open", "--set", "environment.pass=*", env=env).ok()
    assert "sesame" not in out and "no_proxy=b.test" in out


def test_strict_mode_does_not_share_the_private_home(postern, home):
    postern.sh("echo sesame >~/left").ok()
    postern.sh("! test -e ~/left", "--mode", "strict").ok()


def test_a_secrets_script_and_rotated_logs_are_guarded(postern, workspace):
    write("fetch.sh", "echo sesame-token"), write("log.1", "sesame")
    postern.config(f"[secret T]\nhosts = a.test\nfrom = command sh {workspace}/fetch.sh\n")
    result = postern.sh("test -w fetch.sh && echo script; cat log.1; true", "--log", "log")
    assert result.ok() == ""


def test_clean_follows_no_link_in_a_private_home(postern, scratch):
    write(scratch / "d/kept")
    postern.sh(f"ln -s {scratch}/d ~/link").ok()
    postern("clean").ok()
    assert (scratch / "d/kept").exists()


def test_no_key_is_carried_over_with_the_callers_roots(postern, home):
    postern.config("[inspect a.test]\nallow = GET /**\n")
    root = "-----BEGIN CERTIFICATE-----\nroot\n-----END CERTIFICATE-----\n"
    env = {"SSL_CERT_FILE": str(write(home / "roots", KEY + root + KEY))}
    out = postern.sh("cat $SSL_CERT_FILE", env=env).ok()
    assert root in out and "PRIVATE KEY" not in out
