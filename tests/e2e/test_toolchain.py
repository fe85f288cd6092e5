"""Programs, their settings and the shells are the same inside as outside."""
import json
import shutil

import pytest

from rig import write

SCRIPT = "#!/bin/sh\n{}\n"
HERE = 'cd "$(dirname "$(readlink -f "$0")")"'


@pytest.fixture
def on_path(postern, home):
    """Links a program into ~/.local/bin, which is on PATH."""
    folder = home / ".local/bin"
    folder.mkdir(parents=True)
    postern.env["PATH"] = f"{folder}:/usr/bin:/bin"
    return lambda target: (folder / "tool").symlink_to(target)


@pytest.mark.parametrize("shell", ["bash", "sh", "zsh", "fish"])
def test_a_login_shell_keeps_path(postern, isolation, home, shell):
    write(home / "opt/bin/node", SCRIPT.format("echo mine"), 0o755)
    postern.env["PATH"] = f"{home}/opt/bin:/usr/bin:/bin"
    shown = postern.run(shell, "-lc", "node; postern --version").ok()
    assert shown.startswith("mine\npostern ")


def test_start_up_files_that_the_sandbox_wrote_still_work(postern):
    postern.sh("echo 'echo theirs' > ~/.bash_profile").ok()
    for _ in range(2):
        shown = postern.run("bash", "-lc", "command -v postern; wc -l < ~/.bash_profile",
                            env={"PATH": "/usr/bin:/bin"}).ok()
        assert shown.split() == ["theirs", "/run/postern/bin/postern", "2"]


def test_no_start_up_file_is_written_through_a_link(postern, scratch):
    target = write(scratch / "file", "mine")
    postern.sh(f"ln -sf {target} ~/.profile; rm -r ~/.config/fish; ln -s {scratch} ~/.config/fish")
    postern.sh("true").ok()
    assert target.read_text() == "mine" and list(scratch.iterdir()) == [target]


@pytest.mark.parametrize("command", ["bash", "bash -l", "sh", "sh -l", "zsh", "fish",
                                     "--read ~/.zshrc zsh", "--mode network bash"])
def test_the_prompt_and_a_variable_tell_a_confined_shell(postern, tmux, home, command):
    write(home / ".zshrc", "PS1='mine%% '\n")
    terminal = tmux()
    terminal.type(f"{postern.path} run {command}")
    terminal.wait("(postern) mine%" if "zshrc" in command else "(postern) ")
    terminal.type("echo in=$POSTERN_SANDBOX")
    assert "(postern) (postern)" not in terminal.wait("in=1")


@pytest.mark.parametrize("program, needed, secret", [
    (".codex/packages/releases/0.177.0-x86_64/bin/codex", "../resources/rg", ".codex/auth.json"),
    (".local/share/cursor/versions/2026.01.09-a/agent", "index.js", ".local/share/cursor/key"),
    ("opt/zig-0.13.0/zig", "lib/std", "opt/notes"),
    (".claude/local/node_modules/a/cli.js", "../b/index.js", ".claude/local/key"),
    ("apps/nvim/bin/nvim", "../share/nvim/runtime", "apps/nvim/bin/notes"),
    ("envs/a/bin/black", "../lib/site.py", "envs/a/notes"),
    ("dotfiles/tool", "tool", "dotfiles/tokens"),
    ("Documents/2026.01/tool", "tool", "Documents/2026.01/taxes"),
])
def test_a_program_runs_wherever_it_links_to(postern, isolation, home, on_path, program, needed,
                                             secret):
    path = home / program
    write(path.parent / needed, "data")
    on_path(write(path, SCRIPT.format(f"{HERE} && cat {needed}"), 0o755))
    write(home / secret, "hunter2")
    assert postern.run("tool").ok() == postern.outside("tool").ok()
    assert "hunter2" not in postern.sh(f"cat {home / secret}").stdout
    assert postern.sh(f"echo >> {path}").returncode != 0


def test_a_program_is_found_through_a_link_to_the_current_release(postern, home, on_path):
    write(home / ".codex/packages/releases/1.2/codex", SCRIPT.format("echo ran"), 0o755)
    (home / ".codex/packages/current").symlink_to("releases/1.2")
    on_path(home / ".codex/packages/current/codex")
    assert postern.run("tool").ok() == "ran\n"


def test_a_program_of_a_real_virtual_environment_runs(postern, isolation, home, on_path):
    postern.outside("/usr/bin/python3", "-m", "venv", "--without-pip", home / "env").ok()
    write(next((home / "env/lib").glob("*/site-packages")) / "mine.py", "print('ran')")
    on_path(write(home / "env/bin/tool", f"#!{home}/env/bin/python\nimport mine\n", 0o755))
    assert postern.run("tool").ok() == "ran\n"


@pytest.mark.parametrize("marker", [".git", ".env"])
def test_a_project_with_a_version_in_its_name_is_not_shown(postern, home, on_path, marker):
    write(home / "src/app-1.0" / marker, "hunter2")
    on_path(write(home / "src/app-1.0/tool", SCRIPT.format(f"{HERE}; ls -A"), 0o755))
    assert postern.run("tool").ok() == "tool\n"


def test_a_link_on_path_shows_no_data_and_nothing_hidden(postern, home, on_path):
    on_path(write(home / "notes", "hunter2"))
    (home / ".local/bin/netrc").symlink_to(write(home / ".netrc", "hunter2", 0o755))
    (home / ".local/bin/own").symlink_to(write(home / "private/own", "hunter2", 0o755))
    script = "cd ~/.local/bin; cat tool netrc own"
    assert postern.sh(script, "--set", "filesystem.hide=~/private").stdout == ""
    assert postern.sh(script).stdout == "hunter2"


def test_a_link_that_a_sandbox_could_have_made_shows_nothing(postern, home, workspace, on_path):
    target = write(home / "private/deploy", "hunter2", 0o755)
    on_path(workspace / "tool")
    postern.sh(f"mkdir bin; ln -s {target} bin/a; ln -s {target} tool").ok()
    postern.env["PATH"] += f":{workspace}/bin"
    for folder in workspace, write(home / "other/file").parent:
        assert postern.sh(f"cat {target}", cwd=folder).stdout == ""


def test_4096_links_on_path_are_followed(postern, home, on_path):
    for number in range(4096):
        (home / f".local/bin/{number}").symlink_to("/bin/true")
    assert postern.run("true").stderr == ""
    on_path("/bin/true")
    assert "over 4096 links" in postern.run("true").stderr


def test_browsers_are_shown_without_the_profiles_beside_them(postern, isolation, home):
    folder = home / ".cache/ms-playwright"
    write(folder / "chromium-1200/chrome-linux/chrome", SCRIPT.format("echo ran"), 0o755)
    write(folder / "mcp-chrome-1a2/Cookies", "hunter2")
    result = postern.sh("cd ~/.cache/ms-playwright; chromium-1200/*/chrome; mkdir firefox-1; ls")
    assert result.ok().split() == ["ran", "chromium-1200", "firefox-1"]


@pytest.mark.parametrize("flags", [[], ["--mode", "strict"]])
def test_real_npm_runs_no_install_script(postern, home, workspace, flags):
    write(workspace / "package.json", json.dumps({"scripts": {"postinstall": "touch ran"}}))
    write(home / ".npmrc", "//a.test/:_authToken=hunter2\r\nignore-scripts=true\r\n")
    script = "npm install --offline --no-audit >/dev/null && cat ~/.npmrc"
    assert postern.sh(script, *flags).ok() == "ignore-scripts=true\n"
    assert not (workspace / "ran").exists()
    assert postern("check", "--read", home / ".npmrc").returncode == 1
    (home / ".npmrc").unlink()
    postern.sh(script, *flags)
    assert (workspace / "ran").exists()


@pytest.mark.usefixtures("uv")
def test_real_pip_and_uv_keep_their_safety_settings(postern, isolation, scratch, home):
    write(home / "xdg/pip/pip.conf", "[global]\nindex-url = https://a:hunter2@a.test\n"
                                     "require-virtualenv = true\n")
    write(home / "xdg/uv/uv.toml", "no-build = true\n[[index]]\nurl = 'https://hunter2@a.test'\n")
    result = postern.sh("/usr/bin/python3 -m pip install a; cat ~/.config/[pu]*/*;"
                        "uv pip install --show-settings a",
                        env={"XDG_CONFIG_HOME": home / "xdg"})
    assert "activated virtualenv (required)" in result.stderr
    assert "no_build: All" in result.stdout and "hunter2" not in result.stdout


def test_settings_follow_the_users_and_keep_a_login_made_inside(postern, home):
    postern.sh("echo //a.test/:_authToken=inside > ~/.npmrc").ok()
    write(home / ".npmrc", "ignore-scripts=true\nfund=false\n")
    postern.sh("sed -i s/=true/=false/ ~/.npmrc").ok()
    login = "//a.test/:_authToken=inside\n"
    assert postern.sh("cat ~/.npmrc").ok() == "ignore-scripts=true\nfund=false\n" + login
    write(home / ".npmrc", "audit=false\n")
    assert postern.sh("cat ~/.npmrc").ok() == "audit=false\n" + login
    (home / ".npmrc").unlink()
    assert postern.sh("cat ~/.npmrc").ok() == login


def test_settings_and_the_registries_of_init_share_a_file(postern, home):
    write(postern.user_file.parent / "home/.cargo/config.toml", "[registries.a]\nindex = 'b'\n")
    write(home / ".cargo/config.toml", "net.offline = true\n[registry]\ntoken = 'hunter2'\n")
    assert postern.sh("cat ~/.cargo/config.toml").ok() == (
        "net.offline = true\n[registries.a]\nindex = 'b'\n")


@pytest.mark.parametrize("flags", [["--write", "~/.config"], ["--read", "~/.config"],
                                   ["--set", "filesystem.hide=~/.config/pip"]])
def test_the_real_file_of_settings_stays_hidden(postern, home, flags):
    write(home / ".config/pip/pip.conf", "[global]\npassword = hunter2\npre = true\n")
    shown = postern.sh("cat ~/.config/pip/pip.conf", *flags).stdout
    assert shown == ("[global]\npre = true\n" if "--read" in flags else "")


def test_settings_in_variables_pass_without_the_tokens(postern):
    variables = {"GOPRIVATE": "*.corp.test", "npm_config_ignore_scripts": "true",
                 "npm_config__auth": "hunter2", "GOPROXY": "https://hunter2@a.test"}
    shown = postern.run("env", env=variables).ok()
    assert "GOPRIVATE=*.corp.test\n" in shown and "npm_config_ignore_scripts=true\n" in shown
    assert "hunter2" not in shown


def test_a_tools_settings_are_at_most_64_kib(postern, home):
    for size, holds in (64 << 10, True), ((64 << 10) + 1, False):
        write(home / ".npmrc", "fund=false\n#".ljust(size, "x"))
        result = postern.sh("cat ~/.npmrc")
        assert ("fund" in result.stdout) == ("do not hold" not in result.stderr) == holds


@pytest.mark.parametrize("name", [".github/hooks/a.json", "sub/.github/mcp.json", "opencode.jsonc"])
def test_more_agents_project_files_are_guarded(postern, workspace, name):
    assert "is new, and tools" in postern.sh(f"mkdir -p ./$(dirname {name}); echo a >{name}").stderr
    write(workspace / "hooks/a")
    postern.sh(f"! echo b >{name} && ! mv {name.split('/')[0]} c && echo b >hooks/a").ok()
    assert (workspace / name).read_text() == "a\n"


@pytest.mark.parametrize("name", [".copilot/config.json", ".config/anthropic/credentials/a.json",
                                  ".config/pnpm/auth.ini"])
def test_more_logins_are_hidden(postern, home, name):
    write(home / name, "hunter2")
    shutil.copy(home / name, home / ".config/plain" if "/pnpm" in name else home / "plain")
    result = postern.sh(f"cat ~/{name} ~/plain ~/.config/plain", "--read", "~")
    assert result.stdout == "hunter2"
