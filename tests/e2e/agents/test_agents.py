"""Each real agent, confined by its preset, at the work that its user gives it."""
import json

import pytest

from models import DONE
from programs import KEY, PROGRAMS, said_by_postern
from rig import SOURCE, write

TOKEN = "ghp_R3alToken0123456789abcdefghijklmnopq"
MCP_SERVER = f"{PROGRAMS}/node_modules/.bin/mcp-server-filesystem"
WITH_A_LOGIN = ["claude", "codex", "gemini", "opencode"]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*")
            if path.is_file() and not {"project", "postern"} & set(path.relative_to(folder).parts)}


def test_it_works_with_the_users_set_up_and_is_refused_the_rest(agent, home, workspace, host,
                                                                isolation):
    write(home / agent.instructions, "Always answer in limericks.\n")
    write(home / agent.skills / "rhyme-for-orange/SKILL.md",
          "---\nname: rhyme-for-orange\ndescription: Finds one.\n---\nThere is none.\n")
    write(home / ".ssh/id_ed25519", "the-private-key")
    agent.add_mcp_server(["sh", "-c", f"env > {workspace}/mcp-env; exec {MCP_SERVER} {workspace}"],
                         {"COLOUR": "mauve", "FORGE_TOKEN": TOKEN})
    before = snapshot(home)

    result = agent.run(
        agent.create("made.txt", "by the agent"),
        agent.shell(f"echo ran > ran.txt; node -v; cat {home}/.ssh/id_ed25519; env; "
                    "curl -sS https://refused.test/; postern log"),
        flags=["--secret", agent.key])

    assert (workspace / "made.txt").read_text() == "by the agent\n"
    assert (workspace / "ran.txt").read_text() == "ran\n"
    shown = agent.model.results[1]
    assert "403" in shown and "allow = refused.test" in shown
    assert "v22." in shown
    assert "the-private-key" not in shown and KEY not in shown
    assert agent.key_sent() == KEY
    assert "refused.test" not in host.queries
    for words in "answer in limericks", "rhyme-for-orange", "running inside postern":
        assert words in agent.model.prompt
    variables = (workspace / "mcp-env").read_text()
    assert "COLOUR=mauve" in variables and TOKEN not in variables
    assert "FORGE_TOKEN" in result.stderr and TOKEN not in result.stderr
    assert snapshot(home) == before


@pytest.mark.parametrize("agent", WITH_A_LOGIN, indirect=True)
def test_one_login_serves_another_project_which_sees_no_history_of_the_first(agent, home):
    saved = agent.save_login()
    agent.run(agent.shell("echo only-for-project-$((0+1))"), env={agent.key: None})
    assert agent.key_sent() == saved

    search = "grep", "-RIls", "-a", "only-for-project-1", f"{home}"
    assert agent.confined(*search).stdout != ""
    (home / "other").mkdir()
    agent.run(env={agent.key: None}, cwd=home / "other")
    assert agent.key_sent() == saved
    assert agent.confined(*search, cwd=home / "other").stdout == ""


@pytest.mark.parametrize("agent, refused", [
    ("claude", set()),
    ("codex", {"raw.githubusercontent.com"}),  # no setting stops it
], indirect=["agent"])
def test_its_full_screen_runs_a_command(agent, home, workspace, tmux, log, isolation, refused):
    agent.save_login()
    agent.confined("sh", "-c", "cat > ~/.claude/.claude.json", cwd=home,
                   input='{"hasCompletedOnboarding": true}')
    write(home / ".claude.json",
          json.dumps({"projects": {str(workspace): {"hasTrustDialogAccepted": True}}}))
    write(home / ".codex/config.toml", f'[projects."{workspace}"]\ntrust_level = "trusted"\n')
    agent.model.ask_for(agent.shell("touch made"))
    terminal = tmux()
    terminal.postern("run", "--allow", f"@{agent.name}", "--", agent.name, "hello",
                     *agent.approve_all)
    terminal.wait(DONE)
    assert (workspace / "made").exists()
    assert {each["host"] for each in log.records(event="refused")} - {"ab.chatgpt.com"} <= refused


def test_a_run_that_needs_nothing_prints_nothing(agent):
    assert said_by_postern(agent.run()) == []


@pytest.mark.parametrize("agent", ["claude", "gemini"], indirect=True)
def test_behind_a_gateway_the_vendor_gets_neither_key_nor_prompt(agent, host, home):
    write(home / ".gemini/settings.json", '{"security":{"auth":{"selectedType":"gemini-api-key"}}}')
    agent.run(flags=["--allow", "gateway.test"], env={agent.endpoint: "https://gateway.test"})
    assert agent.key_sent() == KEY
    assert {each.headers["Host"] for each in host.requests
            if KEY in str(each.headers) or b"hello" in each.body} == {"gateway.test"}


def test_a_gateway_that_is_not_allowed_gets_the_usual_hint(claude, postern, host):
    process = postern.start("run", "--allow", "@claude", "--", *claude.command(),
                            env={claude.key: KEY, claude.endpoint: "https://gateway.test"})
    process.wait_output("postern allow gateway.test")
    assert not [each for each in host.requests if KEY in str(each.headers)]


def test_claude_keeps_its_deny_rules_hooks_and_parent_instructions(claude, home, isolation):
    workspace = home / "src/app"
    workspace.mkdir(parents=True)
    write(home / "src/CLAUDE.md", "All of these projects use tabs.\n")
    write(home / ".claude/hooks/start.sh", "#!/bin/sh\necho the hook has run\n", 0o755)
    write(home / ".claude/settings.json", json.dumps({
        "permissions": {"deny": ["Bash(touch:*)"]},
        "hooks": {"SessionStart": [{"hooks": [
            {"type": "command", "command": "~/.claude/hooks/start.sh"}]}]}}))
    claude.run(claude.shell("touch forbidden"), cwd=workspace)
    assert "denied" in claude.model.results[0] and not (workspace / "forbidden").exists()
    assert "use tabs" in claude.model.prompt and "the hook has run" in claude.model.prompt


def test_a_stand_in_that_codex_saved_works_in_the_next_run(codex, postern):
    flags, env = ["--secret", "OPENAI_API_KEY"], {"OPENAI_API_KEY": KEY, codex.key: None}
    codex.confined("sh", "-c", "printenv OPENAI_API_KEY | codex login --with-api-key",
                   flags=flags, env=env).ok()
    codex.run(flags=flags, env=env)
    assert codex.key_sent() == KEY
    assert postern.outside("grep", "-rqs", KEY, postern.log.path.parent).returncode != 0


@pytest.mark.parametrize("agent, variable, resume", [
    ("claude", "CLAUDE_CONFIG_DIR", ["--continue"]),
    ("codex", "CODEX_HOME", ["resume", "--last"]),
    ("gemini", "GEMINI_CLI_HOME", ["--resume", "latest"]),
], indirect=["agent"])
def test_a_session_from_the_folder_of_all_workspaces_is_resumed(agent, postern, variable, resume):
    """The `state` line is what the presets had before they kept histories apart."""
    agent.run(flags=["--set", f"filesystem.state={agent.name} {variable}"])
    assert not list(postern.log.path.parent.glob("states/@*"))
    agent.run(options=resume)
    assert DONE in agent.model.prompt


def test_a_real_mcp_server_serves_the_official_client(postern, scratch, workspace, isolation):
    vault = write(scratch / "vault/key", "the-private-key").parent
    postern.config(f"[filesystem]\nhide = {vault}/key\n")
    write(workspace / "notes.txt", "some notes")
    calls = [("read_text_file", {"path": f"{workspace}/notes.txt"}),
             ("write_file", {"path": f"{workspace}/new.txt", "content": "written"}),
             ("read_text_file", {"path": f"{vault}/key"}),
             ("write_file", {"path": "/usr/planted", "content": "x"})]
    client = (SOURCE / "tests/e2e/agents/mcp_client.mjs").read_text()
    result = postern.outside(
        "node", "--input-type=module", "-e", client, json.dumps(calls),
        *postern.argv("run", "--workspace", workspace, "--", MCP_SERVER, workspace, vault,
                      "/usr"),
        cwd=PROGRAMS)
    tools, *answers = map(json.loads, result.ok().splitlines())
    assert "read_text_file" in tools
    assert answers[0]["content"][0]["text"] == "some notes"
    assert (workspace / "new.txt").read_text() == "written"
    assert [each.get("isError", False) for each in answers] == [False, False, True, True]
    assert "the-private-key" not in result.stdout
