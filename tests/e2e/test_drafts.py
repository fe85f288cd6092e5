"""run --draft, and what apply, discard, drafts and clean do with its files."""
import os
import signal
from pathlib import Path

import pytest
from rig import write
from trees import commit, copy_of, git, hold, names, project, read_tree, release  # noqa: F401

pytestmark = pytest.mark.usefixtures("project")


def draft(postern, script, *flags, name=None, **options):
    return postern.sh(script, f"--draft={name}" if name else "--draft", *flags, **options)


def test_a_draft_leaves_the_workspace_alone_until_apply(postern, isolation, workspace):
    before = read_tree(with_git=True)
    result = draft(postern, "pwd; rm -rf data wip.txt; echo more >>a.txt; echo new >src/new.c; "
                            f"echo x >{workspace}/by-path; true")
    assert result.ok().strip() == str(workspace if isolation == "namespaces" else copy_of())
    for words in ("1 modified, 2 deleted", "postern diff", "postern apply", "postern discard"):
        assert words in result.stderr
    assert read_tree(with_git=True) == before
    expected = read_tree(copy_of())
    assert "--yes" in postern("apply").stderr and read_tree(with_git=True) == before
    assert "Draft default is removed" in postern("apply", "--yes").ok()
    assert read_tree() == expected and names(postern) == []


def test_network_mode_cannot_write_the_real_workspace(postern, isolation, workspace):
    before = read_tree(with_git=True)
    draft(postern, f"echo x >{workspace}/a.txt; echo y >b.txt", "--mode", "network").ok()
    assert read_tree(with_git=True) == before
    assert (copy_of() / "b.txt").read_text() == "y\n"


def test_a_run_starts_in_the_same_subfolder(postern, isolation):
    assert draft(postern, "cat main.c", cwd="src").ok() == "int main;\n"
    write("later/x")
    draft(postern, "true", cwd="later").ok()


def test_drafts_run_side_by_side_and_go_on(postern, isolation):
    first = hold(postern, "echo 1 >>a.txt", "--draft=one")
    assert draft(postern, "echo 2 >>b.txt; cat a.txt", name="two").ok() == "one\n"
    write("src/main.c", "mine\n")
    again = draft(postern, "cat a.txt src/main.c", name="one")
    assert again.ok() == "one\n1\nint main;\n" and "going on with draft one" in again.stderr
    assert "postern apply --draft=one" in again.stderr
    listing = postern("drafts").ok().splitlines()
    assert listing[0].split() == ["NAME", "AGE", "SIZE", "CHANGES"]
    assert listing[1].endswith("1 modified (running)") and "second" in listing[2]
    assert "one, two" in postern("apply", "--yes").stderr
    for command in ("apply", "discard"):
        refused = postern(command, "--yes", "--draft=one")
        assert refused.returncode == 1 and "still running" in refused.stderr
    assert "+1" in postern("diff", "--draft=one").ok()
    release(first)
    postern("apply", "--yes", "--draft=one").ok()
    postern("apply", "--yes").ok()
    assert [Path(each).read_text() for each in ("a.txt", "b.txt", "src/main.c")] == [
        "one\n1\n", "two\n2\n", "mine\n"]


def test_hidden_files_are_not_copied_and_tracked_ones_are_no_change(postern, isolation):
    write(".env", "KEY=placeholder\n"), write("secrets/tracked", "public\n")
    commit()
    for name in (".env", "secrets/tracked", "secrets/key", "src/.env.local"):
        write(name, "sesame\n")
    postern.config("[filesystem]\nhide = secrets/\n")
    result = draft(postern, "cat .env secrets/tracked; git status --short; ! grep -rq sesame .")
    assert result.ok() == "KEY=placeholder\npublic\n" and "has no changes" in result.stderr
    assert not any(b"sesame" in (content or b"") for _, content in
                   read_tree(copy_of().parent, with_git=True).values())
    draft(postern, "rm -r secrets src; echo changed >.env; echo 3 >c").ok()
    result = postern("apply", "--yes")
    assert "left .env as it is: hidden" in result.stderr and "is kept" in result.ok()
    for name in (".env", "secrets/tracked", "secrets/key", "src/.env.local"):
        assert Path(name).read_text() == "sesame\n"
    assert Path("c").exists() and not Path("src/main.c").exists()
    assert postern("apply", "--yes", ".env").returncode == 1


def test_a_copy_of_what_is_hidden_now_is_not_shown(postern):
    draft(postern, "true").ok()
    postern.config("[filesystem]\nhide = wip.txt\n")
    refused = draft(postern, "cat wip.txt")
    assert refused.returncode == 125 and "discard --draft=default -- wip.txt" in refused.stderr
    postern("discard", "--yes", "wip.txt").ok()
    draft(postern, "! test -e wip.txt").ok()


def test_protected_paths_are_never_written(postern):
    draft(postern, "rm -r src; echo 2 >a.txt; echo 1 >new.lock").ok()
    postern.config("[filesystem]\nprotect = src/main.c *.lock\n")
    assert postern("apply", "--yes", "new.lock").returncode == 1
    assert "left src/main.c as it is: protected" in postern("apply", "--yes").stderr
    assert Path("src/main.c").exists() and not Path("new.lock").exists()
    assert Path("a.txt").read_text() == "2\n" and names(postern) == ["default"]


@pytest.mark.parametrize("inside, outside, path", [
    ("echo draft >a.txt", "echo mine >a.txt", "a.txt"),
    ("echo draft >a.txt", "echo ONE >a.txt; touch -r b.txt a.txt", "a.txt"),
    ("echo draft >a.txt", "rm a.txt", "a.txt"),
    ("rm a.txt", "echo mine >>a.txt", "a.txt"),
    ("echo draft >new", "echo mine >new", "new"),
    ("rm -r data", "echo mine >>data/results", "data/results"),
    ("rm -r src; echo file >src", "echo mine >src/new.c", "src"),
    ("mkdir new; echo draft >new/x", "echo mine >new", "new"),
    ("echo draft >src/new.c", "mv src $OUT/src; ln -s $OUT/src src", "src/new.c"),
    ("echo draft >a.txt", "mv a.txt $OUT/a; ln -s $OUT/a a.txt", "a.txt"),
])
def test_a_conflict_changes_nothing(postern, scratch, inside, outside, path):
    draft(postern, f"echo fine >b.txt; {inside}").ok()
    postern.outside("sh", "-c", outside, env={"OUT": str(scratch)}).ok()
    before = read_tree(with_git=True), read_tree(scratch)
    result = postern("apply", "--yes")
    assert result.returncode == 1 and f"conflict: {path}:" in result.stderr
    assert (read_tree(with_git=True), read_tree(scratch)) == before
    postern("discard", "--yes", path.split("/")[0]).ok()
    assert "removed" in postern("apply", "--yes").ok()
    assert Path("b.txt").read_text() == "fine\n" and read_tree(scratch) == before[1]


def test_what_only_looks_like_an_edit_is_no_conflict(postern, home):
    draft(postern, "echo draft | tee a.txt b.txt data/results; rm -r src").ok()
    write("a.txt", "one\n"), write("b.txt", "draft\n"), write("src/mine.c")
    os.link("data/results", home / "other-name")
    assert "removed" in postern("apply", "--yes").ok()
    assert Path("a.txt").read_text() == Path("data/results").read_text() == "draft\n"
    assert os.listdir("src") == ["mine.c"] and (home / "other-name").read_text() == "precious\n"


def test_named_paths_arrive_alone_and_the_draft_goes_on(postern, workspace):
    draft(postern, "echo 1 >a.txt; echo 1 >b.txt; mkdir -p src/x/y; echo 1 >src/x/y/z").ok()
    for path, cause in (("nothing", "no change to nothing"), ("/etc", "not in the workspace")):
        assert cause in postern("apply", "--yes", "a.txt", path).stderr
    postern("apply", "--yes", "x/y/z", workspace / "a.txt", cwd="src").ok()
    assert Path("src/x/y/z").exists() and Path("b.txt").read_text() == "two\n"
    assert "a.txt" not in postern("diff").ok()
    draft(postern, "echo 2 >a.txt; rm -r src/x").ok()
    assert "-1\n+2\n" in postern("diff", "a.txt").ok()
    expected = read_tree(copy_of())
    postern("apply", "--yes").ok()
    assert read_tree() == expected


@pytest.mark.parametrize("script, path", [
    ("echo evil >.envrc", ".envrc"),
    ("mkdir -p src/.vscode; echo evil >src/.vscode/tasks.json", "src/.vscode"),
    ("echo '[network]' >.postern.ini", ".postern.ini"),
    ("mkdir -p tools/hooks; echo evil >tools/hooks/pre-commit", "tools/hooks"),
    ("ln -s src tools", "tools"),
    ("echo evil >src/main.c", "src/main.c"),
    ("echo 'ref: refs/heads/x' >src/HEAD", "src/HEAD"),
])
def test_a_guarded_path_waits_to_be_named(postern, script, path):
    git("config", "core.hooksPath", "tools/hooks")
    os.symlink("../../src/main.c", ".git/hooks/pre-push")
    draft(postern, f"{script}; echo fine >b.txt").ok()
    before, expected = read_tree().get(path.encode()), read_tree(copy_of())
    for paths in ([], ["."]):
        result = postern("apply", "--yes", *paths)
        assert f"postern apply --draft=default {path}\n" in result.stderr and result.ok()
        assert read_tree().get(path.encode()) == before
    assert Path("b.txt").read_text() == "fine\n"
    assert "removed" in postern("apply", "--yes", path).ok()
    assert read_tree() == expected


def test_each_guarded_path_has_its_own_question(postern, tmux):
    draft(postern, "echo 1 | tee .envrc .mcp.json b.txt").ok()
    terminal = tmux()
    terminal.postern("apply")
    for question, answer in (("Apply these, but", "y"), (".envrc can run code on the host.", "n"),
                             (".mcp.json can run code on the host.", "y")):
        terminal.wait(question)
        terminal.type(answer)
    terminal.wait("is kept")
    assert Path(".mcp.json").exists() and not Path(".envrc").exists()


def test_an_edit_made_while_the_question_stands_is_a_conflict(postern, tmux):
    draft(postern, "echo draft | tee a.txt b.txt").ok()
    terminal = tmux()
    terminal.postern("apply")
    terminal.wait("Apply these?")
    write("b.txt", "mine\n")
    refused = draft(postern, "true", env={"POSTERN_TEST_DRAFT_SPEEDUP": "300"})
    assert refused.returncode == 125 and "another postern" in refused.stderr
    terminal.type("y")
    terminal.wait("conflict: b.txt")
    assert Path("a.txt").read_text() == "one\n"


def test_links_on_either_side_lead_no_write_outside(postern, scratch):
    write(scratch / "target", "outside\n")
    os.symlink(scratch, "out"), os.symlink(scratch / "target", "file")
    before = read_tree(scratch)
    draft(postern, "rm -r out file src; mkdir out; echo 1 | tee out/target file; "
                   f"ln -s {scratch} src; ln -s {scratch}/target leak; chmod 6755 a.txt").ok()
    assert "outside" not in postern("diff").ok()
    postern("apply", "--yes").ok()
    assert read_tree(scratch) == before and os.readlink("src") == str(scratch)
    assert Path("out/target").read_text() == "1\n" and os.stat("a.txt").st_mode == 0o100755


def test_the_copy_shares_no_file_with_the_workspace(postern):
    with open("sparse", "wb") as file:
        file.seek(1 << 30)
        file.write(b"end")
    draft(postern, "test $(tail -c 3 sparse) = end").ok()
    assert (copy_of() / "sparse").stat().st_blocks < 1000
    assert {each.stat().st_nlink for each in copy_of().rglob("*") if each.is_file()} == {1}


def test_what_cannot_be_copied_is_named(postern):
    write("unreadable", mode=0)
    os.mkfifo("pipe")
    result = draft(postern, "mkfifo other; echo 1 >locked; chmod 0 locked src")
    assert "unreadable cannot be read" in result.stderr and result.returncode == 0
    assert "removed" in postern("apply", "--yes").ok()
    assert Path("pipe").is_fifo() and Path("unreadable").exists() and Path("locked").exists()


def test_a_folder_past_the_longest_path_stays_in_the_draft(postern):
    name = "d" * 249
    fits = "/".join([name] * 14) + "x"
    assert len(fits) == 3500
    draft(postern, f"mkdir -p {fits} {fits}y; echo 1 >{fits}/f; echo 1 >{fits}y/f").ok()
    result = postern("apply", "--yes")
    assert "is kept" in result.ok() and "left ddd" in result.stderr
    assert Path(fits, "f").exists() and not Path(fits + "y").exists()


def test_a_copy_that_will_not_fit_is_refused(postern, scratch, mount_tmpfs):
    write("large", b"x" * 2_000_000)
    postern.env["XDG_STATE_HOME"] = str(mount_tmpfs(scratch / "state", "size=1m"))
    for flag in ("--draft", "--undoable"):
        result = postern.sh("echo ran", flag)
        assert (result.returncode, result.stdout) == (125, "") and "will not fit" in result.stderr
    assert names(postern) == []


def test_a_long_copy_shows_progress(postern):
    for number in range(2000):
        write(f"data/{number}")
    result = draft(postern, "true", env={"POSTERN_TEST_COPY_SPEEDUP": "1000"})
    assert result.stderr.count("copying the workspace") == 1


@pytest.mark.parametrize("name", ["../x", "a b", ".x", "-x", "run-1", "guarded", "x" * 65])
def test_a_bad_name_is_refused(postern, name):
    result = draft(postern, "echo ran", name=name)
    assert (result.returncode, result.stdout) == (125, "") and "name" in result.stderr
    assert postern("discard", "--yes", f"--draft={name}").returncode == 1


def test_the_longest_name_works(postern):
    draft(postern, "git tag v1", name="x" * 64).ok()
    postern("apply", "--yes").ok()
    assert git("for-each-ref", "refs/postern")


def test_discard_asks_and_clean_keeps_changes(postern):
    before = read_tree(with_git=True)
    for name, script in (("files", "echo 1 >a.txt"), ("commit", "git commit -qm x --allow-empty"),
                         ("same", "touch a.txt; git status"), ("other", "rm b.txt")):
        draft(postern, script, name=name).ok()
    assert postern("discard", "--draft=other").returncode == 1
    postern("discard", "--draft=other", "--yes").ok()
    assert "would remove draft same" in postern("clean", "--dry-run").ok()
    assert "kept draft files of ~/project (1 modified)" in postern("clean").ok()
    assert names(postern) == ["commit", "files"]
    running = hold(postern, "true", "--draft=files")
    assert "it is running" in postern("clean", "--force").stderr
    running.send_signal(signal.SIGKILL), running.wait()
    postern("clean", "--force", "--here").ok()
    assert names(postern) == [] and read_tree(with_git=True) == before


def test_the_changes_key_sets_the_default_and_a_floor(postern):
    def kind(*flags):
        result = postern.sh("echo x >>a.txt", *flags)
        return ("refused" if result.returncode else "draft" if "postern apply" in result.stderr
                else "undoable" if "postern undo" in result.stderr else "direct")
    assert kind() == "direct" and kind("--draft", "--undoable") == "refused"
    postern.config("[filesystem]\nchanges = undoable\n")
    assert (kind(), kind("--draft"), kind("--set", "filesystem.changes=direct")) == (
        "undoable", "draft", "direct")
    write(".postern.ini", "[filesystem]\nchanges = direct\n")
    postern("trust", "--yes").ok()
    assert kind() == "undoable"
    write(".postern.ini", "[filesystem]\nchanges = draft\n")
    assert kind() == "draft"
    os.remove(".postern.ini")
    postern.system_config("[filesystem]\nchanges = draft\n")
    assert kind() == "draft" and kind("--undoable") in ("draft", "refused")


def test_a_draft_needs_a_workspace(postern, home):
    assert "no workspace" in draft(postern, "true", cwd=home).stderr
    postern.config("[filesystem]\nchanges = draft\n")
    postern.sh("true", cwd=home).ok()


def test_no_pregrant_applies_and_the_prompt_says_where_it_runs(postern, tmux, workspace):
    postern.config("[approval]\npregrant = touch proof\n")
    terminal = tmux()
    terminal.postern("run", "--draft", "--", "postern", "escalate", "touch", "proof")
    assert "the draft's changes are not there" in terminal.wait("Type your answer")
    terminal.type(terminal.match(r"^  (o\d{4})   yes")[1])
    terminal.wait("has no changes")
    assert (workspace / "proof").exists()


@pytest.mark.parametrize("flag", ["--draft", "--undoable"])
def test_a_launch_that_fails_leaves_no_copy(postern, flag):
    result = postern.sh("true", flag, "--log", "/nowhere/log")
    assert result.returncode == 125 and names(postern) == []


def test_protect_lines_hold_inside_a_draft(postern):
    draft(postern, "! echo x >>a.txt && echo x >.envrc", "--set", "filesystem.protect=a.txt").ok()


def test_the_fallback_cannot_reach_the_real_workspace(postern, scratch):
    key = write(scratch / "project/.env", "sesame")
    result = draft(postern, f"! cat {key} && ! touch {key}.new", "--set",
                   "sandbox.isolation=fallback", cwd=key.parent)
    assert f"the draft is at {copy_of()}" in result.stderr and result.returncode == 0
    assert draft(postern, f"touch {key}.new", "--set", "sandbox.isolation=fallback", "--write",
                 scratch, cwd=key.parent).returncode != 0
