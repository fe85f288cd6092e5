"""A policy for each program: [command] sections, --only, and the short flags."""
import os
import re

import pytest
from rig import write

FETCH = '#!/bin/sh\nexec curl -fsS "https://$1/"\n'


@pytest.fixture
def install(postern, home):
    """Puts a script in a folder of PATH that no sandbox can write."""
    postern.env["PATH"] = f"{home}/bin:/usr/local/sbin:/usr/bin:/bin"
    return lambda name, script=FETCH: write(home / "bin" / name, script, 0o755)


def settings(postern, *flags, **options):
    """The lines in force, without their origins."""
    shown = postern("config", *flags, **options).ok()
    return {line for each in shown.splitlines() if (line := each.split(";")[0].strip())}


def test_a_section_applies_to_its_program_alone(postern, install, isolation):
    postern.config("[command agent]\nallow = a.test\n[network]\nallow = b.test\n")
    path = install("agent")
    install("other")
    for program in "agent", path:
        for name in "a.test", "b.test":
            assert postern.run(program, name).ok() == f"hello from {name}\n"
    assert "refused a.test" in postern.run("other", "a.test").stderr
    assert "refused a.test" in postern.sh("agent a.test").stderr


@pytest.mark.parametrize("how", ["path", "PATH", "relative", "link", "writable", "earlier"])
def test_a_file_that_a_sandbox_could_write_gets_only_what_tightens(postern, install, workspace,
                                                                   scratch, how):
    postern.config("[network]\nallow = b.test\n[command agent]\nallow = a.test\ndeny = b.test\n")
    real = install("agent")
    folder = scratch if how in ("writable", "earlier") else workspace
    if how == "link":
        (folder / "agent").symlink_to(real)
    else:
        write(folder / "agent", FETCH, 0o755)
    if how == "earlier":
        postern.run("true", cwd=scratch).ok()
    first = {"path": "/none", "relative": ""}.get(how, folder)
    words = [*(["--write", scratch] if how == "writable" else []),
             "./agent" if how == "path" else "agent"]
    for name in "a.test", "b.test":
        result = postern.run(*words, name, env={"PATH": f"{first}:{postern.env['PATH']}"})
        assert f"refused {name}" in result.stderr
        assert "[command agent] grants nothing to this run: a sandbox could" in result.stderr


def test_a_file_in_the_private_home_does_not_take_the_programs_place(postern, install, home):
    postern.config("[command agent]\nallow = a.test\n")
    install("agent")
    postern.env["PATH"] = f"{home}/own:{postern.env['PATH']}"
    postern.sh("mkdir ~/own; printf '#!/bin/sh\\necho planted' >~/own/agent; chmod +x ~/own/*").ok()
    assert postern.sh("agent").ok() == "planted\n"
    assert postern.run("agent", "a.test").ok() == "hello from a.test\n"
    postern.config("[command agent]\nallow = a.test\nmode = strict\n")
    assert "is hidden in the sandbox" in postern.run("agent", "a.test").stderr


@pytest.mark.parametrize("at_launch", [True, False])
def test_a_section_follows_an_edit_only_if_it_was_there_at_launch(postern, install, workspace,
                                                                  at_launch):
    postern.config("[command agent]\n" if at_launch else "")
    os.mkfifo(workspace / "go")
    install("agent", "#!/bin/sh\necho up; cat go; until curl -fs http://b.test/; do :; done\n"
                     "curl -fsS http://a.test/\n")
    run = postern.start("run", "agent").wait_output("up")
    postern.config("[network]\nallow = b.test\n[command agent]\nallow = a.test\n")
    (workspace / "go").write_text("")
    assert (run.wait(30) == 0) == at_launch
    assert ("[command agent] grants applies from the next launch" in run.err) != at_launch


def test_a_workspace_has_no_section(postern, install, workspace):
    write(workspace / ".postern.ini", "[command agent]\nallow = a.test\n")
    postern("trust", "--yes").ok()
    install("agent")
    said = postern.run("agent", "a.test").stderr
    assert "refused a.test" in said and ".postern.ini:2: allow is not applied" in said


def test_a_section_wins_in_its_file_and_keeps_the_floors(postern):
    postern.system_config("[limits]\ntime = 1h\n")
    postern.config("[command a]\nmode = strict\ntime = 2h\nallow = @claude\n"
                   "[sandbox]\nmode = network\n")
    assert "mode = network" in settings(postern)
    assert {"mode = strict", "time = 1h", "[agent claude]"} <= settings(
        postern, "--command", "a")
    assert "mode = workspace" in settings(postern, "--command", "a", "--mode", "workspace")


@pytest.mark.parametrize("text, complaint", [
    ("[command a]\nalow = a.test", 'ini:2: unknown key "alow" in [command]; did you mean "allow"'),
    ("[command a]\nlisten = 1", 'ini:2: unknown key "listen"'),
    ("[command]\nallow = a.test", "ini:1: write the heading as [command NAME]"),
    ("[command /bin/a]", "ini:1: write one program's name"),
    ("[command a]\nmode = strict\n[command a]\nmode = network", "ini:4: mode is already set"),
    ("[command a]\nmode = tight", "a cannot start: "),
])
def test_a_faulty_section_is_named(postern, text, complaint):
    postern.config(text)
    assert complaint in postern("config").stderr


def test_config_and_check_show_what_a_section_adds(postern, scratch, home):
    write(home / "notes/a")
    postern.config("[network]\nallow = b.test\n[command agent]\nallow = @gitlab\ndeny = b.test\n"
                   "read = ~/notes\nset = API_TOKEN=hunter2\n")
    shown = postern("config").ok()
    assert re.search(r"^; \[command agent\] adds:\n.*\n;   allow = gitlab.com .*ini:4", shown, re.M)
    assert "hunter2" not in shown
    assert re.search(r"^allow = gitlab.com .*for \[command agent\]$",
                     postern("config", "--command", "agent").ok(), re.M)
    for question in ["gitlab.com"], ["--read", home / "notes/a"]:
        result = postern("check", *question)
        assert result.returncode == 1 and "[command agent] allows it" in result.stdout
        postern("check", "--command", "agent", *question).ok()
    assert "[command agent] refuses it" in postern("check", "b.test").ok()
    assert "no [command agnet] section" in postern("check", "--command", "agnet", "b.test").stderr


def test_an_agent_is_advised_its_preset_and_the_advice_works(postern, install):
    install("claude", '#!/bin/sh\necho "$CLAUDE_CONFIG_DIR"\n'
                      "curl -s http://api.anthropic.com/ http://other.test/\n")
    result = postern.run("claude")
    advice = "postern allow --command claude @claude"
    assert advice in result.stdout and f"to allow: {advice}\n" in result.stderr
    assert "to allow: postern allow other.test\n" in result.stderr
    assert "allow api.anthropic.com" not in result.stdout + result.stderr
    assert "allow = @claude" in postern("log").ok()
    assert postern("log", "--suggest").ok().endswith(
        "allow = other.test\n\n[command claude]\nallow = @claude\n")

    postern.outside("sh", "-c", advice).ok()
    assert postern.user_file.read_text() == "[command claude]\nallow = @claude\n"
    assert "claude" not in postern("log", "--suggest").ok()
    install("claude", '#!/bin/sh\necho "$CLAUDE_CONFIG_DIR"\n')
    assert postern.run("claude").ok().strip()
    assert postern("check", "api.anthropic.com").returncode == 1


def test_review_offers_the_preset(postern, install):
    install("claude", "#!/bin/sh\ncurl -s http://api.anthropic.com/ http://claude.ai/\n")
    postern.run("claude").ok()
    assert postern("review", input="a\n").ok().count("needs") == 1
    assert postern.user_file.read_text() == "[command claude]\nallow = @claude\n"


LOOSE = """
[network]
tier = open
allow = a.test @mine @claude @codex @gemini
allow_private = p.test
unlisted = allow
publish = 3000
[sandbox]
mode = network
isolation = fallback
allow_commands = docker
[filesystem]
write = ~/w
read = ~/r
git = writable
state = mine MINE
trust_caches = npm
sockets = ~/s
[environment]
pass = A
set = B=1
api_key = KEY a.test
[limits]
processes = none
[approval]
pregrant = id
[command agent]
allow = c.test
"""
TIGHT = """
[network]
deny = d.test
unlisted = refuse
[sandbox]
mode = strict
deny_commands = ssh
[filesystem]
hide = secrets/
protect = Makefile
read_only = true
[limits]
memory = 1G
[inspect i.test]
allow = GET /**
deny = GET /admin
"""


def test_only_leaves_out_every_line_that_loosens(postern, workspace):
    plain = settings(postern)
    write(postern.user_file.parent / "presets/mine.ini", "[network]\nallow = m.test\n")
    postern.config(LOOSE)
    write(workspace / ".postern.ini", "[network]\nallow = w.test\n[filesystem]\ngit = writable\n")
    assert postern("config", "--only").stderr == ""
    postern("trust", "--yes").ok()
    postern("allow", "--here", "h.test").ok()
    assert len(settings(postern) - plain) > 15
    assert {line for line in settings(postern, "--only", "--command", "agent")
            if not line.startswith("mute =")} == plain
    assert "KEY" not in postern.run("--only", "env", env={"KEY": "1"}).ok()
    postern.system_config("[network]\nallow = s.test\n")
    postern("check", "--only", "--allow", "@mine", "m.test", "s.test").ok()


@pytest.mark.parametrize("place", ["user", "preset", "workspace"])
def test_only_keeps_every_line_that_tightens(postern, workspace, place):
    postern.config("[network]\nallow = @mine\n" if place == "preset" else "")
    write({"user": postern.user_file, "preset": postern.user_file.parent / "presets/mine.ini",
           "workspace": workspace / ".postern.ini"}[place], TIGHT)
    assert settings(postern, "--only") == settings(postern) >= {"mode = strict", "allow = GET /**"}


def test_under_only_a_refusal_names_the_option(postern, isolation):
    postern.config("[network]\nallow = a.test\n")
    result = postern.sh("curl -sS http://a.test/ https://b.test/", "--only", "--allow", "b.test")
    assert "hello from b.test" in result.stdout and "the option --allow a.test" in result.stdout
    assert "to allow: add --allow a.test\n" in result.stderr
    assert "postern allow" not in result.stdout + result.stderr
    assert "--allow a.test" in postern("log").ok()
    postern.config("")
    assert "allow = " not in postern("log", "--suggest").ok() + postern("review").ok()
    asking = postern.start("run", "--only", "--ask", "curl", "-s", "c.test").wait_output("waiting")
    assert "always" not in postern("review", input="r\n").ok() and asking.wait() == 0


def test_under_only_a_secret_stays_hidden_until_it_is_asked_for(postern, host, workspace):
    value = "ghp_" + "real" * 9
    write(workspace / "kept", value)
    postern.config(f"[secret TOKEN]\nhosts = api.test\n"
                   f"[secret OTHER]\nhosts = api.test\nfrom = file {workspace}/kept\n")
    script = 'env; cat kept; curl -fsS https://api.test/ -H "Authorization: Bearer $TOKEN"'
    flags = "--only", "--allow", "api.test", "--env", "TOKEN", "--env", "TWIN"
    result = postern.sh(script, *flags, env={"TOKEN": value, "TWIN": f"x{value}"})
    assert value not in result.ok() and "TOKEN=" not in result.stdout
    assert "to give it, add --secret TOKEN" in result.stderr
    assert value not in postern.sh(script, *flags, "--secret", "TOKEN", env={"TOKEN": value}).ok()
    assert [value in each.headers["Authorization"] for each in host.requests] == [False, True]


def test_under_only_a_key_keeps_its_endpoint(postern):
    postern.config("[environment]\nset = ANTHROPIC_BASE_URL=https://gateway.test OTHER=1\n")
    inside = postern.run("--only", "--allow", "@claude", "env", env={"ANTHROPIC_API_KEY": "k"}).ok()
    assert "ANTHROPIC_BASE_URL=https://gateway.test\n" in inside and "OTHER=" not in inside
    assert "gateway" not in postern.run("--only", "env").ok()


def test_read_write_and_env_take_values_as_a_shell_passes_them(postern, home, workspace, isolation):
    odd = write(home / "my $notes, 'old'/a", "text").parent
    (home / "out").mkdir()
    (workspace / ".git").mkdir()
    write(workspace / ".git/HEAD")
    (workspace / "sub").mkdir()
    out = postern.run("--read", odd, "--write", "../../out", "--env", "A", "--env", "B=x, 'y' z",
                      "sh", "-ec", 'cat "$0/a"; echo "|$A|$B|$C"; echo new >"$1/b"', odd,
                      home / "out", cwd=workspace / "sub", env={"A": "1", "C": "3"}).ok()
    assert out == "text|1|x, 'y' z|\n" and (home / "out/b").read_text() == "new\n"
    postern("config", "--read", "~/out").ok()
    assert postern.run("--read", odd, "touch", odd / "b").returncode == 1
    assert "--read: a path is empty" in postern.run("--read", "", "true").stderr
    assert "not a variable's name" in postern.run("--env", "A-B", "true").stderr


def test_allow_stores_paths(postern, home):
    notes = write(home / "my $notes/a").parent
    (home / "out").mkdir()
    postern.config("# mine\n[filesystem]\nread = '~/a b' ; why\n")
    assert "already" not in postern("allow", "--read", notes, "--write", "../out", "a.test").ok()
    assert postern.user_file.read_text() == (
        "# mine\n[filesystem]\nread = '~/a b' ; why\nread = \"~/my $$notes\"\nwrite = ~/out\n\n"
        "[network]\nallow = a.test\n")
    postern("check", "--read", notes / "a", "--write", home / "out").ok()
    assert "already" in postern("allow", "--write", "~/out/").ok()
    postern("allow", "--remove", "--read", notes, "--write", home / "out", "a.test").ok()
    assert postern.user_file.read_text().startswith(
        "# mine\n[filesystem]\nread = '~/a b' ; why\n\n")
    postern("allow", "--here", "--command", "a", "--read", notes).ok()
    postern("check", "--command", "a", "--read", notes).ok()
    assert postern("check", "--read", notes).returncode == 1


def test_allow_stores_no_path_that_could_not_count(postern, home):
    before = postern.config("[network]\n").read_text()
    for path in postern.user_file, home / "two\nlines":
        assert postern("allow", "--write", path).returncode == 1
    assert postern.user_file.read_text() == before
    assert "does not exist" in postern("allow", "--read", "~/later").stderr


def test_a_wide_rule_in_a_flag_is_warned_of(postern):
    assert "--allow: *.com covers a public suffix" in postern.run("--allow", "*.com", "true").stderr
    assert "allows every host" in postern.run("--allow", "*", "true").stderr
    assert postern.run("--allow", "*.example.com", "--deny", "*.com", "true").stderr == ""


def test_a_host_that_the_user_denies_is_not_suggested(postern, workspace):
    os.mkfifo(workspace / "go")
    run = postern.start("run", "sh", "-c", "curl -s http://a.test/ http://b.test/; cat go")
    postern.log.wait(host="b.test")
    postern.config("[network]\ndeny = a.test:443\n")
    (workspace / "go").write_text("")
    assert run.wait(30) == 0 and "to allow: postern allow b.test\n" in run.err
    assert "a.test" not in postern("log", "--suggest").ok()


def test_read_only_holds_for_the_workspace_and_spares_what_write_names(postern, workspace,
                                                                       isolation):
    write(workspace / "out/a")
    out = postern.sh("echo x >b; echo x >out/b; ls", "--read-only", "--write", "out")
    assert out.stdout == "out\n" and (workspace / "out/b").exists()
    postern.system_config("[filesystem]\nread_only = true\n")
    assert postern.run("--set", "filesystem.read_only=no", "touch", "b").returncode == 1
    assert postern.run("--read-only", "--write", "out", "touch", "out/c").returncode == 1


SERVER = '#!/bin/sh\ntest -e "${1#--root=}/a" && test -n "$NOTES_LANGUAGE" && exec cat\n'


@pytest.mark.parametrize("prefix", ["", "--root="])
def test_a_server_that_fails_is_told_the_options_that_mend_it(postern, install, home, isolation,
                                                              prefix):
    notes = write(home / "my notes/a").parent
    install("notes-server", SERVER)
    env = {"NOTES_LANGUAGE": "en", "XDG_SESSION_ID": "1", **{f"OTHER{n}": "1" for n in range(5)}}
    words = "--only", "notes-server", f"{prefix}{notes}"
    result = postern.run(*words, input="ping", env=env)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"add --read '{notes}'" in result.stderr and "XDG" not in result.stderr
    assert "add one of: --env NOTES_LANGUAGE, --env OTHER4," in result.stderr
    assert "--env" not in postern.run("--quiet", *words, input="ping", env=env).stderr
    result = postern.run("--read", notes, "--env", "NOTES_LANGUAGE", *words, input="ping", env=env)
    assert result.ok() == "ping" and "--env" not in result.stderr


def test_a_failure_names_no_option_that_would_not_help(postern, workspace):
    write(workspace / "secret")
    postern.config("[filesystem]\nhide = secret\n")
    said = postern.run("cat", "secret", "/dev/null", "/tmp", "missing", env={"A": "1"}).stderr
    assert said.count("postern: ") == 1 and "to see why: postern check --read" in said


def test_no_other_program_can_write_the_preset_of_a_section(postern, workspace):
    preset = write(workspace / "work.ini", "[network]\n")
    postern.config("[command agent]\nallow = @work\n").with_name("presets").mkdir()
    (postern.user_file.parent / "presets/work.ini").symlink_to(preset)
    assert postern.sh("echo 'allow = *' >>work.ini").returncode != 0
