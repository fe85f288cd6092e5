"""What a command leaves in a writable .git, and the user's next git would act on."""
import os
from pathlib import Path

import pytest
from rig import write
from trees import WRITABLE_GIT, git, project  # noqa: F401

pytestmark = pytest.mark.usefixtures("project")


def run(postern, script):
    result = postern.sh(f"set -e; {script}", *WRITABLE_GIT)
    assert result.returncode == 0, result
    return result.stderr.partition("\n")[2]  # The first line says that git is writable.


@pytest.mark.parametrize("plant", [
    "ln -sf $OUT/file .git/logs/HEAD",
    "ln -sf $OUT/file .git/COMMIT_EDITMSG",
    "ln -sf $OUT/file .git/logs/HEAD; chmod 300 .git/logs",
    "rm -r .git/logs/refs; ln -s $OUT .git/logs/refs",
    "rm -r .git/logs/refs; mv earlier .git/logs/refs",
    "for n in $(seq 0 255); do n=.git/objects/$(printf %02x $n); [ -e $n ] || ln -s $OUT $n; done"])
def test_git_outside_writes_through_no_link_that_a_command_left(postern, home, plant):
    write(home / "out/file", "mine\n")
    os.makedirs("earlier/heads")
    os.symlink(home / "out/file", "earlier/heads/main")
    said = run(postern, f"OUT={home}/out; {plant}")
    git("commit", "-q", "--allow-empty", "-m", "Mine")
    assert os.listdir(home / "out") == ["file"] and (home / "out/file").read_text() == "mine\n"
    assert "removed the new link .git/" in said


def test_links_of_the_users_stay(postern, home):
    (home / "cache").mkdir()
    os.symlink(home / "cache", ".git/rr-cache")
    os.symlink("../../a.txt", ".git/hooks/post-merge")
    assert run(postern, "git commit -q --allow-empty -m x; git gc -q") == ""
    assert os.path.islink(".git/rr-cache") and os.path.islink(".git/hooks/post-merge")


@pytest.mark.parametrize("script, name", [
    ("git rebase -q --root -x false -x ./mine || :", "rebase-merge/git-rebase-todo"),
    ("git rebase -q --root -x false -s x/../../mine || :", "rebase-merge/strategy"),
    ("echo /elsewhere/objects >.git/objects/info/alternates", "objects/info/alternates"),
    ("git clone -q --bare . .git/modules/lib", "modules/lib/config")])
def test_a_file_that_git_outside_would_obey_is_named(postern, script, name):
    assert f".git/{name} " in run(postern, script)
    assert ".git/" not in run(postern, "true")


def test_a_rebase_that_runs_nothing_is_not_named(postern):
    script = "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi --root; test -d .git/rebase-merge"
    assert "postern" not in run(postern, script)


def test_links_in_the_work_trees_of_a_bare_repository_stay(postern, home):
    git("clone", "-q", "--bare", ".", home / "bare.git")
    git("worktree", "add", "-q", "main", cwd=home / "bare.git")
    os.chdir(home / "bare.git/main")
    said = run(postern, "ln -s a.txt link; ln -s /elsewhere ../worktrees/main/COMMIT_EDITMSG")
    assert os.path.islink("link") and "worktrees/main/COMMIT_EDITMSG, since" in said


def test_16384_folders_of_a_repository_are_searched(postern):
    searched = [path for path in Path(".git").glob("**")
                if path.name not in ("hooks", "branches") and len(path.name) != 2]
    for number in range(16384 - len(searched)):
        os.mkdir(f".git/info/n{number:02}")
    assert run(postern, "true") == ""
    assert "could not be searched to its end" in run(postern, "mkdir .git/info/more")
