"""What postern diff shows, in each of its forms."""
import json
import os
import shutil

import pytest
from rig import write
from rig.page import Page
from trees import copy_of, git, project, read_tree  # noqa: F401

pytestmark = pytest.mark.usefixtures("project")

EVERY_KIND = r"""
    echo more >>a.txt; git commit -qam 'Add more'; rm b.txt; chmod +x src/main.c
    printf 'a\0b' >binary; ln -s a.txt link; : >empty; printf 'no end' >'with space'
    rm wip.txt; ln -s src wip.txt; echo 1 >'ünï "q"'; mkdir hollow; echo evil >src/.envrc
    echo noise >debug.log"""
HOSTILE = r"""
    name=$(printf '<img src=x onerror=alert(1)>\033[2J\n\377\342\200\256')
    printf '</td><script>alert(1)</script>\033]0;title\007\r\n' >"$name"
    git add -A; git commit -qm "$name" --author "$(printf '&amp;\033[8m') <a@b>"
    echo "$name" >"$name.log"; git branch '<b>x</b>'"""


@pytest.mark.parametrize("flags", [["--draft"], ["--undoable", "--set", "filesystem.git=writable"]])
def test_the_patch_shows_every_kind_of_change_and_git_applies_it(postern, scratch, flags):
    shutil.copytree(".", scratch / "before")
    postern.sh(EVERY_KIND, *flags).ok()
    expected = read_tree(copy_of() if "--draft" in flags else ".")
    write("a.txt", "the user's own\n")
    patch = postern("diff").ok()
    for line in ("Add more (Tester)", "# hollow: folder added", "# ignored   debug.log: added"):
        assert line in patch
    assert patch.index("# ! src/.envrc: can run code on the host") < patch.index("diff --git")
    assert patch.index("b/src/.envrc") < patch.index("b/a.txt") and "noise" not in patch
    git("apply", input=patch, cwd=scratch / "before")
    del expected[b"hollow"], expected[b"debug.log"]
    assert read_tree(scratch / "before") == expected


def test_stat_and_json(postern):
    postern.sh(EVERY_KIND, "--draft").ok()
    stat = [" ".join(line.split()) for line in postern("diff", "--stat").ok().splitlines()]
    for line in ("modified a.txt | +1 -0", "added binary | binary", "11 files changed, +6 -2",
                 "modified src/main.c | mode 644 to 755"):
        assert line in stat
    report = json.loads(postern("diff", "--json").ok())
    files = {each["path"]: each for each in report["files"]}
    assert report["files"][0]["guard"] == "guarded" and files["binary"]["binary"]
    assert (files["b.txt"]["change"], files["link"]["new_mode"]) == ("deleted", "120777")
    assert files["a.txt"]["patch"].endswith(" one\n+more\n") and 'ünï "q"' in files
    assert report["refs"][0]["commits"][0]["paths"] == ["a.txt"]
    assert report["ignored"] == [{"path": "debug.log", "added": 1, "modified": 0, "deleted": 0}]
    part = json.loads(postern("diff", "--json", "src").ok())
    assert [each["path"] for each in part["files"]] == ["src/.envrc", "src/main.c"]
    assert postern("diff", "--json", "--stat").returncode == 2


@pytest.mark.parametrize("count, lines", [
    (19, ["data/deep/1: added", "data/deep/19: added", "src/x.log: added"]),
    (20, ["data/: 20 added", "src/x.log: added"])])
def test_ignored_files_are_summarised_past_twenty(postern, count, lines):
    postern.sh(f"echo >src/x.log; mkdir data/deep; cd data/deep; touch $(seq {count})",
               "--draft").ok()
    listed = [line.removeprefix("# ignored   ") for line in postern("diff").ok().splitlines()]
    assert set(lines) <= set(listed) and len(listed) == (20 if count == 19 else 2)


def test_ignore_rules_hide_no_tracked_or_guarded_file(postern, home):
    git("config", "core.excludesFile", write(home / "ignore", "*.mine\n"))
    write(".git/info/exclude", "*.local\n")
    postern.sh("printf 'a.txt\\n.envrc\\n' >>.gitignore; echo seen | tee a.txt .envrc; "
               "echo unseen | tee x.mine x.local", "--draft").ok()
    patch = postern("diff").ok()
    assert patch.count("+seen") == 2 and "unseen" not in patch


def test_a_file_past_the_limit_is_named_and_still_applied(postern):
    postern.sh("truncate -s 32M fits; truncate -s 33554433 large", "--draft").ok()
    files = json.loads(postern("diff", "--json").ok())["files"]
    assert [each["omitted"] for each in files] == [None, "it is too large to show"]
    postern("apply", "--yes").ok()
    assert os.stat("large").st_size == 33554433


def test_many_files_and_commits(postern):
    postern.sh("for n in $(seq 1100); do echo $n >f$n; done; git add f*; git commit -qm Many; "
               "for n in $(seq 100); do echo 'commit refs/heads/main'; "
               "echo 'committer a <a@b> 1 +0000'; echo 'data 0'; "
               "[ $n = 1 ] && echo 'from refs/heads/main^0'; done | git fast-import --quiet",
               "--draft").ok()
    report = json.loads(postern("diff", "--json").ok())
    assert len(report["files"]) == 1100
    assert all(each["patch"].endswith(f"+{each['path'][1:]}\n") for each in report["files"])
    assert (report["refs"][0]["commit_count"], len(report["refs"][0]["commits"])) == (101, 100)


def test_the_page_is_self_contained_and_names_stay_text(postern, scratch):
    postern.sh(f"{HOSTILE}; ln -s {scratch}/target trap", "--draft").ok()
    postern("diff", "--html", scratch / "page.html").ok()
    text = (scratch / "page.html").read_text()
    page = Page(text)
    assert not page.tags & {"script", "img", "b", "link", "a"} and "default-src 'none'" in text
    assert page.attributes <= {"lang", "charset", "http-equiv", "content", "name", "class", "open"}
    for shown in (r"<img src=x onerror=alert(1)>\x1b[2J\x0a\xff\xe2\x80\xae", "branch <b>x</b>",
                  r"</td><script>alert(1)</script>\x1b]0;title\x07\x0d", r"&amp;\x1b[8m"):
        assert shown in page.text
    assert "symbolic link" in postern("diff", "--html", copy_of() / "trap").stderr
    assert not (scratch / "target").exists()


def test_a_terminal_gets_colour_a_pager_and_only_text(postern, scratch, tmux):
    postern.sh(HOSTILE, "--draft").ok()
    for words in (["diff", "--stat"], ["diff", "--json"], ["apply"], ["drafts"]):
        result = postern(*words)
        assert not set(result.stdout + result.stderr) & set("\033\a\r\u202e")
    json.loads(postern("diff", "--json").ok())
    terminal = tmux()
    terminal.type(f"PAGER='tee {scratch}/paged' postern diff; echo status-$?")
    terminal.wait("status-0")
    paged = (scratch / "paged").read_text()
    assert "\033[32m+</td><script>alert(1)</script>\\x1b]0;title\\x07\\x0d\033[m" in paged
    assert "\033[2J" not in paged and "\033[8m" not in paged
    write("pager", f"#!/bin/sh\ntouch {scratch}/ran\n", 0o755)
    terminal.type("NO_COLOR=1 PAGER=./pager postern diff; echo second-$?")
    terminal.wait("second-0")
    assert not (scratch / "ran").exists()


def test_with_no_repository_dependencies_count_as_ignored(postern):
    shutil.rmtree(".git")
    write("node_modules/a/index.js", "old\n")
    postern.sh("echo new | tee a.txt node_modules/a/index.js", "--draft").ok()
    patch = postern("diff").ok()
    assert patch.count("+new") == 1 and "ignored   node_modules/a/index.js: modified" in patch
    assert "removed" in postern("apply", "--yes").ok()
