"""Guarded files that git tracks: git inside works on private copies, and the host's wait."""
import os
import subprocess

import pytest
from rig import wait_for, write
from test_files import fs, hold

WRITABLE = fs("git=writable")
GUARDED = [".vscode/settings.json", ".envrc", ".env", ".postern.ini", "app/.claude/x/y.md"]


def text(version):
    return f"; {version}\n"


@pytest.fixture
def git(postern, home):
    """Runs a script outside. The workspace is on main; the branch "next" changes every file."""
    def outside(script):
        return postern.outside("sh", "-ec", script).ok()
    write(home / ".gitconfig", "[user]\nname = tester\nemail = tester@example.test\n")
    outside("git init -qb next")
    for version, script in (("old", "git add -A; git commit -qm old; git branch main"),
                            ("new", "git commit -qam new; git switch -q main")):
        for name in [*GUARDED, "plain"]:
            write(name, text(version))
        outside(script)
    return outside


def on_host(names=GUARDED):
    return {open(name).read() for name in names}


def test_a_tracked_hidden_file_shows_what_git_has_and_is_no_change(postern, git):
    write(".env", "sesame, and longer\n")
    git("git update-index --assume-unchanged .env; git update-index --no-assume-unchanged .env")
    result = postern.sh("cat .env; git status -s; git diff; echo >>.env")
    assert result.stdout == text("old") and "Read-only" in result.stderr
    script = "cat .env; echo >>plain; git stash -q; git stash pop -q; git add -A; git commit -qam x"
    assert postern.sh(script, *WRITABLE).ok() == text("old")
    assert git("git show --format= --name-only; cat .env") == "plain\nsesame, and longer\n"
    assert "guarded" not in postern("drafts").ok()


def test_a_switch_changes_the_copies_and_the_hosts_wait_for_a_yes(postern, git):
    result = postern.sh(f"git switch -q next; echo >>plain; git commit -qam x; cat {GUARDED[0]} "
                        f"{GUARDED[1]}; git status -s", *WRITABLE)
    assert result.ok() == text("new") * 2 and "draft guarded: 5 modified" in result.stderr
    assert git("git show --format= --name-only") == "plain\n" and on_host() == {text("old")}

    # git outside neither commits the old content nor checks out the new.
    git("git checkout -q -- .; git reset -q --hard; git stash -q; echo >>plain; git add -A")
    assert git("git commit -qam y; git show --format= --name-only") == "plain\n"
    assert on_host() == {text("old")}

    later = postern.sh("cat .envrc .env; git status -s", *WRITABLE)
    assert later.ok() == text("new") * 2 and "wait for postern apply" in later.stderr
    assert "wait for postern apply" in postern.run("true").stderr
    assert "git counts on" in postern("clean", "--force").ok()
    postern("apply", "--yes").ok()
    assert on_host() == {text("old")}
    postern("apply", "--yes", *GUARDED[1:]).ok()
    assert on_host(GUARDED[1:]) == {text("new")}
    assert git("git ls-files -t | grep ^S; git status -s") == f"S {GUARDED[0]}\n"
    postern("apply", "--yes", ".vscode").ok()
    assert on_host() == {text("new")} and git("git ls-files -t | grep ^S || git status -s") == ""


def test_a_switch_there_and_back_leaves_nothing_waiting(postern, git):
    result = postern.sh("git switch -q next && git switch -q main", *WRITABLE)
    assert result.returncode == 0 and "draft" not in result.stderr
    assert git("git status -s; git ls-files -t | grep -c ^H") == "6\n"


def test_discard_takes_the_marks_out_of_the_index(postern, git):
    git("git update-index --skip-worktree plain; git switch -qc other; git checkout -q next .envrc;"
        "git commit -qm x; git switch -q main")
    postern.run(*WRITABLE, "git", "switch", "-q", "other").ok()
    postern("discard", "--yes").ok()
    assert git("git status -s; git ls-files -t | grep ^S") == " M .envrc\nS plain\n"


def test_a_branch_may_lack_guarded_files(postern, git):
    git(f"git switch -qc bare; git rm -q {' '.join(GUARDED)}; git commit -qm x; git switch -q main")
    result = postern.sh("git switch -q bare; git add -A; git status -s; git switch -q next; "
                        "cat .envrc; git switch -q bare", *WRITABLE)
    assert result.ok() == text("new") and "5 deleted" in result.stderr
    assert "git outside could commit the old content of" in result.stderr
    assert on_host() == {text("old")}
    assert postern.sh("git switch -q main; cat .env; git status -s", *WRITABLE).ok() == text("old")
    postern.run(*WRITABLE, "git", "switch", "-q", "bare").ok()
    postern("apply", "--yes", *GUARDED).ok()
    assert not any(map(os.path.exists, GUARDED))


def test_a_file_keeps_the_mode_that_git_gives_it(postern, git):
    git("git switch -q next; chmod +x .envrc; git commit -qam x; git switch -q main")
    assert postern.sh("git switch -q next; test -x .envrc && git status -s", *WRITABLE).ok() == ""


@pytest.mark.parametrize("name", [".envrc", ".env"])
def test_a_host_file_that_differed_from_gits_is_never_replaced(postern, git, name):
    write(name, "; mine\n")
    postern.sh("git stash -q; git switch -q next", *WRITABLE).ok()
    result = postern("apply", "--yes", name)
    assert result.returncode == 1 and "never replaces it" in result.stderr
    assert open(name).read() == "; mine\n"


def test_a_pull_with_rebase_changes_the_teams_policy_only_inside(postern, git):
    git("echo >mine; git add mine; git commit -qm mine")
    script = "git pull -q --rebase . next; git status -s; git log --format=%s"
    result = postern.sh(script, *WRITABLE)
    assert result.ok() == "mine\nnew\nold\n" and on_host() == {text("old")}


def test_a_protect_line_still_refuses_and_is_announced(postern, git):
    result = postern.sh("echo >>plain", *WRITABLE, *fs("protect=plain"))
    assert result.returncode != 0 and "git tracks plain, which is guarded" in result.stderr


def test_a_hidden_folder_shows_only_what_git_has(postern, git):
    write("app/untracked", "sesame"), write(GUARDED[-1], "sesame")
    script = "find app -type f -exec cat {} +; git status -s"
    assert postern.sh(script, *fs("hide=app")).ok() == text("old")
    assert postern.sh("cat app/.claude/x/y.md", *fs("hide=app .git")).stdout == ""


def test_the_copies_follow_what_the_user_does_outside(postern, git):
    ask = hold(postern, *WRITABLE)
    git("git switch -q next; echo >.vscode/more; git add -A; git commit -qm x")
    wait_for(lambda: ask(f"git status -s; cat {' '.join(GUARDED)} | sort -u") == "; new")
    write(".env", "sesame"), write(".envrc", "; edited")
    wait_for(lambda: ask("cat .env .envrc") == text("new") + "; edited")
    ask("echo inside >.envrc; echo inside >.vscode/more")
    assert "inside" not in git("cat .envrc .vscode/more")


def test_a_submodules_guarded_files_have_copies_too(postern, git, scratch):
    git(f"git clone -q --bare . {scratch}/lib; git -c protocol.file.allow=always submodule -q add "
        f"{scratch}/lib; git commit -qm lib")
    result = postern.sh("cd lib; git switch -q next; cat .env .envrc; git status -s", *WRITABLE)
    assert result.ok() == text("new") * 2 and on_host(["lib/.env", "lib/.envrc"]) == {text("old")}
    assert git("git -C lib status -s") == ""


def test_no_filter_or_hook_runs_outside_for_the_copies(postern, git):
    git("git config filter.x.clean ./plain; git config core.fsmonitor ./plain")
    postern.sh("git -c core.fsmonitor= switch -q next; echo '* filter=x' >.gitattributes; "
               "printf '#!/bin/sh\\ntouch ~/ran; cat' >plain; chmod +x plain", *WRITABLE).ok()
    postern.run(*WRITABLE, "true").ok()
    assert not os.path.exists(os.path.expanduser("~/ran"))


def test_an_index_that_is_a_link_shows_nothing_of_another_project(postern, git, home):
    other = home / "other"
    git(f"git init -q {other}; cd {other}; echo sesame >.env; git add .env")
    # As a run leaves them whose postern was killed.
    git(f"ln -sf {other}/.git/index .git/index; "
        f"echo {other}/.git/objects >.git/objects/info/alternates")
    result = postern.sh("cat .env")
    assert result.stdout == "" and "as a plain file" in result.stderr
    assert "sesame" not in postern.sh("cat .env", "--draft").stdout


def test_a_version_that_is_only_staged_is_named(postern, git):
    result = postern.run(*WRITABLE, "git", "reset", "-q", "next", "--", ".envrc")
    assert "git now has another version of .envrc" in result.stderr


@pytest.mark.parametrize("setting", ["index.version=4", "core.splitIndex=true"])
def test_every_kind_of_index_is_read(postern, git, setting):
    git(f"rm .git/index; git -c {setting} reset -q")
    assert postern.sh("cat .env").ok() == text("old")


def test_a_sha256_repository_works(postern, git):
    git("rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm x")
    assert postern.sh("cat .env; git status -s").ok() == text("old")


def test_git_may_track_8192_guarded_files(postern, git):
    blob = git("git rev-parse :plain").strip()
    lines = "".join(f"100644 {blob}\t.vscode/{n}\n" for n in range(8192 - len(GUARDED) + 1))
    subprocess.run(["git", "-c", "safe.directory=*", "update-index", "--index-info"], input=lines,
                   text=True, check=True)
    assert "more than 8192 guarded files" in postern.run(*WRITABLE, "true").stderr
    git("git rm -q --cached .vscode/0")
    assert "more than" not in postern.run(*WRITABLE, "true").stderr


def test_a_host_file_that_git_assumes_unchanged_is_never_replaced(postern, git):
    git("git update-index --assume-unchanged .envrc; echo '; mine' >.envrc")
    postern.sh("git show next:.envrc >.envrc", *WRITABLE).ok()
    result = postern("apply", "--yes", ".envrc")
    assert open(".envrc").read() == "; mine\n" and "never replaces it" in result.stderr


@pytest.mark.parametrize("mode, path", [(120000, ".env"), (100644, ".env/x")])
def test_an_index_cannot_give_a_hidden_file_another_type(postern, git, home, mode, path):
    write(home / ".ssh/id_rsa", "sesame")
    postern.sh(f"id=$(printf {home}/.ssh/id_rsa | git hash-object -w --stdin); git update-index "
               f"--add --replace --cacheinfo {mode},$id,{path}", *WRITABLE).ok()
    for _ in range(2):
        assert postern.sh("cat .env; echo ran", *WRITABLE).ok() == "ran\n"
    assert "aside" not in postern("diff", "--stat").stdout and on_host([".env"]) == {text("old")}
