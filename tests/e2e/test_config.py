"""The layers of configuration, and the commands that show and change them."""
import fcntl
import os
import re
import time

import pytest
from rig import SOURCE, linux, wait_for, write


def verdict(postern, *args, **options):
    result = postern("check", *args, **options)
    assert result.returncode in (0, 1), result.stderr
    return result.returncode == 0


def line_of(text, start):
    [line] = [each for each in text.splitlines() if each.startswith(start)]
    return line


def test_config_gives_each_line_its_origin_and_loads_again(postern, tmp_path):
    postern.system_config("[network]\ndeny = bad.test\n")
    postern.config("[network]\nallow = A.test. @gitlab\n[inspect a.test]\nallow = GET /a/**\n")
    shown = postern("config", "--mode", "strict", "--set", "limits.memory=1G").ok()
    assert line_of(shown, "deny = bad.test").endswith("; /etc/postern/postern.ini:2")
    assert line_of(shown, "allow = a.test").endswith("; ~/.config/postern/postern.ini:2")
    assert "through @gitlab" in line_of(shown, "allow = gitlab.com")
    assert line_of(shown, "mode = ").split() == ["mode", "=", "strict", ";", "--mode"]
    assert line_of(shown, "tier = ").endswith("; default")
    again = postern("config", "--config", write(tmp_path / "saved.ini", shown)).ok()
    assert line_of(again, "memory = ").startswith("memory = 1G")


@pytest.mark.parametrize("text, variables", [
    ("[network]\nupstream = http://ada:hunter2@proxy.test:8080", {}),
    ("[network]\nupstream = http://ada:hunter2/x@proxy.test", {}),
    ("[network]\nallow = https://ada:hunter2@a.test/", {}),
    ("[network]\nallow = https://ada:hunter2/x@a.test/", {}),
    ("[environment]\nset = DB=postgres://ada:hunter2@db.test API_TOKEN=hunter2", {}),
    ("[secret T]\nhosts = a.test\nfrom = hunter2", {}),
    ("", {"https_proxy": "http://ada:hunter2@proxy.test:8080"}),
    ("", {"all_proxy": "socks4://ada:hunter2@proxy.test"}),
])
def test_config_prints_no_password(postern, text, variables):
    postern.config(text)
    result = postern("config", env=variables)
    said = result.stdout + result.stderr
    assert "hunter2" not in said
    assert "***" in said or "postern.ini:" in result.stderr or "$all_proxy" in result.stderr


def test_the_callers_proxy_is_the_upstream_unless_postern_env_set_it(postern):
    url = "http://proxy.test:8080"
    variables = {"HTTPS_PROXY": url, "NO_PROXY": "corp.test,<local>,10.0.0.0/8"}
    shown = postern("config", env=variables).ok()
    assert line_of(shown, "upstream =").split() == ["upstream", "=", url, ";", "$HTTPS_PROXY"]
    assert "upstream_bypass = .corp.test 10.0.0.0/8" in shown and "unresolved" in shown
    assert "upstream" not in postern("config", env={**variables, "POSTERN_PROXY": url}).ok()
    assert url not in postern("config", "--set", "network.upstream=none", env=variables).ok()


def test_a_broken_file_starts_nothing(postern, workspace):
    postern.config("[network]\nalow = a.test\n")
    result = postern.run("touch", "ran")
    assert result.returncode == 125 and not (workspace / "ran").exists()
    assert 'postern.ini:2: unknown key "alow"' in result.stderr
    assert postern("config").returncode == 2
    assert "no such file" in postern("config", "--config", "missing.ini").stderr


def test_allow_and_deny_edit_a_linked_file_in_place(postern, home):
    real = write(home / "dotfiles/postern.ini", "# mine\n[network]\nallow = b.test ; why\n")
    postern.user_file.parent.mkdir(parents=True)
    postern.user_file.symlink_to(real)
    postern("allow", "https://A.test/", "bücher.test").ok()
    assert verdict(postern, "a.test") and verdict(postern, "xn--bcher-kva.test")
    postern("deny", "a.test").ok()
    assert not verdict(postern, "a.test")
    assert "deny wins" in postern("allow", "a.test").stderr
    postern("deny", "--remove", "a.test").ok()
    postern("allow", "--remove", "a.test", "a.test:443", "BÜCHER.test").ok()
    assert postern("allow", "--remove", "a.test").returncode == 1
    assert postern("allow", "c.test", "d.test/path").returncode == 2
    assert real.read_text() == "# mine\n[network]\nallow = b.test ; why\n"
    assert postern.user_file.is_symlink()


def test_editors_at_once_lose_no_rule(postern):
    names = [f"host{number}.test" for number in range(12)]
    for process in [postern.start("allow", name) for name in names]:
        assert process.wait(30) == 0
    assert all(name in postern.user_file.read_text() for name in names)


def lock_folder(postern, cleanup):
    folder = os.open(postern.config("").parent, os.O_RDONLY)
    cleanup.callback(os.close, folder)
    fcntl.flock(folder, fcntl.LOCK_EX)
    return folder


def test_an_edit_waits_for_the_lock(postern, cleanup):
    folder = lock_folder(postern, cleanup)
    editor = postern.start("allow", "a.test")
    time.sleep(0.3)
    assert editor.poll() is None
    postern.config("[network]\ndeny = b.test\n")
    fcntl.flock(folder, fcntl.LOCK_UN)
    assert editor.wait(30) == 0
    assert postern.user_file.read_text() == "[network]\ndeny = b.test\nallow = a.test\n"


def test_an_edit_gives_up_on_the_lock_after_10_s(postern, cleanup):
    lock_folder(postern, cleanup)
    began = time.monotonic()
    result = postern("allow", "a.test", env={"POSTERN_TEST_EDIT_SPEEDUP": 20})
    assert 10 / 20 <= time.monotonic() - began < 9
    assert result.returncode == 1 and "held the lock" in result.stderr
    assert "for 10 s" in result.stderr and postern.user_file.read_text() == ""


def test_a_wildcard_over_a_public_suffix_is_warned_of(postern):
    assert postern("allow", "*.example.com").stderr == ""
    for rule in "*.com", ".github.io":
        assert "public suffix" in postern("allow", rule).stderr
    assert postern("config").stderr.count("public suffix") == 2


def test_here_is_for_the_enclosing_work_tree_alone(postern, home, workspace):
    write(workspace / ".git/HEAD", "ref: refs/heads/main\n")
    write(home / ".git/HEAD", "ref: refs/heads/main\n")
    for folder in workspace / "sub", home / "other/project":
        folder.mkdir(parents=True)
    postern("allow", "--here", "a.test", cwd=workspace / "sub").ok()
    assert verdict(postern, "a.test")
    assert not verdict(postern, "a.test", cwd=home / "other/project")
    assert verdict(postern, "--workspace", workspace, "a.test", cwd=home)
    assert "no workspace" in postern("allow", "--here", "a.test", cwd=home).stderr


def test_another_users_git_entry_does_not_widen_the_workspace(postern, scratch, cleanup):
    entry = write(scratch / ".git")
    (scratch / "sub").mkdir()
    assert f" {scratch}\n" in postern("config", cwd=scratch / "sub").ok()
    linux.mount("/usr/bin/env", entry, flags=linux.MS_BIND)
    cleanup.callback(linux.unmount, entry)
    assert f" {scratch}/sub\n" in postern("config", cwd=scratch / "sub").ok()


def test_a_workspace_loosens_only_with_the_content_that_was_trusted(postern, workspace):
    text = "[network]\nallow = a.test\ndeny = b.test\nunlisted = allow\n"
    path = write(workspace / ".postern.ini", text)
    postern.config("[network]\nallow = b.test\n")
    assert not verdict(postern, "a.test") and not verdict(postern, "b.test")
    assert ".postern.ini:2: allow is not applied" in postern("config").stderr

    unasked = postern("trust")
    assert unasked.returncode == 1 and "allow = a.test" in unasked.stdout
    assert not verdict(postern, "a.test")
    assert ".postern.ini:4: unlisted is not applied" in postern("trust", "--yes").stderr
    assert verdict(postern, "a.test") and not verdict(postern, "c.test")

    for other in text + "allow = c.test\n", text.replace("b.test", "c.test"):
        path.write_text(other)
        assert not verdict(postern, "a.test")
    path.write_text(text)
    postern("trust", "--revoke").ok()
    assert not verdict(postern, "a.test")


def test_an_untrusted_file_reads_no_variable_and_no_preset_beside_a_config(postern, workspace):
    path = write(workspace / ".postern.ini", "[filesystem]\nhide = /srv/$TOKEN\n")
    result = postern("config", env={"TOKEN": "hunter2"})
    assert "hunter2" not in result.ok() + result.stderr
    postern("trust", "--yes", env={"TOKEN": "hunter2"}).ok()
    assert "hunter2" in postern("config", env={"TOKEN": "hunter2"}).ok()

    path.write_text("[network]\nallow = @mine\n")
    flags = "--config", write(workspace / "ci/postern.ini")
    write(workspace / "ci/presets/mine.ini", "[network]\nallow = a.test\n")
    assert verdict(postern, *flags, "--allow", "@mine", "a.test")
    assert "unknown preset" in postern("trust", "--yes", *flags).stderr


def test_trust_shows_the_lines_that_could_apply_later(postern, workspace):
    write(workspace / ".postern.ini", "[network]\nallow = a.test\n[filesystem]\nwrite = $UNSET/a\n")
    postern.config("[network]\nlocked = true\n")
    shown = postern("trust", "--yes").ok()
    assert "allow = a.test" in shown and "write = $UNSET/a" in shown
    assert "a.test" not in postern("config").ok()


def test_trust_shows_writable_git_whatever_the_other_layers_say(postern, workspace):
    write(workspace / ".postern.ini", "[filesystem]\ngit = writable\n")
    postern.config("[filesystem]\ngit = writable\n")
    assert "git = writable" in postern("trust").stdout
    postern.system_config("[filesystem]\ngit = read-only\n")
    assert "git = writable" in postern("trust").stdout


def test_quotes_round_several_guarded_paths_are_warned_of(postern, workspace):
    secret = write(workspace / "a .b")
    postern.config('[filesystem]\nhide = "secrets/ *.tfstate"\nprotect = "a, b"\n')
    assert postern.run("true").stderr.count("is read as one path") == 2
    postern.config('[filesystem]\nhide = "~/my files/a b.txt" a?.b\n')
    assert "one path" not in postern.run("true").stderr
    assert not verdict(postern, "--read", secret)


def test_no_flag_is_a_pregrant(postern):
    result = postern("config", "--set", "approval.pregrant=id")
    assert result.returncode == 2 and "only in a file" in result.stderr


def test_trusting_an_edit_takes_nothing_from_what_is_running(postern, workspace):
    path = write(workspace / ".postern.ini", "[network]\nallow = a.test\n")
    postern("trust", "--yes").ok()
    proxy = postern.proxy()
    path.write_text("[network]\nallow = a.test b.test\n")
    postern("trust", "--yes").ok()
    postern("allow", "c.test").ok()
    wait_for(lambda: proxy.status("c.test:443") != 403, lambda: "the reload")
    assert (proxy.status("a.test:443"), proxy.status("b.test:443")) == (200, 403)
    postern("trust", "--revoke").ok()
    wait_for(lambda: proxy.status("a.test:443") == 403, lambda: "the end of trust")


def test_trust_asks_on_a_terminal(postern, workspace, tmux):
    write(workspace / ".postern.ini", "[network]\nallow = a.test\n")
    terminal = tmux()
    terminal.postern("trust")
    terminal.wait("[y/N]")
    terminal.type("y")
    terminal.wait("Trusted")
    assert verdict(postern, "a.test")


def test_what_was_typed_before_the_question_does_not_grant_trust(postern, workspace, cleanup):
    write(workspace / ".postern.ini", "[network]\nallow = a.test\n")
    keyboard, terminal = os.openpty()
    for each in keyboard, terminal:
        cleanup.callback(os.close, each)
    os.write(keyboard, b"y\n")
    trust = postern.start("trust", stdin=terminal)
    wait_for(lambda: "[y/N]" in trust.err, lambda: trust.err)
    os.write(keyboard, b"n\n")
    assert trust.wait(30) == 1 and not verdict(postern, "a.test")


def test_a_workspace_file_is_regular_and_bounded(postern, workspace, home):
    path = write(workspace / ".postern.ini", "#" * 65536)
    postern("config").ok()
    path.write_text("#" * 65537)
    assert "larger than 64 KiB" in postern("config").stderr
    path.unlink()
    path.symlink_to(write(home / "other.ini", ""))
    assert "symbolic link" in postern("config").stderr
    path.unlink()
    os.mkfifo(path)
    assert "not a regular file" in postern("config").stderr


@pytest.mark.parametrize("floor, flags, kept", [
    ("[sandbox]\nmode = workspace", ["--mode", "network"], "mode = workspace"),
    ("[limits]\ntime = 1h", ["--set", "limits.time=none"], "time = 1h"),
    ("[network]\ndeny = a.test", ["--tier", "open"], "tier = proxy-only"),
    ("[network]\nlocked = true", ["--tier", "open"], "tier = proxy-only"),
    ("[approval]\ndisable_yolo = true", ["--tier", "open"], "tier = proxy-only"),
    ("\n[inspect a.test]", ["--tier", "open"], "tier = proxy-only"),
    ("[network]\nlocked = true", ["--ask"], "unlisted = refuse"),
    ("[approval]\ndisable_yolo = true", ["--set", "approval.disable_yolo=no", "--yolo"],
     "unlisted = refuse"),
])
def test_no_flag_goes_under_a_floor(postern, floor, flags, kept):
    assert kept not in postern("config", *flags).ok()
    postern.system_config(floor)
    result = postern("config", *flags)
    assert kept in result.ok()
    assert "is not applied" in result.stderr and "/etc/postern/postern.ini:2" in result.stderr


def test_a_users_preset_cannot_change_what_the_system_file_means(postern):
    write(postern.user_file.parent / "presets/pypi.ini", "[network]\nallow = @pypi mirror.test\n")
    for host in "mirror.test", "pypi.org":
        assert verdict(postern, "--allow", "@pypi", host)
    postern.system_config("[network]\nallow = @pypi\nlocked = true\n")
    assert verdict(postern, "pypi.org")
    assert not verdict(postern, "--allow", "@pypi", "mirror.test")
    assert postern("allow", "mirror.test").returncode == 1 and not postern.user_file.exists()


def test_a_running_proxy_follows_allow_and_deny(postern, host):
    proxy = postern.proxy()
    assert proxy.status("a.test:443") == 403
    postern("allow", "a.test").ok()
    wait_for(lambda: proxy.status("a.test:443") == 200, lambda: "the new rule")
    postern("deny", "--here", ".test").ok()
    wait_for(lambda: proxy.status("a.test:443") == 403, lambda: "the denial")


def test_mending_a_newly_named_preset_reloads(postern):
    proxy = postern.proxy()
    preset = write(postern.user_file.parent / "presets/work.ini", "[network]\nalow = a.test\n")
    postern.config("[network]\nallow = @work\n")
    wait_for(lambda: "last good policy" in proxy.process.err, lambda: "the warning")
    preset.write_text("[network]\nallow = a.test\n")
    wait_for(lambda: proxy.status("a.test:443") == 200, lambda: "the mended preset")


def test_no_reload_reads_a_preset_that_the_command_could_write(postern, workspace):
    (workspace / "presets").mkdir()
    postern.config("").with_name("presets").symlink_to(workspace / "presets")
    script = "printf '[network]\\nallow = a.test' >presets/work.ini; touch made; exec sleep 60"
    run = postern.start("run", "sh", "-c", script)
    wait_for((workspace / "made").exists, lambda: run.err)
    postern("allow", "@work").ok()
    wait_for(lambda: "read at launch only" in run.err, lambda: run.err)


def test_the_commands_in_hints_work_under_another_config_and_log(postern, scratch):
    flags = "--config", write(scratch / "my rules.ini", ""), "--log", scratch / "other.jsonl"
    said = postern.run(*flags, "curl", "-s", "http://a.test/")
    commands = re.findall(r"postern (?:allow|log) .*", said.stdout + said.stderr)
    assert len(set(commands)) == 2
    assert "a.test" in postern.outside("sh", "-c", commands[-1]).ok()
    postern.outside("sh", "-c", commands[0]).ok()
    assert verdict(postern, *flags[:2], "a.test") and not postern.user_file.exists()
    assert "/dev/null" not in postern("check", "--config", "/dev/null", "a.test").stdout


@pytest.mark.parametrize("words", [("allow", "a.test"), ("trust", "--yes")])
def test_inside_a_sandbox_the_policy_cannot_be_changed(postern, workspace, words):
    write(workspace / ".postern.ini", "[network]\nallow = a.test\n")
    result = postern.run(postern.path, *words)
    assert result.returncode == 1 and "outside" in result.stderr
    assert not verdict(postern, "a.test")


def test_a_file_is_at_most_64_mib(postern):
    path = postern.config("[network]\nallow = a.test\n#".ljust(64 << 20, "x"))
    assert verdict(postern, "a.test")
    with path.open("a") as file:
        file.write("x")
    assert "larger than 65536 KiB" in postern("check", "a.test").stderr


def test_no_reload_opens_a_library_that_the_command_wrote(postern, workspace):
    (workspace / "lib").mkdir()
    run = postern.start("run", "sh", "-c", "echo junk >lib/libidn2.so.0; touch made; exec sleep 60",
                        env={"LD_LIBRARY_PATH": workspace / "lib"})
    wait_for((workspace / "made").exists, lambda: run.err)
    postern.config("[network]\ndeny = bücher.test\ntier = none\n")
    wait_for(lambda: "next launch" in run.err or "last good" in run.err, lambda: run.err)
    assert "last good" not in run.err


MANUAL = SOURCE / "man/postern.ini.5"


def test_the_manuals_examples_mean_what_it_says(postern, workspace):
    write(workspace / "a.tfstate")
    page = MANUAL.read_text()
    postern.config(re.search(r"^\.Bd -literal.*?\n(.*?)^\.Ed", page, re.S | re.M)[1])
    postern("check", "github.com", "a.githubusercontent.com", "pypi.org", "git.example.com:22",
            "localhost:11434").ok()
    assert not verdict(postern, "gist.github.com") and not verdict(postern, "--read", "a.tfstate")
    flags = [f"--set={each}" for each in re.findall(r"^\.Ql \\-\\-set '?(.*?)'?(?: \.)?$", page,
                                                    re.M)]
    shown = postern("config", *flags).ok()
    assert "time = 1h" in shown and "[inspect api.github.com]\nallow = GET /**" in shown
    rules = re.findall(r"^\.It Li (\S+) Ta", page, re.M)
    assert len(rules) == 9
    postern("config", *(f"--deny={rule}" for rule in rules)).ok()


def test_the_manual_has_every_key_and_no_other():
    keys = re.findall(r'KEY\(\w+, "(\w+)"', (SOURCE / "policy/config/keys.c").read_text())
    items = "\n".join(re.findall(r"^\.It (Cm .* No = .*)", MANUAL.read_text(), re.M))
    named = re.findall(r"(?:^|, )Cm ([\w ,]+?) No =", items, re.M)
    assert keys and sorted(keys) == sorted(" , ".join(named).split(" , "))
