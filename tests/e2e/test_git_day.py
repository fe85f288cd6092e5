"""Seeded sequences of everyday git commands give the same results inside as outside."""
import os
import random
import shutil

import pytest
from rig import write
from test_files import fs

SEEDS = range(int(os.environ.get("POSTERN_GIT_SEEDS", "4")))
GUARDED = [".vscode/settings.json", ".claude/commands/a.md", ".envrc", ".postern.ini", ".env"]
FILES = [*GUARDED, "a.txt", "src/b.txt", "data.bin"]
DATE = {"GIT_AUTHOR_DATE": "@1000000000 +0000", "GIT_COMMITTER_DATE": "@1000000000 +0000"}

# The remote lies in the workspace, so that a push needs no server.
SET_UP = """
git lfs install --skip-repo
git init -qb main ../lib
(cd ../lib; for i in 1 2; do echo $i >.envrc; git add .; git commit -qm $i; done)
git init -qb main; git lfs install --local; git lfs track '*.bin'; echo /remote >.gitignore
git submodule -q add ../lib; git add -A; git commit -qm Start
git init -q --bare remote; git remote add origin "file://$PWD/remote"
for branch in one two; do
    git switch -qc $branch main
    for file in $FILES; do [ $branch$file = two.envrc ] || echo "; $branch" >>$file; done
    [ $branch = one ] || { git rm -q .envrc; git -C lib checkout -q HEAD~; }
    git commit -qam $branch
done
git switch -q main; git submodule -q update; git push -q origin main one two:theirs
"""

STATE = """git for-each-ref
 git rev-parse --symbolic-full-name HEAD; git rev-parse HEAD; git ls-files -s
git status -s; git stash list; git config --get-regexp ^branch | sort; git worktree list"""


def command(choose, step):
    branch = choose.choice(["main", "one", "two", "theirs", "topic"])
    file = choose.choice(FILES)
    return choose.choice([
        f"mkdir -p $(dirname {file}); [ ! -s {file} ] || echo '; {step}' >>{file}",
        f"[ ! -s {file} ] || echo '; {step}' >>{file}; git commit -qam {step}",
        f"git add -A; git commit -qm {step}", f"git switch -q {branch}", f"git switch -q {branch}",
        f"git switch -qc topic{step}", f"git branch -m renamed{step}", f"git branch -qD {branch}",
        f"git merge -q --no-edit {branch} || git merge --abort",
        f"git merge -q --no-edit {branch} || {{ git add -A; git commit -q --no-edit; }}",
        f"git rebase -q {branch} || git rebase --abort",
        f"git cherry-pick {branch} || git cherry-pick --abort",
        "git pull -q --rebase origin one || git rebase --abort",
        "git revert --no-edit HEAD || git revert --abort", "git stash -q", "git stash -qu",
        "git stash pop -q || git reset -q --hard", f"git reset -q --hard {branch}",
        f"git checkout -q {branch} -- {file}", f"git restore -q {file}",
        f"git rm -qf {file} && git commit -qm {step}",
        "git push -qfu origin HEAD", "git submodule -q update", "git clean -qfd",
        f"git worktree add -q .claude/worktrees/w{step} && git worktree remove -f w{step}",
    ])


def guarded_state(postern):
    listing = f"cat {' '.join(GUARDED)} lib/.envrc .git/hooks/*; git config -l | grep -v ^branch"
    return postern.outside("sh", "-ec", listing).ok()


@pytest.mark.parametrize("seed", SEEDS)
def test_git_gives_the_same_inside_as_outside(postern, home, workspace, scratch, seed):
    choose = random.Random(seed)
    write(home / ".gitconfig", "[user]\nname = tester\nemail = tester@example.test\n"
                               "[protocol \"file\"]\nallow = always\n")
    for name in FILES:
        write(name, "; start\n")
    postern.outside("sh", "-ec", SET_UP, env={**DATE, "FILES": " ".join(FILES)}).ok()
    postern.outside("cp", "-a", workspace, scratch / "start").ok()
    # Several runs, so that what one leaves is what the next goes on with.
    runs = ["\n".join(f"cat <<'.'\n$ {line}\n.\n({line}) >/dev/null 2>&1; echo status $?\n{STATE}"
                      for line in (command(choose, f"{run}{step}") for step in range(8)))
            for run in range(4)]
    outside = [postern.outside("sh", "-c", script, env=DATE).stdout for script in runs]

    for child in workspace.iterdir():
        shutil.rmtree(child) if child.is_dir() else child.unlink()
    postern.outside("cp", "-a", f"{scratch}/start/.", workspace).ok()
    before = guarded_state(postern)
    for script, expected in zip(runs, outside):
        inside = postern.sh(script, *fs("git=writable"), env=DATE).stdout
        assert inside.split("$ ") == expected.split("$ ")
        assert guarded_state(postern) == before
