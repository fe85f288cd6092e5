"""The workspace's root, patterns, the minimal system, and guards under a busy host."""
import os
import signal
import threading

import pytest
from rig import wait_for, write
from rig.processes import run as run_outside
from rig.services import GIT
from test_files import fs, hold, readable


def make_repository(path):
    for words in (["init", "-q"], ["commit", "-qm", "Start", "--allow-empty"]):
        run_outside([*GIT, *words], cwd=path).ok()


def workspace_of(postern, cwd):
    return postern("config", cwd=cwd).stdout.split("; workspace:")[1].split()[0]


def test_a_new_repository_is_the_workspace_and_keeps_the_outer_ones_tightening_lines(
        postern, workspace):
    make_repository(workspace)
    write(".postern.ini", "[network]\ndeny = b.test\nallow = c.test\n[sandbox]\nmode = strict\n"
                          "[filesystem]\nhide = sub/notes *.db top/only\n")
    postern("allow", "--here", "d.test").ok()
    postern("deny", "--here", "e.test").ok()
    postern("trust", "--yes").ok()
    for name in ("sub/notes", "sub/x/a.db", "sub/top/only"):
        write(name, "sesame")
    postern.sh("git init -q sub").ok()
    sub = workspace / "sub"
    assert workspace_of(postern, sub) == "~/project/sub"
    assert postern.sh("cat notes x/a.db top/only", cwd=sub).stdout == "sesame"
    assert "mode = strict" in postern("config", cwd=sub).ok()
    for host in "bcde":
        flags = ["--allow", f"{host}.test"] * (host in "be")
        assert postern("check", *flags, f"{host}.test:443", cwd=sub).returncode == 1
    assert postern("check", "--workspace", sub, "--read", sub / "notes").returncode == 0


def test_a_root_stays_when_its_git_is_removed(postern, workspace, home):
    inner = workspace / "inner"
    (inner / "src").mkdir(parents=True)
    make_repository(workspace), make_repository(inner)
    postern.sh("rm -rf .git", "--mode", "network", cwd=inner).ok()
    assert workspace_of(postern, inner) == workspace_of(postern, inner / "src") == "~/project/inner"
    assert "was a git work tree" in postern.run("true", cwd=inner / "src").stderr
    postern("clean", "--here", "--forget", cwd=inner / "src").ok()
    assert workspace_of(postern, inner / "src") == "~/project"


def test_a_pin_never_widens_the_workspace(postern, workspace):
    (workspace / "plain").mkdir()
    postern.run("true").ok()
    assert workspace_of(postern, workspace / "plain") == "~/project/plain"


def test_a_repository_made_above_does_not_shake_off_a_workspaces_lines(postern, workspace):
    write("sub/.postern.ini", "[filesystem]\nhide = ./notes\n"), write("sub/notes", "sesame")
    postern.run("true", cwd=workspace / "sub").ok()
    postern.sh("git init -q").ok()
    assert workspace_of(postern, workspace / "sub") == "~/project"
    assert postern.sh("cat notes", cwd=workspace / "sub").stdout == ""


def test_two_stars_match_any_number_of_folders_outside_the_workspace(postern, isolation, home):
    paths = [write(home / "data" / name, "sesame")
             for name in ("a.secret", "b/c.secret", "d/.e/f.secret", "d/plain")]
    flags = fs("read=~/data", "hide=~/data/**/*.secret")
    assert readable(postern, paths, *flags) == [str(paths[-1])]


@pytest.mark.timeout(300)
def test_a_pattern_may_have_200000_folders_searched(postern, scratch, mount_tmpfs):
    roomy = mount_tmpfs(scratch / "roomy", "nr_inodes=300000,mode=755")
    top = os.open(roomy, os.O_PATH)
    for number in range(200_000 - 1):
        os.mkdir(str(number), dir_fd=top)
    os.close(top)
    check = ("check", *fs(f"hide={roomy}/**/key"), "--read", ".")
    postern(*check, timeout=100).ok()
    (roomy / "more").mkdir()
    assert "more than 200000 folders" in postern(*check, timeout=100).stderr


@pytest.mark.parametrize("mode", ["workspace", "network"])
def test_a_minimal_system_shows_only_what_programs_need(postern, isolation, scratch, mode):
    other, work = write(scratch / "other/a", "sesame"), write(scratch / "work/a", "sesame")
    flags = ["--mode", mode, *fs("system=minimal")]
    assert readable(postern, [other], "--mode", mode) == [str(other)]
    assert readable(postern, [other], *flags) == []
    assert readable(postern, [other], *flags, *fs(f"read={other.parent}")) == [str(other)]
    result = postern.sh("cat a; echo >b; python3 -c 'print(1)'; git --version >/dev/null", *flags,
                        cwd=work.parent)
    assert result.ok() == "sesame1\n" and (work.parent / "b").exists()
    assert "system = minimal" in postern("check", *flags, "--read", other).stdout


def test_a_minimal_system_is_a_floor(postern, scratch):
    other = write(scratch / "a", "sesame")
    write(".postern.ini", "[filesystem]\nsystem = minimal\n")
    assert readable(postern, [other]) == []
    write(".postern.ini", "[filesystem]\nsystem = all\n")
    postern.config("[filesystem]\nsystem = minimal\n")
    postern("trust", "--yes")
    assert readable(postern, [other]) == []
    assert readable(postern, [other], *fs("system=all")) == [str(other)]
    postern.system_config("[filesystem]\nsystem = minimal\n")
    assert readable(postern, [other], *fs("system=all")) == []


def test_guards_hold_while_the_job_is_stopped(postern, workspace):
    make_repository(workspace)
    write(".env", "old")
    loop = ("until [ -e go ]; do sleep 0.01; done; echo >.git/commondir; "
            "while cat .env || [ -e .git/commondir ]; do sleep 0.01; done; touch done")
    run = postern.start("run", *fs("git=writable"), "sh", "-c",
                        f"setsid sh -c '{loop}' >/dev/null 2>&1 & touch up; wait")
    wait_for(lambda: os.path.exists("up"))
    os.kill(run.pid, signal.SIGSTOP)
    write("new", "sesame").rename(".env")
    write("go")
    try:
        wait_for(lambda: os.path.exists("done"))
    finally:
        os.kill(run.pid, signal.SIGCONT)
    assert run.wait() == 0 and "moved the new" in run.err


def test_a_guard_is_renewed_however_fast_the_host_replaces_its_file(postern, workspace):
    make_repository(workspace)
    write(".env")
    ask = hold(postern, *fs("git=writable"))

    def replace():
        for _ in range(5000):
            write("new", "sesame").rename(".env")
    thread = threading.Thread(target=replace)
    thread.start()
    postern.outside("sh", "-ec", "for i in $(seq 60); do git branch -q --track b$i; done").ok()
    thread.join()
    wait_for(lambda: ask("cat .env") == "")
    ask("echo '[planted]' >>.git/config")
    assert "planted" not in (workspace / ".git/config").read_text()


def test_a_parent_that_the_host_makes_later_is_pinned_too(postern, workspace):
    ask = hold(postern, *fs("hide=a/b/secret"))
    write("a/b/secret", "sesame")
    wait_for(lambda: ask("cat a/b/secret") == "")
    assert ask("mv a/b a/c || mv a d || echo pinned") == "pinned"
    assert ask("touch x; python3 -c \"import os; os.rename('x', 'a/b/x')\"; ls a/b/x") == "a/b/x"


def test_a_link_that_hides_some_other_file_is_named(postern, scratch):
    postern.sh(f"ln -s {write(scratch / 'prod.env')} .env").ok()
    assert postern.sh(f"ln -s {write(scratch / 'settings.json')} .env.a").stderr == ""
    assert "settings.json is hidden, since the link .env.a" in postern.run("true").stderr
