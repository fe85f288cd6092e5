"""What the tests of drafts and undo share: a project, and a way to compare whole trees."""
import os
import stat
import subprocess

import pytest
from rig import HOME, WORKSPACE, wait_for, write
from rig.processes import run

WRITABLE_GIT = ("--set", "filesystem.git=writable")


def git(*words, **options):
    return run(["git", *words], **options).ok().rstrip("\n")


def commit(message="Work"):
    git("add", "-A")
    git("commit", "-qm", message)
    return git("rev-parse", "HEAD")


@pytest.fixture
def project(host):
    """The workspace as a repository with one commit, an ignored folder and an untracked file."""
    write(HOME / ".gitconfig", "[user]\nname = Tester\nemail = tester@example.test\n")
    git("init", "-qb", "main")
    for name, content in {"a.txt": "one\n", "b.txt": "two\n", "src/main.c": "int main;\n",
                          ".gitignore": "data/\n*.log\n"}.items():
        write(name, content)
    commit("Start")
    write("data/results", "precious\n")
    write("wip.txt", "unsaved\n")
    return WORKSPACE


def read_tree(top=".", *, with_git=False):
    """Maps each path to its mode and its content or target."""
    found = {}
    top = os.fsencode(top)
    for folder, folders, files in os.walk(top):
        folders[:] = [each for each in folders if with_git or each != b".git"]
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, top)] = (oct(mode), content)
    return found


def copy_of(name="default"):
    """The folder that holds a draft."""
    (folder,) = HOME.glob(f".local/state/postern/changes/*/{name}/tree")
    return folder


def names(postern):
    return [line.split()[0] for line in postern("drafts").ok().splitlines()[1:]]


def hold(postern, first, *flags):
    """Starts a run that does `first`, and lasts until its input is closed."""
    process = postern.start("run", *flags, "--", "sh", "-c", f"{first}; echo ready; cat",
                            stdin=subprocess.PIPE)
    wait_for(lambda: "ready" in process.out, lambda: process.err)
    return process


def release(process):
    process.stdin.close()
    assert process.wait() == 0, process.err
