"""apply and undo over random trees and edits, killed at each step, and on a full disk."""
import itertools
import os
import random
import shlex
import shutil
import signal
from pathlib import Path

import pytest
from rig import HOME, WORKSPACE, write
from trees import WRITABLE_GIT, copy_of, git, names, project, read_tree  # noqa: F401

SEEDS = range(int(os.environ.get("POSTERN_TEST_SEEDS", "12")))
NAMES = ["a", "b", "a.b", "a b", "a-", "é", "-x", "new\nline", "\udcff", "*", ":x", "x.log"]
STATE = HOME / ".local/state"
# The calls by which postern changes a disk or starts git.
STEPS = ("renameat renameat2 unlinkat mkdirat symlinkat fchmodat chmod copy_file_range sendfile "
         "syncfs clone3 clone vfork").split()


def random_script(chance, length):
    """Shell commands, of which many fail. Links stay dangling, so that none leads anywhere."""
    def path():
        return shlex.quote("./" + "/".join(chance.choices(NAMES, k=chance.choice((1, 1, 2, 3)))))

    def make():
        where = path()
        content = chance.choice(["", "same", r"a\nb\n", r"\0\1", rf"{chance.random()}\n"])
        return f"mkdir -p \"$(dirname {where})\"; printf '{content}' >{where}"

    def existing(action):
        return (f"find . -mindepth 1 -path ./.git -prune -o -print0 | sort -z | "
                f"sed -zn {chance.randint(1, 25)}p | xargs -0r sh -c {shlex.quote(action)} -")
    kinds = [make] * 6 + [
        lambda: f"mkdir -p {path()}",
        lambda: f"ln -s nowhere{chance.randint(1, 2)}/x {path()}",
        lambda: existing('rm -rf "$1"'),
        lambda: existing(f'mv -T "$1" {path()}'),
        lambda: existing('echo more >>"$1"'),
        lambda: existing('cp -p "$1" was; tr a-z b-za <was >"$1"; touch -r was "$1"; rm -f was'),
        lambda: existing('rm -rf "$1"; mkdir "$1"; echo inner >"$1/a"'),
        lambda: existing('rm -rf "$1"; echo file >"$1"'),
        lambda: existing('rm -rf "$1"; ln -s nowhere/x "$1"'),
        lambda: existing(f'chmod {chance.choice(["700", "755", "555", "u+x", "g+w"])} "$1"'),
    ]
    lines = [chance.choice(kinds)() for _ in range(length)]
    return os.fsencode("exec 2>/dev/null\n" + "\n".join(lines) + "\ntrue")


def random_tree(postern, seed):
    chance = random.Random(seed)
    git("init", "-q")
    write(".git/info/exclude", "*.log\nb/\n")
    postern.outside("sh", "-c", random_script(chance, 30)).ok()
    return chance


@pytest.mark.parametrize("seed", SEEDS)
def test_apply_gives_the_drafts_tree(postern, seed):
    chance = random_tree(postern, seed)
    first = read_tree()
    postern.sh(random_script(chance, 20), "--draft").ok()
    assert read_tree() == first
    postern("diff").ok()
    if seed % 2:
        differing = sorted(path for path, _ in first.items() ^ read_tree(copy_of()).items())
        postern("apply", "--yes", "--", *chance.sample(differing, 2)).ok()
        postern.sh(random_script(chance, 10), "--draft").ok()
    expected = read_tree(copy_of())
    postern("apply", "--yes").ok()
    assert read_tree() == expected and names(postern) == []


@pytest.mark.parametrize("seed", SEEDS)
def test_undo_gives_the_first_tree(postern, seed):
    chance = random_tree(postern, seed)
    postern.sh(random_script(chance, 8), "--undoable").ok()
    postern.outside("sh", "-c", random_script(chance, 8)).ok()
    first = read_tree()
    postern.sh(random_script(chance, 20), "--undoable").ok()
    second = read_tree()
    postern("diff").ok()
    for expected in (first, second):
        postern("undo", "--yes").ok()
        assert read_tree() == expected


WORK = ("git switch -qc topic; echo more >>a.txt; git commit -qam Work; rm -r src b.txt; "
        "echo file >src; mkdir b.txt; ln -s a.txt b.txt/link; rm wip.txt")


def outcome():
    return read_tree(), git("for-each-ref"), git("status", "--short", "--branch")


def set_aside(scratch):
    """Returns a function that puts the workspace and postern's state back as they are now."""
    for number, folder in enumerate((WORKSPACE, STATE)):
        shutil.copytree(folder, scratch / str(number), symlinks=True)

    def restore():
        os.chdir("/")
        for number, folder in enumerate((WORKSPACE, STATE)):
            shutil.rmtree(folder)
            shutil.copytree(scratch / str(number), folder, symlinks=True)
        os.chdir(WORKSPACE)
    return restore


@pytest.mark.timeout(600)
@pytest.mark.parametrize("command", ["apply", "undo"])
def test_a_kill_at_any_step_loses_nothing(postern, project, scratch, command):  # noqa: F811
    for sample in Path(".git/hooks").iterdir():
        sample.unlink()
    start = outcome()
    postern.sh(WORK, *(["--draft"] if command == "apply" else ["--undoable", *WRITABLE_GIT])).ok()
    restore = set_aside(scratch)
    sides = [start[0], read_tree(copy_of() if command == "apply" else ".")]

    def traced(*options):
        restore()
        return postern(command, "--yes", env={"ASAN_OPTIONS": "detect_leaks=0"},
                       wrapper=["strace", "-y", "-o", scratch / "trace", *options])
    traced("-e", "trace=" + ",".join(f"?{step}" for step in STEPS)).ok()
    expected, counts, kills = outcome(), {step: itertools.count(1) for step in STEPS}, 0
    assert expected[0] == sides[command == "apply"] and (command == "apply" or expected == start)
    for index, line in enumerate((scratch / "trace").read_text().splitlines()):
        call = line.partition("(")[0]
        number = next(counts[call]) if call in STEPS else None
        # Clearing away temporary folders is most of the calls: a sample of those will do.
        if number is None or (".temporary-" in line and call != "renameat" and index % 40):
            continue
        killed = traced("-e", f"inject={call}:signal=KILL:when={number}")
        assert killed.returncode == -signal.SIGKILL, line
        kills += 1
        for path, state in read_tree().items():
            assert state in (side.get(path) for side in sides) or b"unfinished" in path, line
        again = postern(command, "--yes", *(["--draft=run-1"] if command == "undo" else []))
        assert again.returncode == 0 or "has no draft" in again.stderr, (line, again)
        assert outcome() == expected, line
    assert kills > 25


@pytest.mark.parametrize("command", ["apply", "undo"])
def test_a_full_disk_loses_nothing(postern, scratch, mount_tmpfs, command):
    os.chdir(mount_tmpfs(scratch / "small", "size=1m"))
    write("a", "old\n"), write("large", b"o" * 300_000), write("z", "old\n")
    first = read_tree()
    postern.sh("echo new | tee a z; head -c 300000 /dev/zero >large",
               "--draft" if command == "apply" else "--undoable").ok()
    expected, large = (read_tree(copy_of()) if command == "apply" else first), read_tree()[b"large"]
    write("filler", b"f" * 600_000)
    result = postern(command, "--yes")
    assert result.returncode == 1 and "No space left" in result.stderr
    assert sorted(os.listdir()) == ["a", "filler", "large", "z"] and read_tree()[b"large"] == large
    os.remove("filler")
    postern(command, "--yes").ok()
    assert read_tree() == expected
