"""How a draft's commits reach the real repository, and what never does."""
import hashlib
import os
from pathlib import Path

import pytest
from rig import write
from trees import commit, copy_of, git, names, project, read_tree  # noqa: F401

pytestmark = pytest.mark.usefixtures("project")
EDIT = "echo draft >a.txt; git commit -qam Edit"


def draft(postern, script, **options):
    return postern.run("--draft", "--", "sh", "-ec", script, **options).ok().strip()


def refs():
    return dict(line.split() for line in
                git("for-each-ref", "--format=%(refname) %(objectname)").splitlines())


def status():
    return git("status", "--short").splitlines()


def test_commits_arrive_without_hooks_or_config(postern, isolation):
    config = Path(".git/config").read_text()
    tip = draft(postern, f"""
        printf '#!/bin/sh\\necho hooked >b.txt' >.git/hooks/post-commit; chmod +x .git/hooks/*
        git config alias.x status; git mv src lib; {EDIT}; git gc -q; git rev-parse HEAD""")
    write("staged"), git("add", "staged")
    result = postern("apply", "--yes")
    assert "hooks and config never arrive" in result.ok() and names(postern) == []
    assert refs() == {"refs/heads/main": tip} and git("fsck", "--strict") == ""
    assert status() == [" M b.txt", "A  staged", "?? wip.txt"]
    assert Path(".git/config").read_text() == config and not Path(".git/hooks/post-commit").exists()


@pytest.mark.parametrize("switch, head", [("switch -qc topic", "topic"),
                                          ("switch -q --detach", "HEAD")])
def test_head_and_the_index_follow_the_draft(postern, switch, head):
    start = git("rev-parse", "HEAD")
    tip = draft(postern, f"git {switch}; {EDIT}; git rev-parse HEAD")
    postern("apply", "--yes").ok()
    assert git("rev-parse", "--abbrev-ref", "HEAD") == head and status() == ["?? wip.txt"]
    assert git("rev-parse", "HEAD", "main").split() == [tip, start]


def test_head_stays_where_the_user_has_switched(postern):
    tip = draft(postern, f"git switch -qc topic; {EDIT}; git rev-parse HEAD")
    git("switch", "-qc", "mine")
    assert "you have switched too" in postern("apply", "--yes").ok()
    assert git("branch", "--show-current") == "mine" and refs()["refs/heads/topic"] == tip
    assert status() == [" M a.txt", "?? wip.txt"]


@pytest.mark.parametrize("inside, outside, branch, why", [
    ("git commit -q --amend --allow-empty -m Other", "true", "main", "rewritten"),
    ("git reset -q --soft HEAD~", "true", "main", "rewritten"),
    (EDIT, "git commit -qm Mine --allow-empty", "main", "moved here too"),
    ("git branch -f old main", "git branch -D old", "old", "deleted it"),
    ("git branch -f old main", "git worktree add ../other old", "old", "another worktree"),
    ("git branch new/x", "git branch new", "new/x", "clashes"),
])
def test_a_branch_moves_only_forward(postern, inside, outside, branch, why):
    git("branch", "old"), git("commit", "-qm", "Second", "--allow-empty")
    tip = draft(postern, f"{inside}; git rev-parse {branch}")
    postern.outside("sh", "-c", outside).ok()
    before, parked = refs(), f"refs/postern/default/heads/{branch}"
    output = postern("apply", "--yes").ok()
    assert why in output and parked in output
    assert refs() == {**before, parked: tip} and names(postern) == []


def test_tags_and_stashes_arrive_aside_and_replace_nothing(postern):
    git("branch", "old")
    write("b.txt", "mine\n"), git("stash", "-q")
    before = refs()
    tag, older, newer = draft(postern, """git tag -am One v1; git branch -qD old
        for n in 1 2; do echo $n >a.txt; git stash -q; done
        git rev-parse v1 stash@{1} stash""").split()
    assert "branch old: deleted" in postern("apply", "--yes").ok()
    arrived = {"refs/postern/default/tags/v1": tag, "refs/postern/default/stash": newer,
               "refs/postern/default/stash-2": older}
    assert refs() == {**before, **arrived}
    second = draft(postern, "git tag -am Two v1; git rev-parse v1")
    postern("apply", "--yes").ok()
    assert refs() == {**before, **arrived, f"refs/postern/default/{second[:10]}/tags/v1": second}


@pytest.mark.parametrize("switch", ["", "git switch -qc topic;"])
def test_a_branch_that_changes_a_guarded_path_waits(postern, switch):
    before = refs()
    tip = draft(postern, f"""{switch} echo evil >.envrc; git add .envrc; git commit -qm Add
        git rm -q .envrc; {EDIT}; git rev-parse HEAD""")
    assert "! it changes .envrc" in postern("diff").ok()
    for _ in range(2):
        assert "apply --draft=default .envrc" in postern("apply", "--yes").stderr
        assert refs() == before and git("branch", "--show-current") == "main"
    postern("apply", "--yes", ".envrc").ok()
    assert git("rev-parse", "HEAD") == tip and status() == ["?? wip.txt"] and names(postern) == []


def test_naming_a_file_moves_no_branch(postern):
    before = refs()
    tip = draft(postern, f"echo 1 >b.txt; {EDIT}; git rev-parse HEAD")
    postern("apply", "--yes", "a.txt").ok()
    assert refs() == before
    postern("apply", "--yes").ok()
    assert git("rev-parse", "HEAD") == tip and status() == ["?? wip.txt"]


def test_a_draft_goes_on_after_its_commits_have_arrived(postern):
    draft(postern, f"{EDIT}; echo 1 >.envrc")
    postern("apply", "--yes").ok()
    assert "branch" not in postern("diff").ok()
    tip = draft(postern, "echo again >a.txt; git commit -qam Again; rm .envrc; git rev-parse HEAD")
    postern("apply", "--yes").ok()
    assert refs() == {"refs/heads/main": tip} and status() == ["?? wip.txt"]


def test_what_the_user_has_staged_since_is_a_conflict(postern):
    write("b.txt", "staged before\n"), git("add", "b.txt")
    draft(postern, f"echo draft >b.txt; {EDIT}")
    write("a.txt", "staged since\n"), git("add", "a.txt"), write("a.txt", "one\n")
    result = postern("apply", "--yes")
    assert result.returncode == 1 and "conflict: a.txt: you have staged" in result.stderr
    git("restore", "--staged", "a.txt")
    postern("apply", "--yes").ok()
    assert status() == ["?? wip.txt"]


FORGERIES = {
    "a tree that holds a .git": """blob=$(echo x | git hash-object -w --stdin)
        tree=$(printf "100644 blob $blob\\t.git\\n" | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m Bad $tree)""",
    "an object under another's name": f"""{EDIT}
        file() {{ echo .git/objects/$(echo $1 | sed 's|..|&/|'); }}
        cp -f $(file $(echo other | git hash-object -w --stdin)) $(file $(git rev-parse :a.txt))""",
    "a commit from alternates": """echo $OTHER/objects >.git/objects/info/alternates
        echo $SECRET >.git/refs/heads/stolen""",
    "a commit through a link": """short=$(echo $SECRET | cut -c-2); rm -rf .git/objects/pack
        ln -s $OTHER/objects/pack .git/objects/pack; echo $SECRET >.git/refs/heads/stolen""",
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_objects_are_checked_as_a_strangers(postern, home, forgery):
    other = home / "private"
    git("init", "-q", other), git("commit", "-qm", "Secret", "--allow-empty", cwd=other)
    git("gc", "-q", cwd=other)
    draft(postern, f"OTHER={other}/.git SECRET={git('rev-parse', 'HEAD', cwd=other)}\n"
                   f"echo 1 >new; {FORGERIES[forgery]}")
    before = read_tree(with_git=True)
    result = postern("apply", "--yes")
    assert result.returncode == 1 and "could not be checked" in result.stderr
    assert read_tree(with_git=True) == before and "cannot arrive" in postern("diff").ok()
    assert "is kept" in postern("apply", "--yes", "new").ok() and Path("new").exists()


def test_nothing_outside_obeys_the_drafts_config_attributes_or_hooks(postern, scratch):
    spy = write(scratch / "spy", f"#!/bin/sh\ntouch {scratch}/ran\ncat\n", 0o755)
    git("config", "--global", "filter.mine.clean", spy)
    git("config", "--global", "diff.mine.textconv", spy)
    for hook in ("reference-transaction", "post-index-change"):
        os.symlink(spy, f".git/hooks/{hook}")
    draft(postern, f"""rm .git/hooks/*; {EDIT}; echo 2 >b.txt; mkfifo src/.gitignore; echo >src/x
        echo '* filter=mine diff=mine' | tee .gitattributes >.git/info/attributes
        for key in core.fsmonitor core.pager diff.external uploadpack.packObjectsHook \\
            core.alternateRefsCommand; do git config $key {spy}; done""")
    os.utime(".git/index", (1, 1))  # git rereads the files that are newer, through their filters
    for words in (["drafts"], ["diff"], ["diff", "--json"], ["apply", "--yes"]):
        postern(*words).ok()
    assert not (scratch / "ran").exists() and git("log", "-1", "--format=%s") == "Edit"


def test_git_writes_through_no_link_in_the_real_repository(postern, scratch):
    draft(postern, "git branch out/x")
    os.symlink(scratch, ".git/refs/heads/out")
    assert "symbolic links" in postern("apply", "--yes").stderr
    assert os.listdir(scratch) == [] and names(postern) == ["default"]


def test_a_linked_worktree_gets_a_whole_repository(postern, isolation, home, workspace):
    git("worktree", "add", "-q", "../linked")
    os.chdir(home / "linked")
    before = read_tree(workspace, with_git=True)
    tip = draft(postern, f"test -z \"$(git status -s)\"; git config a.b c; {EDIT}; "
                         "git rev-parse linked")
    assert read_tree(workspace, with_git=True) == before
    postern("apply", "--yes").ok()
    assert git("rev-parse", "HEAD") == tip and status() == [] and names(postern) == []
    assert Path(".git").is_file() and (workspace / "a.txt").read_text() == "one\n"


def test_a_submodules_commits_arrive_too(postern, isolation, home):
    git("clone", "-q", ".", home / "library")
    git("-c", "protocol.file.allow=always", "submodule", "add", home / "library", "lib/hooks")
    commit()
    tip = draft(postern, f"cd lib/hooks; {EDIT}; git rev-parse HEAD; cd ../..; git commit -qam Up")
    postern("apply", "--yes").ok()
    assert git("rev-parse", "HEAD", cwd="lib/hooks") == tip
    assert status() == [] and names(postern) == []


def test_no_dot_git_is_made_or_removed(postern):
    git("init", "-q", "old"), write("old/file")
    before = read_tree("old/.git")
    draft(postern, "rm -rf old; git init -qb main new; cd new; echo 1 >f; git add f; "
                   "git commit -qm New; mkdir .GIT ../src/sub; echo 1 >.GIT/config; "
                   "echo 'gitdir: /x' >../src/sub/.git")
    result = postern("apply", "--yes")
    assert "commits in new/.git did not arrive" in result.stderr and "is kept" in result.ok()
    assert os.listdir("new") == ["f"] and os.listdir("src/sub") == []
    assert os.listdir("old") == [".git"] and read_tree("old/.git") == before
    git("init", "-qb", "other", "new")
    postern("apply", "--yes").ok()
    assert git("log", "--format=%s", cwd="new") == "New" and git("status", "-s", cwd="new") == ""


def test_lfs_objects_arrive_if_they_are_what_they_say(postern):
    name = hashlib.sha256(b"large\n").hexdigest()
    path = Path(".git/lfs/objects", name[:2], name[2:4], name)
    draft(postern, f"mkdir -p {path.parent}; echo forged >{path}; {EDIT}")
    assert "not what its name says" in postern("apply", "--yes").stderr and not path.exists()
    write(copy_of() / path, "large\n")
    postern("apply", "--yes").ok()
    assert path.read_text() == "large\n"


@pytest.mark.parametrize("make", ["git init -q --object-format=sha256 ../new",
                                  "git clone -q --depth 1 file://$PWD ../new"])
def test_other_kinds_of_repository(postern, home, make):
    git("commit", "-qm", "Second", "--allow-empty")
    postern.outside("sh", "-c", make).ok()
    os.chdir(home / "new")
    tip = draft(postern, "echo 1 >f; git add f; git commit -qm F; git rev-parse HEAD")
    postern("apply", "--yes").ok()
    assert git("rev-parse", "HEAD") == tip and status() == []


@pytest.mark.parametrize("script, cause", [("exec sleep 60", "took too long"),
                                           ("exec cat /dev/zero", "printed too much")])
def test_a_git_that_hangs_or_floods_is_stopped(postern, scratch, script, cause):
    write(scratch / "git", f"#!/bin/sh\n{script}\n", 0o755)
    result = postern.run("--draft", "true", env={
        "PATH": f"{scratch}:{os.environ['PATH']}",
        "POSTERN_TEST_GIT_SPEEDUP": "3000" if "sleep" in script else "1"})
    assert result.returncode == 125 and cause in result.stderr and names(postern) == []


@pytest.mark.parametrize("path", [".vscode", ".vscode/tasks.json"])
def test_naming_a_guarded_file_or_its_folder_is_the_yes(postern, path):
    tip = draft(postern, "mkdir .vscode; echo 1 >.vscode/tasks.json; git add .vscode; "
                         "git commit -qm Tasks; git rev-parse HEAD")
    postern("apply", "--yes", path).ok()
    assert git("rev-parse", "HEAD") == tip and status() == ["?? wip.txt"] and names(postern) == []


def test_git_writes_through_no_link_in_a_linked_worktrees_own_log(postern, home, workspace):
    git("worktree", "add", "-q", "../linked")
    os.chdir(home / "linked")
    draft(postern, EDIT)
    write(home / "outside", "")
    (workspace / ".git/worktrees/linked/logs/HEAD").unlink()
    (workspace / ".git/worktrees/linked/logs/HEAD").symlink_to(home / "outside")
    result = postern("apply", "--yes")
    assert (home / "outside").read_text() == "" and "symbolic links" in result.stderr


def test_hidden_files_in_a_repository_outside_the_workspace_are_not_copied(postern, home):
    git("clone", "-q", "--bare", ".", home / "bare.git")
    git("worktree", "add", "-q", "main", cwd=home / "bare.git")
    os.chdir(home / "bare.git/main")
    write(".env", "sesame\n")
    write("../git-crypt/keys/default", "sesame\n")
    result = postern.sh("git log --format=%s; grep -rl sesame .", "--draft",
                        "--set", f"filesystem.hide={home}/bare.git/git-crypt")
    assert result.stdout == "Start\n"


def test_nothing_arrives_in_a_hidden_repository(postern):
    git("clone", "-q", ".", "private")
    before, hide = read_tree("private", with_git=True), ("--set", "filesystem.hide=private/")
    postern.sh("git init -q private; cd private; git commit -q --allow-empty -m x; git tag x",
               "--draft", *hide).ok()
    result = postern("apply", "--yes", *hide)
    assert read_tree("private", with_git=True) == before
    assert "hidden or protected" in result.stderr and names(postern) == ["default"]


@pytest.mark.parametrize("backend", ["--merge", "--apply"])
def test_a_branch_that_is_being_rebased_stays(postern, backend):
    git("switch", "-qc", "other"), write("b.txt", "other\n"), git("commit", "-qam", "Other")
    git("switch", "-q", "main"), write("b.txt", "main\n"), git("commit", "-qam", "Main")
    tip = draft(postern, f"{EDIT}; git rev-parse HEAD")
    assert postern.outside("git", "rebase", backend, "other").returncode == 1
    postern("apply", "--yes").ok()
    git("rebase", "--abort")
    assert tip in refs().values()
