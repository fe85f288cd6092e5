"""What a sandbox can read and write: modes, credentials, variables, and postern's own files."""
import os
import subprocess

import pytest
from rig import wait_for, write
from rig.machine import SYSTEM_BUNDLE
from rig.services import make_repository

KEY = "-----BEGIN PRIVATE KEY-----\nsesame\n"


def fs(*settings):
    return [word for each in settings for word in ("--set", f"filesystem.{each}")]


def readable(postern, paths, *flags, **options):
    script = f'for f in {" ".join(map(str, paths))}; do grep -qs sesame $f && echo $f; done; true'
    assert len(postern.outside("sh", "-c", script).ok().split()) == len(paths)
    return postern.sh(script, *flags, **options).ok().split()


def hold(postern, *flags):
    """A shell in a running sandbox, and a function that has it run one line."""
    shell = postern.start("run", *flags, "--", "sh", stdin=subprocess.PIPE)

    def ask(line):
        count = shell.out.count("<end>")
        os.write(shell.stdin.fileno(), f"{line}; echo '<end>'\n".encode())
        wait_for(lambda: shell.out.count("<end>") > count, lambda: shell.err)
        return shell.out.split("<end>")[count].strip()
    ask("true")
    return ask


def test_only_the_workspace_and_private_folders_are_writable(
        postern, isolation, workspace, home, scratch):
    postern.sh(f'echo 1 >kept; echo 2 >~/t.tmp; mv ~/t.tmp ~/t; mktemp; ! echo >{scratch}/x').ok()
    assert postern.sh("cat kept ~/t").ok() == "1\n2\n"
    assert not (home / "t").exists() and os.listdir("/tmp") == []
    postern.sh(f"echo >{scratch}/x", *fs(f"write={scratch}")).ok()
    assert os.listdir(workspace) == ["kept"] and (scratch / "x").exists()


def test_modes_show_more_or_less_of_home(postern, isolation, home):
    key, other, tool = paths = [write(home / name, "sesame")
                                for name in (".ssh/id_rsa", "other/main.c", ".nvm/node")]
    assert readable(postern, paths) == [str(tool)]
    assert readable(postern, paths, *fs("read=~")) == [str(other), str(tool)]
    assert readable(postern, paths, *fs("read=~/.ssh")) == [str(key), str(tool)]
    assert len(readable(postern, paths, "--mode", "network")) == 3
    if isolation == "namespaces":
        assert readable(postern, paths, "--mode", "strict") == []
    assert readable(postern, paths) == [str(tool)]


def test_workspace_credentials_are_hidden(postern):
    hidden = [".env", "a/b/.env.local", "id_rsa", "my-service-account.json", "k.pem", "x.tfstate",
              "a/secrets/x"]
    shown = [".env.example", "cert.pem", "node_modules/.env"]
    for name in hidden + shown:
        write(name, KEY if name == "k.pem" else "sesame")
    assert readable(postern, hidden + shown, *fs("hide=secrets/ *.tfstate")) == shown
    assert readable(postern, [".env", "k.pem"], *fs("read=.env")) == [".env"]
    assert "read = ~/project/.env" in postern("config").ok()


def test_a_hidden_file_cannot_be_carried_out_of_the_next_run(postern):
    write("a/b/.env", "sesame")
    postern.sh("! mv a node_modules && ! mv a/b/.env x && echo >f && ln f a/b/f && chmod 0 a").ok()
    assert "sesame" not in postern.sh("chmod 700 a; cat a/b/.env").stdout
    os.chmod("a", 0o700)


def test_replaced_files_are_covered_again(postern, home):
    write("a/.env", "old"), write("Makefile"), write(home / ".config/tool/rc")
    ask = hold(postern, *fs("protect=Makefile", "read=~/.config"))
    write(home / ".config/gh/hosts.yml", "sesame")
    assert ask("cat ~/.config/gh/hosts.yml") == ""
    for _ in range(3):
        write("new", "sesame").rename("a/.env")
        write("new", "sesame").rename("Makefile")
        wait_for(lambda: ask("cat a/.env; test -w Makefile && echo open") == "")
    os.rename("a", "b")
    write("a/.env", "sesame")
    wait_for(lambda: ask("cat a/.env") == "")
    assert ask("mv a c || echo pinned") == "pinned"


def test_a_hide_line_covers_a_file_that_appears_during_the_run(postern):
    ask = hold(postern, *fs("hide=.env"))
    write(".env", "sesame")
    wait_for(lambda: ask("cat .env") == "")


def test_files_that_run_code_are_protected_and_new_ones_reported(postern):
    write(".vscode/tasks.json"), write("real"), os.symlink("real", ".envrc")
    result = postern.sh("! rm .vscode/tasks.json && ! rm .envrc && ! rm real && mkdir -p x/.claude")
    assert result.returncode == 0 and "x/.claude is new" in result.stderr
    postern.sh("rm .vscode/tasks.json", *fs("write=.vscode")).ok()


@pytest.mark.parametrize("mode", ["workspace", "network"])
def test_policy_and_log_are_out_of_reach(postern, isolation, home, mode):
    postern.config("; sesame\n")
    assert readable(postern, [postern.user_file], "--mode", mode) == []
    postern.sh(f"echo x >>{postern.log.path}; mv {home}/.config {home}/c", "--mode", mode)
    assert postern.user_file.exists() and postern.log.text() == ""


def test_own_files_in_the_workspace_are_guarded_or_refused(postern, isolation):
    write("conf/p.ini", "[approval]\nhook = ~/project/hook\n"), write("hook", "", 0o755)
    result = postern.sh("! rm conf/p.ini && ! mv conf c && ! rm hook && ! cat log",
                        "--config", "conf/p.ini", "--log", "log")
    assert result.returncode == (125 if isolation == "fallback" else 0), result.stderr


def test_a_link_that_a_sandbox_could_have_made_is_not_followed(postern, home, scratch):
    postern.sh(f"ln -s {scratch} out").ok()
    (home / "next").mkdir()
    result = postern.sh("true", *fs("write=~/project/out"), cwd=home / "next")
    assert result.returncode == 125 and "could have made" in result.stderr
    (home / "mine").symlink_to(scratch)
    postern.sh("echo >~/mine/x", *fs("write=~/mine")).ok()
    postern.sh(f"ln -s {scratch} ~/.nvm").ok()
    write(home / ".nvm/node", "sesame")
    assert postern.sh("cat ~/.nvm/node").ok() == "sesame" and os.listdir(scratch) == ["x"]


def test_the_system_file_is_a_floor(postern, scratch):
    path = write(scratch / "d/x", "sesame")
    postern.system_config(f"[filesystem]\nhide = {scratch}/d\nprotect = Makefile\n")
    write("Makefile")
    assert readable(postern, [path], *fs(f"read={path}")) == []
    postern.sh("! rm Makefile", *fs("write=Makefile")).ok()


def test_variables_are_filtered(postern, isolation):
    env = {"API_KEY": "sesame", "MY_APP_A": "a"}
    out = postern.sh("env; cat /proc/[0-9]*/environ; true", "--set", "environment.pass=MY_APP_*",
                     "--set", "environment.set=CI=1", env=env).ok()
    assert "sesame" not in out and "MY_APP_A=a" in out and "CI=1" in out
    assert "API_KEY" in postern("config", env=env).ok()


def test_pass_lets_in_no_copy_of_a_secret(postern):
    postern.config("[network]\nallow = a.test\n[secret T]\nhosts = a.test\n")
    env = {"T": "sesame-token", "COPY": "sesame-token", "AUTH": "Bearer sesame-token", "OTHER": "a"}
    out = postern.sh("env", "--set", "environment.pass=*", env=env).ok()
    assert "sesame" not in out and "OTHER=a" in out


def test_too_many_guards_stop_the_launch(postern):
    for number in range(8192):
        write(f".env.{number}")
        if number == 7900:
            postern("check", "--read", ".").ok()
    result = postern.run("true")
    assert result.returncode == 125 and "more than 8192 paths" in result.stderr


def test_npm_and_pip_use_private_caches(postern, isolation, registry, home):
    write("package.json", "{}")
    postern.sh(f"""set -e; export npm_config_cafile={SYSTEM_BUNDLE} PIP_CERT={SYSTEM_BUNDLE}
        npm install --no-audit --registry {registry.npm} greeting
        /usr/bin/python3 -m venv .venv; .venv/bin/pip install -qi {registry.pip} greeting
        test -d ~/.npm/_cacache; .venv/bin/python -c 'import greeting'; node -r greeting -e 0""",
               "--allow", registry.HOST, timeout=180).ok()
    assert not (home / ".npm").exists()


def test_caches_are_kept_shared_on_request_and_cleaned(postern, isolation, home):
    caches = ".cargo/registry go/pkg/mod .m2/repository"
    fill = f"cd; for c in {caches}; do mkdir -p $c/x; echo >$c/x/f; chmod 500 $c/x; done"
    write(home / ".cargo/bin/cargo", "#!/bin/sh\n", 0o755)
    postern.sh(fill + "; .cargo/bin/cargo && ! rm .cargo/bin/cargo").ok()
    postern.sh("test -f ~/go/pkg/mod/x/f && mkdir -p ~/$(seq -s/ 200)").ok()
    assert not (home / "go").exists() and "removed" in postern("clean").ok()
    postern.sh("! test -e ~/go && echo >~/.m2/repository/f", *fs("trust_caches=maven")).ok()
    assert (home / ".m2/repository/f").exists()
    hold(postern)
    assert "is using it" in postern("clean").stderr


def test_a_state_folder_is_kept_across_workspaces(postern, isolation, scratch):
    flags = fs("state=tool TOOL_HOME")
    postern.sh("echo login >$TOOL_HOME/f", *flags).ok()
    postern("clean").ok()
    assert postern.sh("cat $TOOL_HOME/f", *flags, cwd=scratch).ok() == "login\n"
    assert "state folder tool" in postern("clean", "--states").ok()


@pytest.fixture
def repository(postern, home):
    write(home / ".gitconfig", "[user]\nname = t\nemail = t@example.test\n"
          '[url "https://sesame@a.test/"]\ninsteadOf = x:\n[http]\nextraHeader = sesame\n')
    write("f"), write(".env.test", "committed")
    postern.outside("sh", "-ec", "git init -q; git add -A; git commit -qm a").ok()


def test_check_says_what_opening_gits_config_would_cost(postern, repository):
    assert "runs outside later" in postern("check", "--write", ".git/config").stdout
    assert postern("check", "--write", ".git/index").stdout.endswith("git = writable\n")


def test_check_goes_by_the_path_within_the_repository(postern, home):
    write(home / "hooks-app/.git/HEAD")
    result = postern("check", "--write", ".git/index", cwd=home / "hooks-app")
    assert result.stdout.endswith("git = writable\n")


def test_git_is_read_only(postern, repository, home):
    out = postern.sh("git log && git diff && ! git commit --allow-empty -m b && ! mv .git g && "
                     "git config --global a.b c && cat ~/.gitconfig").ok()
    assert "sesame" not in out and "b = c" not in (home / ".gitconfig").read_text()


@pytest.mark.parametrize("linked", [False, True])
def test_writable_git_commits_but_keeps_its_controls(postern, repository, workspace, home, linked):
    postern.outside("sh", "-ec", "git rm .env.test; git commit -mb; git worktree add ../w").ok()
    tree, git = home / "w" if linked else workspace, workspace / ".git"
    write(tree / ".env", "sesame")
    result = postern.sh(f"""echo >n && git add -A && git commit -m c && echo >m && git stash -u &&
        ! touch {git}/hooks/x && git config a.b c && ! mv .git g && echo /x >{git}/commondir""",
                        *fs("git=writable"), cwd=tree)
    assert result.returncode == 0 and "commondir aside" in result.stderr, result.stderr
    assert "[a]" not in (git / "config").read_text()
    assert postern.outside("git", "ls-files", cwd=tree).ok().split() == ["f", "n"]


def test_hidden_files_are_ignored_under_a_global_excludes_file(postern, home):
    write(home / ".gitconfig", "[core]\nexcludesFile = ~/.gitignore_global\n")
    write(home / ".gitignore_global", "*.o\n"), write(".env"), write("a.o"), write("a.c")
    postern.outside("git", "init", "-q").ok()
    assert postern.sh("git add -A && git ls-files", *fs("git=writable")).ok() == "a.c\n"


def test_a_git_file_must_be_pointed_back_to(postern, repository, workspace, home):
    write(home / "w/.git", f"gitdir: {workspace}/.git\n")
    result = postern.sh(f"cat {workspace}/.git/HEAD", cwd=home / "w")
    assert result.stdout == "" and "does not point back" in result.stderr


def test_hooks_are_protected_wherever_they_lie(postern, repository):
    write("tools/hooks/pre-commit"), write(".husky/pre-push"), write(".husky/_/h")
    postern.outside("sh", "-ec", """rm -r .git/hooks; ln -s ../tools/hooks .git/hooks
        git config core.hooksPath .husky/_; git remote add o https://u:p@a.test/""").ok()
    for flags in ([], fs("git=writable")):
        result = postern.sh("! rm .git/hooks && ! rm tools/hooks/pre-commit && ! mv tools t && "
                            "! rm .husky/pre-push && echo >tools/other", *flags)
        assert result.returncode == 0 and "holds a credential" in result.stderr


@pytest.mark.parametrize("file", [".gitconfig", ".config/git/config", "project/.git/config"])
@pytest.mark.parametrize("setting", ["[core]\nhooksPath = hooks\n",
                                     "[core]\nhooksPath = ~/project/hooks\n",
                                     "[include]\npath = ~/project/conf/first\n"])
def test_hooks_are_protected_whichever_file_names_them(postern, home, file, setting):
    write(".git/HEAD"), write(home / file, setting), write("hooks/pre-commit")
    write("conf/first", "[include]\npath = second\n")
    write("conf/second", "[core]\nhooksPath = hooks\n")
    result = postern.sh("for f in hooks/pre-commit conf/*; do test -w $f && echo $f; done; true")
    assert result.ok().split() == ([] if "include" in setting else ["conf/first", "conf/second"])


def test_submodules_commit_but_keep_their_controls(postern, repository, workspace, scratch):
    source = make_repository(scratch / "source.git")
    postern.outside("git", "-c", "protocol.file.allow=always", "submodule", "add", source,
                    "lib/m").ok()
    script = "git commit --allow-empty -m c && git config a.b c && ! rm .git"
    for options in ([], ["--workspace", "."]):
        postern.sh(script, *options, *fs("git=writable"), cwd=workspace / "lib/m").ok()
    postern.sh(f"cd lib/m && {script}", *fs("git=writable")).ok()
    assert "[a]" not in (workspace / ".git/modules/lib/m/config").read_text()


def test_a_new_commondir_is_moved_aside_during_the_run(postern, isolation, repository):
    ask = hold(postern, *fs("git=writable"))
    ask("echo /x >.git/commondir")
    wait_for(lambda: os.path.exists(".git/commondir.aside"))


def test_linked_credentials_and_secret_files_are_hidden(postern, home):
    write("dots/ssh/key", "sesame"), write("dots/aws", "sesame"), write("token", "sesame-token")
    (home / ".ssh").symlink_to("project/dots/ssh")
    (home / ".aws").mkdir()
    (home / ".aws/credentials").symlink_to(home / "project/dots/aws")
    postern.config("[network]\nallow = a.test\n"
                   "[secret T]\nhosts = a.test\nfrom = file ~/project/token\n")
    assert readable(postern, ["dots/ssh/key", "dots/aws", "token"]) == []


def test_a_dotfile_is_taken_back_once_it_is_hidden(postern, isolation, home):
    write(home / ".ssh/known_hosts", "sesame")
    assert postern.sh("cat ~/.ssh/known_hosts").ok() == "sesame"
    assert postern.sh("cat ~/.ssh/known_hosts", *fs("hide=~/.ssh")).stdout == ""


def test_a_root_caller_cannot_read_roots_keys(postern, isolation):
    options = {"root": True, "env": {"HOME": "/tmp/root"}, "cwd": "/"}
    postern.outside("sh", "-c", "mkdir /tmp/root; echo sesame >/tmp/root/.netrc", **options).ok()
    try:
        assert readable(postern, ["/tmp/root/.netrc"], *fs("read=/tmp/root"), **options) == []
        postern.sh("! cat /etc/shadow && ! touch /etc/postern/x", **options).ok()
    finally:
        postern.outside("rm", "-r", "/tmp/root", **options).ok()


def test_a_masked_proc_is_kept_read_only(postern, home):
    write(home / ".netrc", "sesame")
    other = postern.spawn("sleep", "600", env={"TOKEN": "sesame"})
    mask = 'mount --bind /dev/null /proc/version && exec "$@"'
    wrapper = ["unshare", "-Urm", "sh", "-c", mask, "sh"]
    result = postern.sh(f"test -d /proc/{other.pid} && ! cat /proc/{other.pid}/environ && "
                        f"! cat /proc/{other.pid}/root/{home}/.netrc && cat /proc/self/comm",
                        "--set", "sandbox.isolation=namespaces", wrapper=wrapper)
    assert result.ok() == "cat\n"


def test_no_program_is_run_outside_from_a_writable_folder(postern, workspace):
    write("bin/fetch", f"#!/bin/sh\ntouch {workspace}/ran; echo sesame-token\n", 0o755)
    postern.config("[secret T]\nhosts = a.test\nfrom = command fetch\n")
    result = postern.run("true", env={"PATH": f"{workspace}/bin:/usr/bin:/bin"})
    assert result.returncode == 125 and not os.path.exists("ran")


def test_sandboxes_share_a_private_home_at_once(postern, isolation, home):
    write(home / ".gitconfig", "[a]\nb = c\n"), write(home / ".nvm/node")
    runs = [postern.start("run", "sh", "-c", "git config a.b && cat ~/.nvm/node") for _ in range(8)]
    assert [(each.wait(), each.err) for each in runs if each.wait() != 0] == []


@pytest.mark.parametrize("tier, server", [("open", "127.0.0.9"), ("proxy-only", "127.0.0.1")])
def test_a_resolv_conf_that_links_into_run_still_serves(postern, tier, server):
    prepare = """mount -t tmpfs none /run; mount -t tmpfs none /etc
        echo nameserver 127.0.0.9 >/run/resolv.conf; ln -s ../run/resolv.conf /etc; exec "$@" """
    result = postern.run("--tier", tier, "cat", "/etc/resolv.conf",
                         wrapper=["unshare", "-Urm", "sh", "-ec", prepare, "sh"])
    assert f"nameserver {server}" in result.ok()
