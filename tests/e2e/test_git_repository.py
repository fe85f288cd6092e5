"""A repository's own config, its worktrees and git-lfs, from inside a sandbox."""
import os

import pytest
from rig import wait_for, write
from test_files import fs, hold

WRITABLE = fs("git=writable")


@pytest.fixture
def git(postern, home):
    """Runs a script outside. The workspace has one commit, and a remote that lies within it."""
    def outside(script):
        return postern.outside("sh", "-ec", script).ok()
    write(home / ".gitconfig", "[user]\nname = tester\nemail = tester@example.test\n")
    outside("git init -qb main; echo /remote >.gitignore; git add .; git commit -qm Start; "
            "git init -q --bare remote; git remote add origin ./remote; "
            "git push -q origin main main:theirs")
    return outside


def tracking(git):
    return git("git config --get-regexp ^branch || :").splitlines()


def test_tracking_reaches_the_host(postern, git):
    result = postern.sh("set -e; git switch -qc a; git push -qu origin a; git branch -m b; "
                        "git switch -q theirs; git switch -qc c -t main; git switch -q main; "
                        "git branch -qD c", *WRITABLE)
    assert result.returncode == 0 and result.stderr.count("\n") == 1
    assert tracking(git) == ["branch.b.remote origin", "branch.b.merge refs/heads/a",
                             "branch.theirs.remote origin", "branch.theirs.merge refs/heads/theirs"]
    postern.run(*WRITABLE, "git", "branch", "-qD", "b").ok()
    assert len(tracking(git)) == 2


@pytest.mark.parametrize("key, value", [
    ("core.fsmonitor", "./x"), ("include.path", "../x"), ("remote.origin.url", "ext::x"),
    ("branch.main.remote", "ext::x"), ("branch.main.pushremote", "https://a.test/x"),
    ("branch.main.merge", "--upload-pack=x"), ("branch.main.rebase", "interactive"),
    ("branch.main.mergeoptions", "-s x"), ("branch.remote", "origin")])
def test_any_other_key_holds_inside_and_is_named_and_dropped(postern, git, key, value):
    before = git("cat .git/config")
    result = postern.sh(f"git config -- {key} '{value}'; git config {key}", *WRITABLE)
    assert result.ok() == f"{value}\n" and f"is kept: {key}\n" in result.stderr
    assert git("cat .git/config") == before == postern.sh("cat .git/config", *WRITABLE).ok()


def test_a_second_value_is_not_carried_over(postern, git):
    postern.sh("git config --add branch.main.remote x; git config --add branch.main.remote origin",
               *WRITABLE).ok()
    assert tracking(git) == []


@pytest.mark.parametrize("script", [
    "echo '[' >>$c", "rm $c; mkfifo $c", "ln -sf ~/.gitconfig $c",
    "chmod 0 $(dirname $c)", "touch .git/config.lock; echo '#' >>$c"])
def test_a_broken_copy_is_dropped_and_the_next_run_starts_afresh(postern, git, script):
    before = git("cat .git/config")
    result = postern.sh(f"c=$(readlink -f .git/config); {script}", *WRITABLE)
    assert result.returncode == 0 and "is dropped" in result.stderr
    assert git("cat .git/config") == before == postern.sh("cat .git/config", *WRITABLE).ok()


def test_the_config_follows_both_ways_during_a_run(postern, git):
    ask, inode = hold(postern, *WRITABLE), os.stat(".git/config").st_ino
    ask("git branch -qu origin/main")
    wait_for(lambda: len(tracking(git)) == 2)
    assert os.stat(".git/config").st_ino == inode  # a new file would be unguarded for a moment
    git("git config user.name Outside")
    wait_for(lambda: ask("git config user.name") == "Outside")


def test_256_changes_are_carried_over_at_once(postern, git):
    script = "for i in $(seq %d); do echo \"[branch \\\"b$i\\\"] remote = .\"; done >x; "
    result = postern.sh(script % 257 + "cat x >>.git/config", *WRITABLE)
    assert len(tracking(git)) == 256 and "is kept: branch.b257.remote" in result.stderr
    result = postern.sh(script % 4096 + "cat x >>.git/config", *WRITABLE)
    assert len(tracking(git)) == 256 and "more than 4096 settings" in result.stderr


def test_a_worktree_may_be_added_in_an_agents_folder(postern, git):
    write(".claude/settings.json", "{}")
    postern.run(*WRITABLE, "true").ok()
    assert os.listdir(".claude") == ["settings.json"]
    result = postern.sh("set -e; git worktree add -q .claude/worktrees/a; git worktree add -q b; "
                        "cd .claude/worktrees/a; git commit -qm x --allow-empty; cd ../..; "
                        "! touch settings.json && ! touch new", *WRITABLE)
    assert result.returncode == 0 and "postern: moved" not in result.stderr
    assert "is new" not in result.stderr
    assert git("git -C .claude/worktrees/a log --format=%s") == "x\nStart\n"
    again = "cd .claude/worktrees/a; git commit -qm y --allow-empty && ! echo >.git"
    postern.sh(again, *WRITABLE).ok()


def test_an_agents_worktrees_are_real_though_its_folder_is_a_private_copy(postern, git):
    write(".claude/settings.json", "{}")
    git("git add -A; git commit -qm x")
    for name in "ab":
        result = postern.run(*WRITABLE, "git", "worktree", "add", "-q", f".claude/worktrees/{name}")
        assert result.returncode == 0 and result.stderr.count("postern:") == 1
        assert git(f"git -C .claude/worktrees/{name} status -s") == ""
    result = postern.sh("git worktree add -q c; echo >c/.claude/settings.json", *WRITABLE)
    assert "c/.claude is new" in result.stderr


@pytest.mark.parametrize("script, moved", [
    ("echo 'gitdir: ../../../evil' >$tree/.git", ".claude/worktrees/a/.git"),
    ("rm $tree/.git; cp -r evil $tree/.git", ".claude/worktrees/a/.git"),
    ("mkdir $tree-2; echo 'gitdir: ../../../evil' >$tree-2/.git", ".claude/worktrees/a-2/.git"),
    ("echo ../../../evil >$own/commondir", ".git/worktrees/a/commondir"),
    ("ln -s .git link; echo ../../../link >$own/commondir", ".git/worktrees/a/commondir"),
    ("rm $own/commondir; cp -r evil/* $own", None),
    ("cp evil/config $own/config.worktree", ".git/worktrees/a/config.worktree")])
def test_what_git_would_not_have_written_in_a_worktree_is_moved_aside(postern, git, script, moved):
    write(".claude/settings.json", "{}")
    git("git config extensions.worktreeConfig true")
    result = postern.sh("set -e; tree=.claude/worktrees/a own=.git/worktrees/a; git worktree add "
                        "-q $tree; git init -q --bare evil; git -C evil config core.bare false; "
                        f"git -C evil config planted.key 1; {script}", *WRITABLE)
    assert result.returncode == 0 and (moved is None or f"/{moved} aside" in result.stderr)
    assert git("for t in .claude/worktrees/*; do git -C $t config planted.key || :; done") == ""


@pytest.mark.parametrize("name", [".gitmodules", "dotfiles/.zshrc"])
def test_an_edit_to_a_file_that_tools_obey_is_reported(postern, git, name):
    write(name, "# a\n")
    assert postern.sh(f"touch {name}").stderr == ""
    assert f"{name} has changed" in postern.sh(f"echo '# b' >{name}").stderr


def test_reading_commands_work_with_lfs_under_the_default_policy(postern, git):
    git("git lfs install; git lfs track '*.bin'; echo one >a.bin; echo two >b.bin; git add -A; "
        "git commit -qm x; touch a.bin; echo owt >b.bin")
    stored = git("find .git/lfs -type f")
    script = ("git status -s; git diff --stat; git lfs ls-files; "
              "git cat-file --filters HEAD:b.bin; git log -p -1 --format=")
    inside = postern.sh(f"set -e; {script}").ok()
    assert git("find .git/lfs -type f") == stored and inside == git(script)
    assert inside.startswith(" M b.bin\n")
