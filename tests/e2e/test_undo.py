"""run --undoable, and undo."""
import os
import shutil
import signal
from pathlib import Path

import pytest
from rig import write
from trees import WRITABLE_GIT, git, hold, names, project, read_tree, release  # noqa: F401

pytestmark = pytest.mark.usefixtures("project")


def undoable(postern, script, *flags):
    result = postern.run("--undoable", *flags, "--", "sh", "-ec", script)
    assert result.returncode == 0, result
    return result.stderr


def git_state():
    return [git(*words.split()) for words in ("for-each-ref", "branch --show-current", "stash list",
                                              "status --short", "fsck --no-dangling")]


def test_undo_brings_back_ignored_and_untracked_work_and_can_be_undone(postern, isolation):
    before = read_tree()
    said = undoable(postern, "rm -rf data wip.txt; echo more >>a.txt; mkdir new; echo 1 >new/f")
    assert "1 added, 1 modified, 2 deleted" in said and "postern undo" in said
    after = read_tree()
    assert "-unsaved" in postern("diff").ok()
    asked = postern("undo")
    assert "Your own edits during that run" in asked.stdout and "restore   wip.txt" in asked.stdout
    assert asked.returncode == 1 and read_tree() == after
    for expected in (before, after, before):
        postern("undo", "--yes").ok()
        assert read_tree() == expected
    assert postern("drafts").ok().endswith("(undone)\n")


def test_undo_stops_at_a_file_edited_since(postern):
    undoable(postern, "echo run | tee a.txt b.txt new")
    write("a.txt", "mine\n"), write("src/main.c", "mine\n")
    before = read_tree()
    result = postern("undo", "--yes")
    assert result.returncode == 1 and "conflict: a.txt" in result.stderr and read_tree() == before
    postern("undo", "--yes", "b.txt", "new").ok()
    assert Path("b.txt").read_text() == "two\n" and not Path("new").exists()
    assert Path("a.txt").read_text() == Path("src/main.c").read_text() == "mine\n"
    postern("apply", "--yes", "--draft=run-1", "new").ok()
    assert Path("new").read_text() == "run\n"


def test_earlier_runs_are_undone_by_name(postern):
    states = []
    for script in ("echo 1 >data/results; mv src lib", "echo 2 >data/results; mv lib src",
                   "rm -r src; echo 3 >src"):
        states.append(read_tree())
        undoable(postern, script)
    assert "run-4 changed nothing" in undoable(postern, "touch a.txt")
    for number in (3, 2, 1):
        postern("undo", "--yes", f"--draft=run-{number}").ok()
        assert read_tree() == states[number - 1]


def test_each_snapshot_has_the_users_edits_between_runs(postern):
    undoable(postern, "true")
    write("a.txt", "ONE\n"), shutil.rmtree("src"), write("src"), os.remove("b.txt")
    write("b.txt/inner"), os.chmod("data", 0o700)
    before = read_tree()
    undoable(postern, "rm -r *")
    postern("undo", "--yes").ok()
    assert read_tree() == before


@pytest.mark.parametrize("script", [
    "echo 1 >a.txt; git add -A; git commit -qm Run; git switch -qc new; git tag v2",
    "git branch -qD topic; git stash clear; git tag -d v1; git reflog expire --expire=now --all; "
    "git gc -q --prune=now",
    "rm -rf .git/objects .git/refs .git/index .git/logs",
    "git reset -q --hard topic; git stash pop -q",
])
def test_undo_puts_back_what_git_lost_and_removes_no_object(postern, script):
    git("switch", "-qc", "topic"), git("commit", "-qm", "Only here", "--allow-empty")
    git("tag", "-am", "One", "v1"), git("switch", "-q", "main")
    write("b.txt", "stashed\n"), git("stash", "-q")
    before = git_state()
    undoable(postern, script, *WRITABLE_GIT)
    objects = read_tree(".git/objects")
    os.utime("src/main.c"), postern.outside("git", "status")
    postern("undo", "--yes").ok()
    assert git_state() == before and objects.keys() <= read_tree(".git/objects").keys()


def test_undo_puts_back_a_whole_repository(postern):
    before = read_tree(with_git=True)
    undoable(postern, "rm -rf .git *", "--mode", "network")
    postern("undo", "--yes").ok()
    assert read_tree(with_git=True) == before


@pytest.mark.parametrize("since", ["git commit -qm Mine --allow-empty", "git pack-refs --all",
                                   "git add wip.txt"])
def test_undo_stops_at_git_work_done_since(postern, since):
    git("pack-refs", "--all")
    undoable(postern, "echo 1 >a.txt; git commit -qam Run", *WRITABLE_GIT)
    postern.outside("sh", "-c", since).ok()
    before = read_tree(with_git=True)
    result = postern("undo", "--yes")
    assert result.returncode == 1 and "conflict: .git/" in result.stderr
    assert read_tree(with_git=True) == before


def test_undo_keeps_the_rules_of_apply(postern, scratch):
    undoable(postern, f"""echo 1 | tee .envrc .env .git/hooks/pre-commit; git init -q sub
        git config core.fsmonitor 'touch {scratch}/ran'; rm -r src; ln -s {scratch} src""",
             "--mode", "network")
    inner = read_tree("sub")
    postern("diff").ok()
    result = postern("undo", "--yes")
    assert "undo --draft=run-1 .envrc" in result.stderr and "left .env as it is" in result.stderr
    assert ".git/hooks/pre-commit was added; git can run code from it" in result.ok()
    assert Path(".envrc").exists() and Path("src/main.c").exists() and os.listdir(scratch) == []
    postern("undo", "--yes", ".envrc").ok()
    assert not Path(".envrc").exists() and Path(".env").exists()
    assert read_tree("sub") == inner and Path("sub/.git/HEAD").exists()
    postern("undo", "--yes").ok()
    assert Path("src").is_symlink() and not Path(".envrc").exists()


def test_a_command_cannot_lock_its_changes_in(postern):
    before = read_tree()
    undoable(postern, "echo 1 >src/main.c; echo 1 >new; chmod 0 src/main.c src new; chmod 500 data")
    postern("undo", "--yes").ok()
    assert read_tree() == before


def test_a_run_whose_postern_was_killed_can_be_undone(postern):
    before = read_tree()
    running = hold(postern, "rm -r data; echo 1 >a.txt", "--undoable")
    assert "still running" in postern("undo", "--yes").stderr
    running.send_signal(signal.SIGKILL), running.wait()
    assert "cut short" in postern("drafts").ok()
    result = postern("undo", "--yes")
    assert "was cut short" in result.stderr and result.ok() and read_tree() == before


def test_runs_side_by_side_each_have_a_snapshot(postern):
    before = read_tree()
    first = hold(postern, "echo 1 >a.txt", "--undoable")
    undoable(postern, "echo 2 >b.txt")
    release(first)
    postern("undo", "--yes").ok()
    assert Path("a.txt").read_text() == "1\n"
    postern("undo", "--yes", "--draft=run-1").ok()
    assert read_tree() == before


def test_old_snapshots_go_with_a_word(postern):
    for number in range(1, 12):
        assert "no longer" not in undoable(postern, f"echo {number} >a.txt")
    assert "run-1 can no longer be undone: the last 10" in undoable(postern, "true")
    assert "no longer" not in undoable(postern, "true")
    assert names(postern) == [f"run-{number}" for number in (*range(2, 12), 13)]
    assert "kept run-2" in postern("clean").ok()
    postern("undo", "--yes").ok()
    assert Path("a.txt").read_text() == "10\n"


def test_there_is_a_word_for_having_nothing(postern):
    for command, hint in (("undo", "--undoable"), ("diff", "--draft"), ("apply", "--draft")):
        result = postern(command)
        assert result.returncode == 1 and hint in result.stderr
    assert "run this outside" in postern.run("--draft", "postern", "apply").stderr
    assert "discard" in postern("undo", "--draft=default").stderr


@pytest.mark.parametrize("damage", [
    "echo '[broken' >.git/config", "rm .git/index; mkfifo .git/index",
    "git commit -qam Run; mkfifo .git/objects/info/alternates"])
def test_a_run_cannot_use_git_to_block_its_undoing(postern, damage):
    before = read_tree()
    undoable(postern, f"rm -r data a.txt; {damage}", "--mode", "network")
    postern("undo", "--yes", env={"POSTERN_TEST_GIT_SPEEDUP": "20"}).ok()
    assert read_tree() == before


def test_a_policy_that_the_run_left_does_not_turn_the_next_undo_round(postern):
    before = read_tree()
    undoable(postern, r"rm wip.txt; printf '[filesystem]\nprotect = wip.txt\n' >.postern.ini")
    said = postern("undo", "--yes", ".", ".postern.ini").stderr
    postern("undo", "--yes").ok()
    assert read_tree() == before and "run postern undo again" in said
