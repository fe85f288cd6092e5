"""Agents that have a sandbox of their own still run their commands, and ask what they asked."""
import json

import pytest

import degraded
from programs import said_by_postern
from rig import write


def test_codex_writes_the_workspace_and_the_user_is_told_once(codex, workspace, isolation):
    options = "-s", "workspace-write"
    result = codex.run(codex.shell("echo one > a; touch ~/b"), codex.shell("echo two >> a"),
                       options=options)
    assert (workspace / "a").read_text() == "one\ntwo\n"
    assert "Permission denied" in codex.model.results[0]
    assert sum("rules replace" in line for line in said_by_postern(result)) == 1
    assert "rules replace" not in codex.run(codex.shell("true"), options=options).stderr


def test_a_read_only_codex_reads_and_changes_nothing(codex, workspace, isolation):
    file = write(workspace / "a", "as it was\n", 0o644)
    codex.run(codex.shell("cat a; echo x > a; chmod +x a; rm a; touch b"), codex.create("c", "x"),
              options=["-s", "read-only"])
    assert "as it was" in codex.model.results[0]
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("as it was\n", 0o644)
    assert sorted(each.name for each in workspace.iterdir()) == [".git", "a"]


def test_without_landlock_a_read_only_codex_is_refused_its_commands(codex, workspace):
    codex.run(codex.shell("touch a"), options=["-s", "read-only"],
              wrapper=degraded.WITHOUT_LANDLOCK)
    assert "--read-only" in codex.model.results[0] and not (workspace / "a").exists()
    codex.run(codex.shell("touch a"), options=["-s", "workspace-write"],
              wrapper=degraded.WITHOUT_LANDLOCK)
    assert (workspace / "a").exists()


@pytest.mark.parametrize("file", ["~/.claude/settings.json", ".claude/settings.local.json"])
def test_claude_with_its_sandbox_on_runs_what_it_need_not_ask_about(claude, home, workspace, file,
                                                                    isolation):
    write(workspace / file.replace("~", str(home)), json.dumps(
        {"sandbox": {"enabled": True, "autoAllowBashIfSandboxed": True,
                     "network": {"allowedDomains": ["a.test", "b.test"]}}}))
    claude.run(claude.shell("touch made; curl -sS https://a.test/ https://b.test/"), options=[],
               flags=["--allow", "a.test"])
    assert (workspace / "made").exists(), claude.model.results
    assert "hello from a.test" in claude.model.results[0]
    assert "hello from b.test" not in claude.model.results[0]


def test_claude_with_its_sandbox_on_still_asks_what_it_asked(claude, home, workspace):
    write(home / ".claude/settings.json", json.dumps(
        {"sandbox": {"enabled": True, "autoAllowBashIfSandboxed": False}}))
    claude.run(claude.shell("touch made"), options=[])
    assert "approval" in claude.model.results[0] and not (workspace / "made").exists()


@pytest.mark.parametrize("settings", [{"tools": {"sandbox": "docker"}},
                                      {"security": {"toolSandboxing": True}}])
def test_gemini_with_either_sandbox_on_runs_its_commands(gemini, home, workspace, settings):
    write(home / ".gemini/settings.json", json.dumps(settings))
    gemini.run(gemini.shell("touch made"))
    assert (workspace / "made").exists(), gemini.model.results
