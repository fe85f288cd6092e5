"""No write outside the workspace is diverted in silence, and `clean` loses none."""
from pathlib import Path

import pytest

from rig import services, write

GIT = " ".join(services.GIT)


def private_home(postern):
    return next((postern.log.path.parent / "workspaces").glob("*/home"))


def repository(postern, folder):
    folder.mkdir(parents=True, exist_ok=True)
    postern.outside("sh", "-c", f"git init -q && {GIT} commit -qm A --allow-empty", cwd=folder).ok()
    return folder


@pytest.mark.parametrize("path, named", [("~/notes", "~/notes"), ("~/src/lib/new", "~/src/lib"),
                                         ("~/go/bin/tool", "~/go/bin")])
def test_a_write_in_home_is_announced_once(postern, isolation, home, path, named):
    app = write(home / "src/app/file").parent
    result = postern.sh(f"mkdir -p $(dirname {path}) && echo work > {path}; sleep 0.02", cwd=app)
    assert f"{named} was written in the sandbox's private home" in result.stderr
    assert str(private_home(postern).relative_to(home)) in result.stderr
    assert "private home" not in postern.sh(f"cat {path}", cwd=app).stderr
    assert f"{named} was written" in postern.sh(f"echo more >> {path}", cwd=app).stderr


def test_caches_dotfiles_and_granted_paths_are_not_announced(postern, isolation, home):
    write(home / "notes/a")
    result = postern.sh("cd; mkdir -p .cache go/pkg/mod empty/a; "
                        "for f in .cache/a .rc go/pkg/mod/a notes/b; do echo a > $f; done",
                        "--write", "~/notes", "--read", write(home / "file", "a"))
    assert result.returncode == 0 and "private home" not in result.stderr


def test_a_worktree_beside_the_workspace_fails_or_is_announced(postern, isolation, workspace):
    repository(postern, workspace)
    result = postern.sh("git worktree add ../wt", "--set", "filesystem.git=writable")
    if isolation == "fallback":
        assert result.returncode != 0 and "Permission denied" in result.stderr
        return
    assert "~/wt was written in the sandbox's private home" in result.stderr
    assert "  wt\n" in postern("clean").ok() and (private_home(postern) / "wt/.git").exists()


def test_a_worktree_in_the_private_tmp_is_announced(postern):
    result = postern.sh("git worktree add ../wt; git worktree add inside",
                        "--set", "filesystem.git=writable",
                        cwd=repository(postern, Path("/tmp/app")))
    assert "the worktree /tmp/wt was in a private" in result.stderr
    assert "worktree /tmp/app" not in result.stderr


def test_ten_strays_are_named_at_exit(postern):
    errors = postern.sh("cd; touch $(seq 12)").stderr
    assert errors.count("was written") == 10 and "2 more" in errors


def test_clean_keeps_and_names_what_is_not_a_cache(postern, isolation, home):
    write(home / ".gitconfig", "[user]\nname = a\n")
    write(home / ".npmrc", "fund=false\n")
    postern.sh("cd; mkdir -p .cache .config/tool src/lib go/pkg/mod; echo login >> .npmrc; "
               "for f in .cache/a .config/tool/a src/lib/a go/pkg/mod/a; do echo a > $f; done").ok()
    folder = private_home(postern)
    assert "would keep" in postern("clean", "--dry-run").ok() and (folder / ".cache/a").exists()
    shown = postern("clean").ok()
    named = {line.strip() for line in shown.splitlines() if line.startswith("  ")}
    assert named == {".config/tool", ".npmrc", "src"} and "--force" in shown
    left = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert left == {".config/tool/a", ".npmrc", "src/lib/a"}
    assert postern("clean", "--forget").returncode == 1 and folder.exists()
    postern("clean", "--force").ok()
    assert not folder.exists()


def test_clean_removes_a_home_that_has_only_caches(postern, isolation, home):
    write(home / ".npmrc", "fund=false\n")
    write(home / ".cargo/bin/cargo")
    postern.sh("mkdir ~/.cache; echo a > ~/.cache/a", "--read", write(home / "file", "a")).ok()
    folder = private_home(postern)
    assert "kept" not in postern("clean").ok() and not folder.exists()


def test_clean_follows_no_link_to_a_cache(postern, scratch):
    cached = write(scratch / "pkg/mod/a")
    postern.sh(f"ln -s {scratch} ~/go; ln -s {scratch} ~/.cache; mkdir -m 0 ~/locked").ok()
    assert "  go\n" in postern("clean").ok() and cached.exists()


def test_a_folder_too_large_to_search_counts_as_work(postern):
    for count, is_kept in (19000, False), (20001, True):
        postern.sh("mkdir -p ~/many").ok()
        for number in range(count):
            (private_home(postern) / f"many/{number}").mkdir()
        assert ("  many\n" in postern("clean").ok()) == is_kept
