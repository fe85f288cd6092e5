"""An agent's state folder: the user's set-up, one login, and a history for each workspace.

A shell plays the agent here. tests/e2e/agents has the real ones.
"""
import fcntl
import json
import os
import subprocess
import time
import tomllib

import pytest

import degraded
from rig import write

TOKEN = "ghp_R3alToken0123456789abcdefghijklmnopq"
LEFT_OUT = "left-out-by-postern"
PRIVATE_KEY = f"-----BEGIN PRIVATE KEY-----\n{'MIIEvQ1BADAN' * 5}\n-----END PRIVATE KEY-----\n"


@pytest.fixture
def claude(postern):
    """Runs a script in Claude Code's folder."""
    return lambda script, *flags, **options: postern.sh(
        f'cd "$CLAUDE_CONFIG_DIR" || exit; {script}', "--allow", "@claude", *flags, **options)


@pytest.fixture
def real(home):
    return home / ".claude"


@pytest.fixture
def other(home):
    (home / "other").mkdir()
    return home / "other"


@pytest.fixture
def states(postern):
    return postern.log.path.parent / "states"


def save(path, value):
    return write(path, json.dumps(value))


def test_the_set_up_comes_in_and_nothing_else_of_the_real_folder(claude, real, isolation):
    write(real / "CLAUDE.md", "mine\n")
    write(real / "skills/a/run.sh", "#!/bin/sh\necho ran\n", 0o755)
    write(real / ".credentials.json", "hunter2")
    write(real / "projects/x/1.jsonl", "hunter2")
    result = claude("head -n 1 CLAUDE.md; ~/.claude/skills/a/run.sh; echo no > CLAUDE.md; "
                    f"grep -Rs hunter2 . {real}; true")
    assert result.ok() == "mine\nran\n" and "claude:" not in result.stderr
    assert (real / "CLAUDE.md").read_text() == "mine\n"


@pytest.mark.parametrize("mode", ["strict", "network"])
def test_it_comes_in_every_mode(claude, real, mode):
    write(real / "commands/a.md", "mine")
    assert claude("cat commands/a.md", "--mode", mode).ok() == "mine"


def test_the_callers_own_variable_names_the_set_up_and_the_account(claude, scratch):
    write(scratch / "work/commands/a.md", "for work")
    claude("echo personal > .credentials.json").ok()
    assert claude("cat commands/a.md; cat .credentials.json; true",
                  env={"CLAUDE_CONFIG_DIR": scratch / "work"}).ok() == "for work"


def test_copies_follow_edits_outside_and_lose_none_made_inside(claude, real):
    for name in "edited", "removed", "kept", "both", "lost":
        write(real / f"skills/{name}/SKILL.md", "first ")
    claude("cd skills; echo inside | tee kept/SKILL.md both/SKILL.md own.md; rm -r lost").ok()
    write(real / "skills/edited/SKILL.md", "second ")
    write(real / "skills/both/SKILL.md", "second ")
    (real / "skills/removed/SKILL.md").unlink()
    result = claude("cd skills; ls; cat */* own.md")
    assert result.ok().split() == ["both", "edited", "kept", "lost", "own.md",
                                   "second", "inside", "second", "inside", "first", "inside"]
    assert "both/SKILL.md was changed both inside and outside" in result.stderr


def test_settings_merge_and_no_deny_rule_can_be_dropped_for_the_next_run(claude, real):
    save(real / "settings.json", {"model": "a", "theme": "a", "gone": 1,
                                  "permissions": {"deny": ["Bash(rm:*)"]}})
    claude("cat > settings.json", input=json.dumps(
        {"model": "b", "theme": "b", "gone": 1, "own": 1, "permissions": {"deny": []}})).ok()
    save(real / "settings.json", {"model": "a", "theme": "c",
                                  "permissions": {"deny": ["Bash(rm:*)"]}})
    settings = json.loads(claude("cat settings.json").ok())
    del settings["sandbox"]
    assert settings == {"model": "b", "theme": "c", "own": 1,
                        "permissions": {"deny": ["Bash(rm:*)"]}}


def test_rules_keep_their_order(postern, home):
    for rules in {"git *": "deny"}, {"*": "allow", "git *": "deny"}:
        save(home / ".config/opencode/opencode.json", {"permission": {"bash": rules}})
        inside = postern.sh("cat ~/.config/opencode/opencode.json", "--allow", "@opencode").ok()
        assert list(json.loads(inside)["permission"]["bash"]) == list(rules)


def test_no_credential_comes_in_and_each_is_named_once(claude, real, home, workspace):
    secret = {
        "env": {"FORGE_TOKEN": "hunter2", "DB": "postgres://ada:hunter2@db/x",
                "ODD": "hunter2abcdefghijklmnop0123"},
        "headers": {"X-Team": "hunter2"},
        "args": ["--api-key", "hunter2", "--token=hunter2", "Authorization: Bearer hunter2", TOKEN],
        "url": "https://a.test/mcp?api_key=hunter2",
        "oauth": {"clientSecret": "hunter2"}}
    harmless = {
        "env": {"FORGE_TOKEN": "${FORGE_TOKEN}", "MAX_TOKENS": "8000", "KEY_FILE": "/etc/key",
                "ANTHROPIC_BASE_URL": "https://a.test/v1/0123456789abcdef0123456789abcdef/x"},
        "headers": {"Authorization": "Bearer ${T}"},
        "args": ["-e", "FORGE_TOKEN", "image@sha256:0123456789abcdef0123456789abcdef"],
        "deny": ["Bash(npm run secret:rotate)", "Bash(gh auth:*)", "Read(./secrets/**)"]}
    save(home / ".claude.json", {
        "primaryApiKey": "hunter2", "mcpServers": {"s": secret, "h": harmless},
        "projects": {str(workspace): {"mcpServers": {"p": {"command": "p"}}},
                     "/x": {"hunter2": 1}}})
    write(real / "hooks/notify.sh", f"curl -H 'Authorization: token {TOKEN}' a.test\n")
    write(real / "skills/a/.env", "hunter2")
    write(real / "skills/a/deploy.pem", PRIVATE_KEY)
    save(real / "skills/a/config.json", {"api_key": "hunter2"})

    result = claude(f"grep -R -e hunter2 -e {TOKEN} -e PRIVATE .; cat .claude.json")
    inside = json.loads(result.ok())
    assert inside["mcpServers"]["h"] == harmless and list(inside["projects"]) == [str(workspace)]
    assert inside["mcpServers"]["s"]["args"][:3] == ["--api-key", LEFT_OUT, f"--token={LEFT_OUT}"]
    for name in ("mcpServers.s.env.FORGE_TOKEN in ~/.claude.json", "args[4]", "hooks/notify.sh",
                 "a/.env", "deploy.pem", "api_key in ~/.claude/skills/a/config.json"):
        assert name in result.stderr
    assert "hunter2" not in result.stderr and TOKEN not in result.stderr
    assert claude("true").stderr == ""


def test_a_gateway_in_the_settings_gets_no_key_that_is_the_vendors(claude, real):
    save(real / "settings.json", {"env": {"ANTHROPIC_BASE_URL": "https://gateway.test",
                                          "ANTHROPIC_API_KEY": "the-gateways-key"}})
    env = {"ANTHROPIC_API_KEY": "the-vendors-key"}
    assert LEFT_OUT in claude("cat settings.json", env=env).ok()
    refused = claude("true", "--secret", "ANTHROPIC_API_KEY", env=env)
    assert refused.returncode == 125 and "--secret ANTHROPIC_API_KEY=HOST" in refused.stderr
    claude('grep "$ANTHROPIC_API_KEY" settings.json', "--secret", "ANTHROPIC_API_KEY=gateway.test",
           env={"ANTHROPIC_API_KEY": "the-gateways-key"}).ok()


TOML = '''\ufeff# As people write it\r
model = 'o3'   # a comment\r
when = 1979-05-27 07:32:00Z
sizes = [ 1_000, 0xff, -1.5e3, inf,  # more
  ]
text = """
one "two" \\
   three\\u00e9\\U0001F600\\t""""
raw = \'\'\'C:\\new
line\'\'\'
a.b."c.d" = true
[mcp_servers."my server"]
env = { COLOUR = "mauve", FORGE_TOKEN = "hunter2" }
bearer_token_env_var = "T"
[model_providers.p]
env_key = "MY_API_KEY"
experimental_bearer_token = """hunter2"""
[[hooks.start]]
command = "a"
[hooks.start.more]
x = {}
[[hooks.start]]
[plugins]
'''


def test_toml_keeps_its_meaning_and_loses_its_credentials(postern, home):
    write(home / ".codex/config.toml", TOML)
    inside = tomllib.loads(postern.sh("cat ~/.codex/config.toml", "--allow", "@codex").ok())
    assert inside == tomllib.loads(TOML[1:].replace("hunter2", LEFT_OUT)) | {
        "check_for_update_on_startup": False, "cli_auth_credentials_store": "file",
        "mcp_oauth_credentials_store": "file", "features": {"daemon_auto_start": False}}


@pytest.mark.parametrize("text", ['\ufeff{"model": "a",\r\n}', '/* x */ {"model": "a"} // y'])
def test_json_may_be_as_editors_save_it(claude, real, text):
    write(real / "settings.json", text)
    assert json.loads(claude("cat settings.json").ok())["model"] == "a"


@pytest.mark.parametrize("agent, name, text", [
    ("claude", ".claude/settings.json", '{\n"token": hunter2}'),
    ("codex", ".codex/config.toml", 'a = 1\ntoken = hunter2'),
    ("codex", ".codex/config.toml", "\na = " + "[" * 100000),
], ids=["json", "toml", "deep"])
def test_settings_that_cannot_be_read_stop_the_launch(postern, home, agent, name, text):
    write(home / name, text)
    result = postern.run("--allow", f"@{agent}", "true")
    assert result.returncode == 125 and f"{name}:2:" in result.stderr
    assert "hunter2" not in result.stderr
    postern.run("--allow", f"@{agent}", "--set", f"filesystem.hide=~/{name}", "true").ok()


def test_the_users_links_are_followed_but_none_to_what_is_private(claude, real, home, workspace):
    write(home / "dotfiles/claude.md", "linked\n")
    write(home / "dotfiles/skill/SKILL.md", "linked\n")
    for name in ".aws/config", ".bashrc", ".claude/.credentials.json", "private.md":
        write(home / name, "hunter2")
    (real / "skills").mkdir()
    (real / "CLAUDE.md").symlink_to(home / "dotfiles/claude.md")
    (real / "skills/a").symlink_to(home / "dotfiles/skill")
    (real / "skills/aws").symlink_to(home / ".aws")
    (real / "skills/login").symlink_to(real / ".credentials.json")
    (home / "dotfiles/skill/rc").symlink_to(home / ".bashrc")
    (home / "dotfiles/skill/loop").symlink_to(home / "dotfiles")
    (workspace / "planted.md").symlink_to(home / "private.md")
    (real / "from-project.md").symlink_to(workspace / "planted.md")
    result = claude("head -qn 1 CLAUDE.md skills/a/SKILL.md; grep -Rs hunter2 .; true")
    assert result.ok() == "linked\nlinked\n" and result.stderr.count("left out") == 5


def test_no_link_that_a_run_left_is_followed(claude, real, scratch, isolation):
    victim = write(scratch / "victim/a.md", "untouched")
    write(scratch / "private.json", '{"hunter2": 1, "oauthAccount": "hunter2"}')
    write(real / "commands/a.md", "first")
    claude(f"rm -r commands CLAUDE.md settings.json .credentials.json .postern; "
           f"ln -s {victim.parent} commands; ln -s {victim.parent} .postern; "
           f"ln -s {victim} .credentials.json; ln -s {scratch}/private.json CLAUDE.md; "
           f"ln -s {scratch}/private.json settings.json; ln -s {scratch}/private.json .claude.json"
           ).ok()
    write(real / "commands/a.md", "second")
    assert claude("cat commands/a.md; grep -rs hunter2 .; true").ok() == "second"
    assert victim.read_text() == "untouched" and os.listdir(victim.parent) == ["a.md"]


def test_instructions_above_the_workspace_are_shown_and_nothing_beside_them(postern, home,
                                                                            isolation):
    (home / "src/app").mkdir(parents=True)
    write(home / "src/CLAUDE.md", "shared")
    write(home / "src/notes.md", "private")
    write(home / ".bashrc", "private")
    (home / "src/CLAUDE.local.md").symlink_to(home / ".bashrc")
    result = postern.sh("cat ../CLAUDE.md ../notes.md ../CLAUDE.local.md; echo x > ../CLAUDE.md",
                        "--allow", "@claude", cwd=home / "src/app")
    assert result.stdout == (home / "src/CLAUDE.md").read_text() == "shared"


def test_the_model_is_told_once_and_never_through_the_workspace(claude, real, workspace):
    write(real / "CLAUDE.md", "mine\n")
    claude("echo remembered >> CLAUDE.md").ok()
    text = claude("cat CLAUDE.md").ok()
    assert text.startswith("mine\nremembered\n") and not os.listdir(workspace)
    assert [text.count(f"`postern {each}") for each in ("log", "check HOST", "escalate")] == [1] * 3


@pytest.mark.parametrize("login", ["echo token > .credentials.json",
                                   "echo token > new; mv new .credentials.json"])
def test_one_login_and_separate_histories(claude, other, login, isolation):
    claude(f"{login}; mkdir projects; echo talk > projects/1; cat > .claude.json",
           input='{"oauthAccount": "ada", "projects": "talk"}').ok()
    seen = claude("cat .credentials.json .claude.json; grep -Rs talk ../; true", cwd=other).ok()
    assert seen.startswith("token\n") and '"ada"' in seen and "talk" not in seen
    assert claude("cat projects/1").ok() == "talk\n"
    claude("rm .credentials.json; echo {} > .claude.json", cwd=other).ok()
    assert claude("cat .credentials.json .claude.json; true").ok().split().count('"ada"') == 0
    assert claude("cat .credentials.json").returncode != 0


def test_a_refreshed_token_reaches_a_run_that_is_under_way(claude, postern, other):
    process = postern.start("run", "--allow", "@claude", "sh", "-c",
                            "echo up; read go; cat ~/.claude/.credentials.json",
                            stdin=subprocess.PIPE).wait_output("up")
    claude("echo fresh > .credentials.json", cwd=other).ok()
    claude("true").ok()
    process.stdin.close()
    assert process.wait(30) == 0 and "fresh" in process.out


def test_a_run_without_the_preset_gets_none_of_it(claude, postern):
    claude("echo token > .credentials.json").ok()
    postern.sh("mkdir ~/.claude && echo own > ~/.claude/x && ! grep -Rs token ~").ok()
    assert "kept as .claude.aside" in claude("true").stderr


def test_clean_keeps_logins_and_transcripts_unless_asked(claude, postern):
    claude("echo token > .credentials.json; echo talk > 1").ok()
    postern("clean").ok()
    assert claude("cat .credentials.json 1").ok() == "token\ntalk\n"
    postern("clean", "--states").ok()
    assert claude("cat .credentials.json 1").stdout == ""


def test_the_folder_of_all_workspaces_is_shared_out(claude, states, workspace, other, scratch):
    old = states / "claude"
    write(old / ".credentials.json", "first\n")
    write(old / "CLAUDE.md", "made inside\n")
    (old / "link").symlink_to(write(scratch / "outside", "x"))
    save(old / ".claude.json", {"oauthAccount": "ada", "projects": {
        str(workspace): {"said": "ours"}, str(other): {"said": "theirs"}}})
    write(old / "history.jsonl", f'{{"project":"{workspace}","display":"ours"}}\n'
                                 f'{{"project":"{other}","display":"theirs"}}\n')
    write(old / "projects/a/1.jsonl", f'{{}}\n{{"cwd":"{workspace}/sub","text":"ours"}}\n')
    write(old / "projects/b/1.jsonl", f'{{"cwd":"{other}","text":"theirs"}}\n')
    write(old / "projects/-home-tester-project/memory/MEMORY.md", "ours")
    write(old / "file-history/1/a", "theirs")
    os.utime(old / "projects/a/1.jsonl", (1000, 1000))
    before = {path: path.read_bytes() for path in old.rglob("*") if path.is_file()}

    script = "cat .credentials.json; head -n 1 CLAUDE.md; grep -rho -e ours -e theirs -e ada ."
    assert sorted(claude(script).ok().split()) == sorted(
        ["first", "made", "inside", "ada"] + ["ours"] * 4)
    assert claude("stat -c %Y projects/a/1.jsonl; test -L link").ok() == "1000\n"
    claude("echo second > .credentials.json").ok()
    assert sorted(claude(script, cwd=other).ok().split()) == sorted(
        ["second", "made", "inside", "ada"] + ["theirs"] * 3)
    assert before == {path: path.read_bytes() for path in old.rglob("*") if path.is_file()}


def test_a_state_line_still_gives_one_folder_for_all_workspaces(claude, other):
    flags = "--set", "filesystem.state=mine CLAUDE_CONFIG_DIR"
    claude("echo talk > 1", *flags).ok()
    assert claude("cat 1; basename $PWD", *flags, cwd=other).ok() == "talk\nmine\n"


NEW_AGENT = """[agent new]
folder = ~/.new
variable = NEW_HOME
setup = prompts
notice = RULES.md
setting = new.json:updates.hosts ["none"]
"""


def test_a_new_agent_needs_only_a_preset(postern, home):
    write(postern.user_file.parent / "presets/new.ini", NEW_AGENT)
    write(home / ".new/prompts/a", "mine")
    shown = postern.sh("cd $NEW_HOME; cat prompts/a RULES.md new.json", "--allow", "@new").ok()
    assert shown.startswith("mine") and "inside postern" in shown and '"none"' in shown


def test_only_leaves_out_an_agent_of_the_users_file(postern):
    postern.config(NEW_AGENT)
    assert postern.sh("echo $NEW_HOME").ok() != "\n"
    assert postern.sh("echo $NEW_HOME", "--only").ok() == "\n"


def test_a_workspaces_file_defines_no_agent_even_when_trusted(postern, home, workspace):
    write(home / ".new/prompts/a", "mine")
    write(workspace / ".postern.ini", "[network]\nallow = @claude\n" + NEW_AGENT)
    postern("trust", "--yes").ok()
    result = postern.sh("echo $NEW_HOME$CLAUDE_CONFIG_DIR; cat ~/.new/prompts/a")
    assert result.stdout == "\n" and "never sets it" in result.stderr


@pytest.mark.parametrize("line", ["setup = ../.ssh", "setup = /etc", "folder = /etc", "setup = ~/",
                                  "notice = ~/x", "login = a.txt:b", "setting = a.json:b c",
                                  "variable = A/../b", "setup = a"])
def test_a_bad_line_is_refused_with_its_place(postern, line):
    postern.config(f"[agent new]\n{line}\n")
    result = postern.run("true")
    assert result.returncode == 125 and "postern.ini:" in result.stderr


def test_a_file_of_a_set_up_has_at_most_64_mib(claude, real):
    for size in 64 << 20, (64 << 20) + 1:
        os.truncate(write(real / f"skills/{size}"), size)
    result = claude("ls skills")
    assert result.ok() == f"{64 << 20}\n" and "more than 64 MiB" in result.stderr


def test_a_set_up_is_at_most_32_folders_deep(claude, real):
    write(real / "skills" / ("d/" * 31) / "near")
    write(real / "skills" / ("d/" * 32) / "far")
    result = claude("find skills -type f -printf %f")
    assert result.ok() == "near" and "too deep" in result.stderr


def test_a_set_up_has_at_most_50000_names(claude, real):
    (real / "skills").mkdir(parents=True)
    for number in range(49999):
        os.mkfifo(real / f"skills/{number}")
    claude("true").ok()
    os.mkfifo(real / "skills/last")
    result = claude("true")
    assert result.returncode == 125 and "50000 names" in result.stderr


def test_a_set_up_has_at_most_1_gib(claude, real):
    """Files that cannot be read count too, and cost the test no copying."""
    for number in range(16):
        os.truncate(write(real / f"skills/{number}"), 64 << 20)
        (real / f"skills/{number}").chmod(0)
    claude("true").ok()
    write(real / "skills/last", "x")
    result = claude("true")
    assert result.returncode == 125 and "1 GiB" in result.stderr


@pytest.mark.parametrize("depth, status", [(64, 0), (65, 125)])
def test_toml_nests_at_most_64_deep(postern, home, depth, status):
    write(home / ".codex/config.toml", ".".join("a" * depth) + " = 1")
    assert postern.run("--allow", "@codex", "true").returncode == status


def test_a_launch_waits_60_s_for_another_to_fill_the_folder(claude, states, cleanup):
    claude("true").ok()
    lock = os.open(states / "@claude", os.O_RDONLY)
    cleanup.callback(os.close, lock)
    fcntl.flock(lock, fcntl.LOCK_EX)
    start = time.monotonic()
    result = claude("true", env={"POSTERN_TEST_AGENT_SPEEDUP": 200})
    assert (time.monotonic() - start) * 200 >= 59
    assert result.returncode == 125 and "keeps its state locked" in result.stderr


@pytest.fixture
def bwrap(postern):
    return lambda options, script, *flags, **more: postern.sh(
        f"bwrap --ro-bind / / --dev /dev --unshare-all {options} -- sh -c '{script}'",
        "--allow", "@codex", *flags, **more)


# Before Linux 6.2 postern's own rules are all that holds, and a read-only command is refused.
CAN_NARROW = degraded.LANDLOCK_ABI >= 3


def test_bwrap_inside_writes_only_where_it_was_told_to(bwrap, workspace, isolation):
    result = bwrap('--bind "$PWD" "$PWD" --setenv A b', "echo $A > a; echo > /dev/null; touch ~/b")
    assert (workspace / "a").read_text() == "b\n"
    assert ("Permission denied" in result.stderr) == CAN_NARROW
    assert "rules replace it" in result.stderr and "rules" not in bwrap("", "true").stderr


@pytest.mark.parametrize("options", ["", '--bind /home /home --ro-bind "$PWD" "$PWD"',
                                     '--bind "$PWD" "$PWD" --remount-ro "$PWD"'])
def test_bwrap_inside_keeps_a_read_only_workspace_so(bwrap, workspace, options, isolation):
    file = write(workspace / "a", "as it was", 0o644)
    before = file.stat()
    result = bwrap(options, "cat a; true > a; chmod +x a; touch a b; mv a c")
    assert result.stdout == ("as it was" if CAN_NARROW else "")
    assert file.stat().st_ctime_ns == before.st_ctime_ns and os.listdir(workspace) == ["a"]


def test_bwrap_inside_takes_a_draft_for_the_workspace(bwrap, isolation):
    bwrap('--bind "$PWD" "$PWD"', "touch a && chmod +x a", "--draft").ok()
    refusal = "Read-only" if CAN_NARROW else "use postern run --read-only"
    assert refusal in bwrap("", "chmod -x a", "--draft").stderr


def test_bwrap_inside_refuses_what_it_cannot_do(bwrap, workspace):
    old = {"wrapper": degraded.WITHOUT_LANDLOCK}
    result = bwrap("--chdir /usr", f"touch {workspace}/a", **old)
    assert "--read-only" in result.stderr and not os.listdir(workspace)
    assert bwrap("", "echo ran", "--read-only", **old).ok() == "ran\n"
    assert "--overlay cannot be done" in bwrap("--overlay a b c", "true").stderr
