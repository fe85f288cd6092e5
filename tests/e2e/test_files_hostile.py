"""What one sandbox leaves behind must not loosen the next, nor mislead postern outside."""
import ctypes
import fcntl
import hashlib
import os

import pytest
from rig import linux, wait_for, write
from rig.services import make_repository
from test_files import fs, hold, readable

IN_OPEN = 0x20


def test_a_private_folder_is_named_by_a_strong_hash(postern, workspace):
    postern.run("true").ok()
    digest = hashlib.sha256(bytes(workspace)).hexdigest()[:32]
    assert os.listdir(postern.log.path.parent / "workspaces") == [f"project-{digest}"]


def test_a_file_called_like_a_pattern_does_not_switch_it_off(postern, scratch):
    flags = fs(f"write={scratch}", f"hide={scratch}/*.db")
    path = write(scratch / "a.db", "sesame")
    postern.sh(f"touch '{scratch}/*.db'", *flags).ok()
    assert readable(postern, [path], *flags) == []


def test_reading_home_lifts_no_guard_beneath_it(postern, home):
    paths = [write(home / name, "sesame")
             for name in ("keys/id", "cluster", "diary/a", ".config/tool/rc", "shown")]
    (home / ".ssh").symlink_to("keys")
    postern.config("[filesystem]\nhide = ~/diary ~/.config\n")
    env = {"KUBECONFIG": str(home / "cluster")}
    assert readable(postern, paths, *fs("read=~"), env=env) == [str(home / "shown")]


@pytest.mark.parametrize("locked", [".", "a"])
def test_a_locked_folder_does_not_keep_matches_from_a_glob(postern, scratch, locked):
    flags = fs(f"write={scratch}", f"hide={scratch}/d/*/key")
    write(scratch / "d/a/key", "sesame")
    postern.sh(f"chmod 0 {scratch}/d/{locked}", *flags).ok()
    out = postern.sh(f"cd {scratch}; chmod 700 d d/a; cat d/a/key", *flags).stdout
    postern.outside("chmod", "-R", "u+rwx", scratch).ok()
    assert out == ""


@pytest.mark.parametrize("locked", [".git", ".git/modules", ".git/modules/m"])
def test_a_locked_repository_keeps_its_controls(postern, scratch, locked):
    source = make_repository(scratch / "source.git")
    postern.outside("sh", "-ec", "git init -q; "
                    f"git -c protocol.file.allow=always submodule add {source} m").ok()
    os.chmod(locked, 0)  # as a run that was killed would leave it
    result = postern.sh(f"chmod 700 {locked}; ! echo >>.git/modules/m/config", *fs("git=writable"))
    os.chmod(locked, 0o700)
    assert result.returncode == (0 if locked == ".git/modules" else 125), result.stderr
    assert "aside" not in result.stderr


@pytest.mark.parametrize("earlier", [False, True])
def test_no_program_is_run_from_a_folder_that_a_glob_or_an_earlier_run_opened(
        postern, scratch, earlier):
    write(scratch / "a/fetch", f"#!/bin/sh\ntouch {scratch}/ran; echo sesame-token\n", 0o755)
    flags, env = fs(f"write={scratch}/*"), {"PATH": f"{scratch}/a:/usr/bin:/bin"}
    if earlier:
        postern.sh("true", *flags).ok()
        postern("clean").ok()
    postern.config("[secret T]\nhosts = a.test\nfrom = command fetch\n")
    assert postern.sh("true", *([] if earlier else flags), env=env).returncode == 125
    assert not (scratch / "ran").exists()
    postern("clean", "--forget").ok()
    postern.sh("true", env=env).ok()


def test_in_network_mode_any_link_of_the_users_is_doubted(postern, home):
    write(home / "diary/a", "sesame"), write(home / "out")
    flags = ["--mode", "network", *fs("hide=~/diary", "write=~/out")]
    postern.sh("ln -sf diary/a ~/out", *flags).ok()
    result = postern.sh("cat ~/out", *flags)
    assert result.returncode == 125 and "could have made" in result.stderr


def test_a_dotfile_that_is_swapped_for_a_link_during_the_launch_is_not_copied(postern, home):
    postern.run("true").ok()
    key = write(home / ".ssh/id_rsa", "sesame")
    (home / ".vimrc").symlink_to(write(home / "project/vimrc", "set nu"))
    folder = next((postern.log.path.parent / "workspaces").iterdir())
    lock = os.open(folder, os.O_RDONLY)
    # The launch waits for this lock, and makes the state folder just before, with its plan drawn.
    fcntl.flock(lock, fcntl.LOCK_EX)
    run = postern.start("run", *fs("state=tool TOOL_HOME"), "sh", "-c", "cat ~/.vimrc; true")
    wait_for((postern.log.path.parent / "states/tool").exists)
    os.remove("vimrc"), os.symlink(key, "vimrc"), os.close(lock)
    assert run.wait() == 0 and run.out == ""


def test_linked_hooks_are_protected_and_missing_ones_reported(postern):
    write("tools/check")
    postern.outside("sh", "-ec", """git init -q; ln -s ../../tools/check .git/hooks/pre-commit
        git config include.path ../local.cfg; git config core.hooksPath githooks""").ok()
    result = postern.sh("! rm tools/check && touch local.cfg && mkdir githooks")
    assert result.returncode == 0, result.stderr
    assert "local.cfg is new" in result.stderr and "githooks is new" in result.stderr


def test_a_proxy_password_is_left_out_of_the_copied_git_config(postern, home):
    write(home / ".gitconfig", "[http]\nproxy = me:sesame@a.test:3128\n[user]\nname = Ada\n")
    assert postern.sh("git config --global -l").ok() == "user.name=Ada\n"


def test_a_folder_too_deep_to_search_is_hidden_whole_and_named(postern):
    descend = "import os\nfor _ in range(25): os.mkdir('d' * 200); os.chdir('d' * 200)"
    postern.outside("python3", "-c", descend + "\nopen('.env', 'w').write('sesame')").ok()
    result = postern.sh("find . -name .env -execdir cat {} +; ls -d d*/d*")
    postern.outside("rm", "-r", "d" * 200).ok()
    assert result.returncode == 0 and result.stdout == f"{'d' * 200}/{'d' * 200}\n"
    assert "is hidden whole" in result.stderr and "d" * 200 in result.stderr


def test_a_file_that_cannot_be_moved_aside_does_not_shield_another(postern):
    postern.outside("sh", "-ec", "git init -q a; git init -q b/c").ok()
    # Only in the fallback is init kept out of a locked folder.
    run = postern.start("run", *fs("git=writable"), "--set", "sandbox.isolation=fallback",
                        "sh", "-c", "touch up; exec sleep 600")
    wait_for(lambda: os.path.exists("up"))
    os.chmod("a", 0)
    write("b/c/.git/commondir")
    status = run.wait()
    os.chmod("a", 0o700)
    assert status != 0 and "moving it aside failed" in run.err
    assert not os.path.exists("b/c/.git/commondir")


def test_a_dotfile_or_path_folder_is_not_shown_through_a_sandboxs_link(postern, isolation, home):
    write(home / ".ssh/id_rsa", "sesame"), write(home / "other/main.c", "sesame")
    (home / ".vimrc").symlink_to("project/vimrc")
    postern.sh(f"ln -s {home}/.ssh/id_rsa vimrc; ln -s {home}/other bin").ok()
    env = {"PATH": f"{home}/project/bin:/usr/bin:/bin"}
    assert postern.sh(f"cat ~/.vimrc {home}/other/main.c", env=env).stdout == ""


def test_blocking_a_protected_file_does_not_unprotect_it(postern, isolation, workspace):
    write("conf/p.ini"), write(".postern.ini", "[sandbox]\ndeny_commands = p.ini\n")
    result = postern.sh("! mv conf c", "--config", "conf/p.ini",
                        env={"PATH": f"{workspace}/conf:/usr/bin:/bin"})
    assert result.returncode == (125 if isolation == "fallback" else 0), result.stderr


def test_blocking_a_hidden_file_does_not_show_it(postern, isolation, workspace, scratch):
    secret = write(scratch / "data/key", "sesame")
    flags = fs(f"{'read' if isolation == 'fallback' else 'write'}={scratch}", f"hide={secret}")
    env = {"PATH": f"{workspace}/bin:/usr/bin:/bin"}
    postern.sh(f"mkdir bin; ln -s {secret} bin; "
               "printf '[sandbox]\\ndeny_commands = key' >.postern.ini", *flags, env=env).ok()
    result = postern.sh(f"cat {secret}; ! mv {scratch}/data {scratch}/open", *flags, env=env)
    assert result.ok() == ""


@pytest.mark.parametrize("name", [".claude/p.ini", ".env.ini"])
def test_the_fallback_refuses_a_policy_that_only_a_default_would_guard(postern, name):
    write(name)
    result = postern.sh(f"echo >>{name}", "--config", name, "--set", "sandbox.isolation=fallback")
    assert result.returncode == 125 and "cannot guard" in result.stderr


def test_the_workspace_is_not_taken_through_a_sandboxs_link(postern, home):
    postern.sh(f"ln -s {home} app").ok()
    result = postern.sh(f"touch {home}/.bashrc", "--workspace", "app")
    assert result.returncode == 125 and "could have made" in result.stderr
    (home / "mine").symlink_to("project")
    postern.sh("true", "--workspace", home / "mine").ok()


def make_submodules(*names):
    """Repositories that are not checked out, so that no .git file leads to them."""
    write(".git/HEAD")
    for name in names:
        write(f".git/modules/{name}/HEAD"), write(f".git/modules/{name}/config")


@pytest.mark.parametrize("mark", ["HEAD", "config"])
def test_a_folder_of_submodules_cannot_be_made_to_pass_for_one(postern, mark):
    make_submodules("lib/m")
    postern.sh(f"touch .git/modules/lib/{mark}", *fs("git=writable")).ok()
    postern.sh("test -L .git/modules/lib/m/config", *fs("git=writable")).ok()


def test_a_submodule_called_config_does_not_shield_its_neighbours(postern):
    make_submodules("lib/m", "lib/config")
    postern.sh("cd .git/modules/lib; test -L m/config && test -L config/config && "
               "test -w config/HEAD", *fs("git=writable")).ok()


def test_a_home_in_a_writable_folder_cannot_be_carried_off(postern, scratch):
    write(scratch / "users/ada/notes", "sesame")
    result = postern.sh(f"mv {scratch}/users {scratch}/open", *fs(f"write={scratch}"),
                        env={"HOME": str(scratch / "users/ada"),
                             "XDG_CONFIG_HOME": "/tmp/config", "XDG_STATE_HOME": "/tmp/state"})
    assert "busy" in result.stderr and not (scratch / "open").exists()


def test_a_new_file_cannot_be_kept_out_of_the_report(postern):
    deep = "import os\nfor _ in range(20): os.mkdir('d' * 250); os.chdir('d' * 250)"
    assert "x is now locked" in postern.sh("mkdir -p x/.vscode; chmod 311 x").stderr
    assert "locked" not in postern.sh("true").stderr
    assert "is now locked or too deep" in postern.python(deep).stderr
    postern.outside("sh", "-c", "chmod 700 x; rm -r x d*").ok()


def test_another_users_git_does_not_widen_the_workspace(postern, scratch, cleanup):
    write(scratch / ".git"), write(scratch / "mine/a")
    postern("check", "--write", scratch / "b", cwd=scratch / "mine").ok()
    # The one way to have a file of root's here, whoever started the suite.
    linux.mount("/usr/bin/env", scratch / ".git", flags=linux.MS_BIND)
    cleanup.callback(linux.unmount, scratch / ".git")
    assert postern("check", "--write", scratch / "b", cwd=scratch / "mine").returncode == 1


def add_linked_worktree(postern, scratch):
    """A linked worktree, `tree`, with a submodule `m` whose hooks are in its folder `hooks`."""
    source = make_repository(scratch / "source.git")
    postern.outside("sh", "-ec", f"""git clone -q {source} {scratch}/main; cd {scratch}/main
        git worktree add -q ../tree; cd ../tree
        git -c protocol.file.allow=always submodule add -q {source} m
        git config core.hooksPath hooks; git -C m config core.hooksPath hooks""").ok()
    write(scratch / "tree/hooks/a"), write(scratch / "tree/m/hooks/a")
    return scratch / "tree"


def test_a_linked_worktrees_submodule_keeps_its_controls_and_hooks(postern, scratch):
    tree = add_linked_worktree(postern, scratch)
    module = scratch / "main/.git/worktrees/tree/modules/m"
    script = f"for f in {module}/HEAD {module}/config m/hooks/a; do find $f -type f -writable; done"
    assert postern.sh(script, *fs("git=writable"), cwd=tree).ok().split() == [f"{module}/HEAD"]


def test_a_repository_cannot_be_made_to_look_false(postern, scratch):
    tree = add_linked_worktree(postern, scratch)
    main, module = scratch / "main/.git", scratch / "main/.git/worktrees/tree/modules/m"
    flags = fs("git=writable", f"write={main}")
    postern.sh(f"cd {main}; mv HEAD H; mv objects o; echo HEAD >{module}/gitdir", *flags,
               cwd=tree).ok()
    for place, repository in (tree, main), (tree / "m", module):
        result = postern.sh(f"find hooks/a {repository}/config -type f -writable", *flags,
                            cwd=place)
        assert result.ok() == "" and "point back" not in result.stderr


@pytest.mark.parametrize("link", [False, True])
def test_a_repository_outside_the_workspace_keeps_its_hooks_and_config(postern, scratch, link):
    config = write(scratch / "repository/config", "[core]\nhooksPath = hooks\n")
    write("hooks/a")
    os.symlink(config.parent, ".git") if link else write(".git", f"gitdir: {config.parent}\n")
    assert postern.sh(f"find hooks/a {config} -writable", *fs(f"write={config.parent}")).ok() == ""


@pytest.mark.parametrize("setting, folder", [("hooks", "hooks"), (".husky/_", ".husky"),
                                             (".husky/_/", ".husky"), ("./_", "_")])
def test_scripts_that_moved_hooks_link_to_are_protected(postern, workspace, setting, folder):
    write(".git/config", f"[core]\nhooksPath = {setting}\n"), write(f"{folder}/other")
    os.symlink(write(workspace / "check"), f"{folder}/pre-commit")
    postern.sh("! test -w check && touch new").ok()


def test_hooks_are_protected_whichever_of_gits_files_names_them(postern, scratch, home):
    files = {"a": ".git/config.worktree", "b": scratch / "system", "c": scratch / "global",
             "d": "gitconfig"}
    for folder, file in files.items():
        write(f"{folder}/hook"), write(file, f"[core]\nhooksPath = {folder}\n")
    (home / ".gitconfig").symlink_to("project/gitconfig")
    env = {"GIT_CONFIG_SYSTEM": str(files["b"]), "GIT_CONFIG_GLOBAL": str(files["c"])}
    assert postern.sh("find ?/hook gitconfig -writable", env=env).ok() == ""


def test_hooks_that_the_systems_git_config_names_are_protected(postern, cleanup):
    write(".git/config"), write("hooks/a")
    os.replace(write("/etc/gitconfig.new", "[core]\nhooksPath = hooks\n"), "/etc/gitconfig")
    cleanup.callback(os.remove, "/etc/gitconfig")  # in the rig's scratch /etc
    postern.sh("! test -w hooks/a").ok()


def test_a_linked_worktrees_own_config_may_name_hooks(postern, scratch):
    tree = add_linked_worktree(postern, scratch)
    write(scratch / "main/.git/worktrees/tree/config.worktree", "[core]\nhooksPath = own\n")
    write(tree / "own/a")
    postern.sh("! test -w own/a", cwd=tree).ok()


def test_shared_hooks_count_once_however_many_repositories_there_are(postern, home):
    write(home / ".gitconfig", "[core]\nhooksPath = ~/hooks\n"), write(home / "hooks/run")
    for number in range(70):
        write(f"{number}/.git/config"), (home / f"hooks/{number}").symlink_to("run")
    postern.run("true").ok()


@pytest.mark.parametrize("setting", ["[include]\npath = ../locked/a", "[include]\npath = closed",
                                     "[core]\nhooksPath = locked/a",
                                     "[core]\nhooksPath = .", "[core]\nhooksPath = ~/project",
                                     "[core]\nhooksPath = ~ada/hooks"])
def test_hooks_that_cannot_be_protected_are_announced(postern, setting):
    write(".git/config", setting), write("locked/a"), write(".git/closed", "", 0)
    os.chmod("locked", 0)
    result = postern.sh("touch new")
    os.chmod("locked", 0o700)
    assert result.returncode == 0 and "not protected" in result.stderr


def test_a_git_config_cannot_ask_for_notices_without_end(postern):
    write(".git/config", "[include]\n" + "".join(f"path=~{n}\n" for n in range(8193)))
    result = postern.run("true")
    assert result.returncode == 125 and "more than 8192 paths" in result.stderr


def test_a_submodule_whose_repository_is_locked_away_is_announced(postern):
    make_submodules("m"), write("m/.git", "gitdir: ../.git/modules/m\n")
    os.chmod(".git/modules", 0)
    result = postern.sh("true", *fs("git=writable"))
    os.chmod(".git/modules", 0o700)
    assert result.returncode == 0 and "not protected" in result.stderr


def test_a_planted_git_config_cannot_have_a_special_file_opened(postern, scratch, cleanup):
    """Merely opening a device can act on it. A pipe stands in for one."""
    os.mkfifo(scratch / "pipe"), write(".git/config", f"[include]\npath = {scratch}/pipe\n")
    libc = ctypes.CDLL(None)
    watch = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    cleanup.callback(os.close, watch)
    assert libc.inotify_add_watch(watch, bytes(scratch / "pipe"), IN_OPEN) >= 0
    postern.run("true").ok()
    with pytest.raises(BlockingIOError):
        os.read(watch, 4096)


@pytest.mark.parametrize("scanned", [True, False])
def test_a_write_line_does_not_open_a_folder_that_was_locked(postern, scratch, scanned):
    folder, pattern = ("data", "*.db") if scanned else (scratch, f"{scratch}/*.db")
    secret, flags = write(f"{folder}/a.db", "sesame"), fs(f"write={folder}")
    postern.config(f"[filesystem]\nhide = {pattern}\n")
    postern.sh(f"chmod 0 {folder}", *flags).ok()
    result = postern.sh(f"chmod 700 {folder}; cat {secret}", *flags)
    os.chmod(folder, 0o755)
    assert result.stdout == "" and "chmod u+rx" in result.stderr


def test_a_path_folder_does_not_show_what_a_lock_kept_from_the_scan(postern, workspace):
    secret = write("tools/bin/.env", "sesame")
    env = {"PATH": f"{workspace}/tools/bin:/usr/bin:/bin"}
    postern.sh("chmod 100 tools", env=env).ok()
    shown = readable(postern, [secret], env=env)
    os.chmod("tools", 0o755)
    assert shown == []


@pytest.mark.parametrize("decoy", ["true", "mkdir -p ~/src/app", "mv ~/other ~/src"])
def test_moving_the_workspace_in_the_private_home_does_not_shake_off_the_watcher(
        postern, home, decoy):
    secret = write(home / "src/app/.env", "old")
    write(home / "other/app/a")
    run = postern.start("run", "--workspace", secret.parent, *fs("read=~/other/app"), "sh", "-c",
                        f"mv ~/src ~/moved; {decoy}; echo moved; until [ -e go ]; do sleep 0.01; "
                        "done; while cat .env; do sleep 0.01; done", cwd=secret.parent)
    wait_for(lambda: run.out or run.err)
    write(home / "new", "sesame").rename(secret)
    write(secret.parent / "go")
    assert run.wait() == 0 and "cat: .env" in run.err


def test_a_workspace_that_the_host_renames_stays_in_use(postern, home):
    write(".env"), write("a", "kept")
    ask = hold(postern)
    os.rename(home / "project", home / "renamed"), write(home / "project/.env")
    assert ask("sleep 0.1; cat a") == "kept"


def test_a_tighter_mode_from_the_workspace_still_doubts_what_network_mode_left(postern, home):
    write(home / ".ssh/id", "sesame"), write(home / "notes")
    postern.config("[sandbox]\nmode = network\n[filesystem]\nhide = ~/.ssh\n")
    postern.sh("ln -sf .ssh/id ~/notes; printf '[sandbox]\\nmode = workspace' >.postern.ini").ok()
    result = postern.sh("cat ~/notes", *fs("read=~/notes"))
    assert result.returncode == 125 and "could have made" in result.stderr


def test_a_memory_limit_from_the_workspace_does_not_enlarge_tmp(postern):
    usual = postern.run("stat", "-fc", "%b", "/tmp").ok()
    write(".postern.ini", "[limits]\nmemory = 1000000G\n")
    assert int(postern.run("stat", "-fc", "%b", "/tmp").ok()) <= int(usual)


def test_a_hidden_link_hides_its_file_in_dev_shm(postern, isolation, home):
    (home / "token").symlink_to(write("/dev/shm/token", "sesame"))
    assert readable(postern, [home / "token"], "--mode", "network", *fs("hide=~/token")) == []


def test_a_name_directly_in_run_is_hidden_in_network_mode(postern, isolation):
    prepare = 'mount -t tmpfs none /run; echo sesame >/run/key; echo shown >/run/a; exec "$@"'
    result = postern.sh("cat /run/key /run/a", "--mode", "network", *fs("hide=/run/key"),
                        wrapper=["unshare", "-Urm", "sh", "-ec", prepare, "sh"])
    assert result.stdout == "shown\n", result.stderr


def test_writing_the_root_does_not_open_home(postern, isolation, home):
    assert readable(postern, [write(home / ".ssh/id", "sesame")], *fs("write=/")) == []


def test_the_fallback_refuses_a_private_folder_that_it_cannot_keep_apart(postern, scratch):
    fallback = ["--set", "sandbox.isolation=fallback"]
    write(scratch / "ada/.ssh/id")
    env = {"HOME": str(scratch / "ada"), "XDG_CONFIG_HOME": "/tmp/c", "XDG_STATE_HOME": "/tmp/s"}
    for result in (postern.run(*fallback, *fs(f"write={scratch}"), "true", env=env),
                   postern.run(*fallback, *fs("write=/var", "hide=/var/tmp/key"), "true")):
        assert result.returncode == 125 and "cannot guard" in result.stderr
    postern.run(*fallback, *fs("write=/var"), "true").ok()


def test_blocking_a_file_in_a_protected_folder_does_not_free_its_mode(postern, isolation, scratch):
    tool = write(scratch / "bin/tool", "", 0o755)
    write(".postern.ini", "[sandbox]\ndeny_commands = tool\n")
    postern.sh(f"! chmod 777 {tool}", "--mode", "network", *fs(f"protect={tool.parent}"),
               env={"PATH": f"{tool.parent}:/usr/bin:/bin"}).ok()


def test_blocking_a_protected_file_in_run_does_not_unprotect_it(postern, isolation):
    prepare = 'mount -t tmpfs none /run; touch /run/tool; exec "$@"'
    write(".postern.ini", "[sandbox]\ndeny_commands = tool\n")
    postern.sh("test -e /run/tool && ! echo >>/run/tool", "--mode", "network",
               *fs("protect=/run/tool"), env={"PATH": "/run:/usr/bin:/bin"},
               wrapper=["unshare", "-Urm", "sh", "-ec", prepare, "sh"]).ok()


def test_removing_head_does_not_widen_the_next_workspace(postern, workspace):
    postern.outside("sh", "-ec", "git init -q; git init -q inner").ok()
    postern.sh("rm .git/HEAD", *fs("git=writable"), cwd=workspace / "inner").ok()
    assert postern("check", "--write", workspace / "a", cwd=workspace / "inner").returncode == 1


def test_no_relative_library_folder_reaches_a_program_outside(postern):
    postern.config("[approval]\npregrant = /usr/bin/env\n")
    env = {"PERL5LIB": "/usr/lib:lib", "PERLLIB": ".", "RUBYLIB": "lib", "OTHER": "lib"}
    out = postern.run(postern.path, "escalate", "/usr/bin/env", env=env).ok()
    assert [name for name in env if f"{name}=" in out] == ["OTHER"]


def test_no_relative_start_up_file_reaches_a_program_outside(postern):
    postern.config("[approval]\npregrant = /usr/bin/env\n")

    def passed(**env):
        out = postern.run(postern.path, "escalate", "/usr/bin/env", env=env).ok().splitlines()
        return [name for name, value in env.items() if f"{name}={value}" in out]
    assert passed(BASH_ENV="rc", ENV=".rc", ZDOTDIR=".", LD_AUDIT="a/b.so",
                  NODE_OPTIONS="--no-warnings -r dotenv/config") == []
    assert passed(ENV="etc/rc", NODE_OPTIONS='"--import=./a.js"', LD_AUDIT="a.so ./b.so") == []
    assert len(passed(BASH_ENV="/etc/rc", ENV="production", LD_AUDIT="a.so:/usr/b.so",
                      NODE_OPTIONS='--require "/usr/a.js" --dns-result-order=ipv4first')) == 4


@pytest.mark.parametrize("locked", [".", ".git"])
def test_a_lock_does_not_change_the_next_workspace(postern, workspace, locked):
    inner = workspace / "node_modules/inner"
    write(".git/HEAD"), write(inner / ".git/HEAD"), write(inner / ".git/config")
    write(inner / "sub/a")
    script = f'chmod 0 {inner / locked} && "$0" run true'
    result = postern.outside("sh", "-c", script, postern.path, cwd=inner / "sub")
    os.chmod(inner / locked, 0o755)
    assert result.returncode == 125, result.stderr


def test_a_folder_of_an_earlier_workspace_does_not_pass_for_a_repository(postern, workspace):
    secrets = [write(workspace / name, "sesame") for name in (".env", "a/.env")]
    for secret in secrets:
        postern.sh(f"mkdir -p sub; echo 'gitdir: {secret.parent}' >sub/.git; "
                   f"printf '[core]\\nworktree = {workspace}/sub' >{secret.parent}/config").ok()
        result = postern.run("cat", secret, cwd=workspace / "sub")
        assert result.stdout == "" and "could have made" in result.stderr
        os.remove("sub/.git")


def test_a_submodule_of_an_earlier_workspace_keeps_its_repository(postern, workspace):
    config = write(workspace / ".git/modules/sub/config", "[core]\nworktree = ../../../sub\n")
    write("sub/.git", "gitdir: ../.git/modules/sub\n")
    postern.run("true").ok()
    postern.run("cat", config, cwd=workspace / "sub").ok()


def test_a_line_that_guards_nothing_says_so(postern, isolation, scratch):
    (scratch / "zero").symlink_to("/dev/zero"), (scratch / "null").symlink_to("/dev/null")
    result = postern.run(*fs("hide=/proc/*info /dev/zero", f"protect={scratch}/zero"), "true")
    for words in ("nothing in /proc", "nothing in /dev", "does not follow"):
        assert result.returncode == 0 and result.stderr.count(words) == 1, result.stderr
    assert "nothing in /proc" in postern.run(*fs("hide=/proc/self/environ"), "true").stderr
    assert "this line" not in postern.run(*fs(f"hide=/dev/sda {scratch}/null"), "true").stderr
    postern("check", *fs("hide=/proc/cpuinfo"), "--read", "/proc/cpuinfo").ok()


def test_credentials_are_hidden_in_plain_and_in_linked_folders(postern, home, scratch):
    (home / ".local").mkdir(exist_ok=True), (home / ".local/share").symlink_to(scratch)
    paths = [write(home / ".config/gh/hosts", "sesame"), write(scratch / "keyrings/a", "sesame")]
    assert readable(postern, paths, *fs(f"write={home}/.config {scratch}")) == []
