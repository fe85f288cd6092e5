"""git inside has the user's config, wherever that keeps things, and none of its credentials."""
import shutil
from pathlib import Path

import pytest
from rig import write
from test_files import fs


def both(postern, script, *flags, **options):
    """What a script prints inside, which must be what it prints outside."""
    outside = postern.outside("sh", "-ec", script, **options).ok()
    assert postern.sh(f"set -e; {script}", *flags, **options).ok() == outside
    return outside


@pytest.fixture(autouse=True)
def repository(postern):
    postern.outside("git", "init", "-qb", "main").ok()


@pytest.mark.parametrize("condition", [
    "gitdir:~/project/", "gitdir/i:~/PROJECT/", "gitdir:./project/", "gitdir:project/",
    "onbranch:main", "hasconfig:remote.*.url:https://git.test/**"])
def test_a_conditional_include_sets_the_identity(postern, isolation, home, condition):
    write(home / ".gitconfig", f'[user]\nemail = me@home.test\n[includeIf "{condition}"]\n'
                               'path = dotfiles/git/work\n')
    write(home / "dotfiles/git/work", f"[include]\npath = {home}/dotfiles/git/../email\n")
    write(home / "dotfiles/email", "[user]\nemail = me@work.test\n[github]\ntoken = sesame\n")
    postern.outside("git", "remote", "add", "origin", "https://git.test/a").ok()
    assert both(postern, "git config user.email") == "me@work.test\n"
    other = "cd $(mktemp -d); git init -qb other; git config user.email"
    assert both(postern, other) == "me@home.test\n"
    assert "sesame" not in postern.sh("git config -l; cat ~/dotfiles/email").ok()


def test_the_files_and_programs_that_the_config_names_are_there(postern, isolation, home):
    write(home / ".gitconfig", f"""[core]
        excludesFile = ~/dotfiles/ignore
        attributesFile = {home}/dotfiles/attributes
        hooksPath = ~/dotfiles/hooks
        [commit]
        template = ~/dotfiles/message
        [alias]
        hello = "!~/dotfiles/hello --key ~/dotfiles/key"
        """)
    write(home / "dotfiles/ignore", "private\n"), write("private"), write("a.x")
    write(home / "dotfiles/attributes", "*.x marked\n"), write(home / "dotfiles/message", "Why:\n")
    for program in ("hello", "hooks/pre-commit"):
        write(home / "dotfiles" / program, "#!/bin/sh\necho $(basename $0)\n").chmod(0o755)
    write(home / "dotfiles/key", "sesame")
    script = ("git status -s; git check-attr marked a.x; git hello; git hook run pre-commit 2>&1; "
              "cat $(git config --path commit.template)")
    assert both(postern, script) == "?? a.x\na.x: marked: set\nhello\npre-commit\nWhy:\n"
    assert postern.sh(f"cat {home}/dotfiles/key").stdout == ""
    write(home / "dotfiles/ignore", "a.x\n")
    assert both(postern, "git status -s") == "?? private\n"


def test_settings_in_variables_come_in_without_credentials(postern, home):
    write(home / ".gitconfig", "[user]\nname = File\n")
    settings = {"user.name": "It's = me", "http.extraHeader": "X-Key: sesame",
                "Credential.helper": "!echo sesame", "url.https://sesame@git.test/.insteadOf": "a:"}
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for n, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{n}": key, f"GIT_CONFIG_VALUE_{n}": value}
    assert both(postern, "git config user.name", env=env) == "It's = me\n"
    assert "sesame" not in postern.sh("git config -l; env", env=env).ok()


@pytest.mark.parametrize("variable", ["XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"])
def test_a_variable_may_move_the_config(postern, home, variable):
    file = write(home / "moved/git/config", "[include]\npath = ~/name\n")
    write(home / "name", "[user]\nname = Moved\n")
    env = {variable: str(home / "moved" if variable == "XDG_CONFIG_HOME" else file)}
    assert both(postern, "git config user.name", env=env) == "Moved\n"


def test_variables_set_the_identity(postern):
    env = {"GIT_AUTHOR_NAME": "A", "GIT_AUTHOR_EMAIL": "a@a.test", "GIT_AUTHOR_DATE": "@5 +0000"}
    assert both(postern, "git var GIT_AUTHOR_IDENT", env=env) == "A <a@a.test> 5 +0000\n"


def test_every_setting_arrives_as_git_reads_it_but_for_credentials(postern, home):
    kept = ('\ufeff[a "s \\" . \\\\ t"]\r\nb = " x #\\n\\t\\"\\\\ " ; c\r\nbare\nempty =\n'
            '[Old.Style] k = a/\\\nb\n[a]\nb = 1\nb = 2\n[url "ssh://git@h/"]\ninsteadOf = h:\n')
    write(home / ".gitconfig", kept)
    expected = postern.outside("git", "config", "--global", "-lz").ok()
    write(home / ".gitconfig", kept + '[github] token = sesame\n[credential]\nhelper = sesame\n'
          '[url "https://sesame@h/"]\ninsteadOf = h:\n[http]\nextraHeader = \\\n sesame\n'
          '# sesame\n')
    assert postern.run("git", "config", "--global", "-lz").ok() == expected
    state = postern.log.path.parent
    assert postern.outside("grep", "-rl", "sesame", state).stdout == ""


def test_an_edit_inside_lasts_until_the_original_changes(postern, home):
    write(home / ".gitconfig", "[user]\nname = One\n")
    postern.run("git", "config", "--global", "user.name", "Inside").ok()
    assert postern.run("git", "config", "user.name").ok() == "Inside\n"
    write(home / ".gitconfig", "[user]\nname = Two\n")
    assert postern.run("git", "config", "user.name").ok() == "Two\n"


def test_git_is_started_only_when_a_config_has_changed(postern, home, scratch):
    write(home / ".gitconfig", "[user]\nname = One\n")
    write(scratch / "bin/git", f'#!/bin/sh\necho >>{scratch}/runs\nexec /usr/bin/git "$@"\n'
          ).chmod(0o755)

    def runs_of_git():
        write(scratch / "runs", "")
        postern.run("true", env={"PATH": f"{scratch}/bin:/usr/bin:/bin"}).ok()
        return (scratch / "runs").read_text().count("\n")
    assert runs_of_git() > 0 and runs_of_git() == 0
    write(home / ".gitconfig", "[user]\nname = Two\n")
    assert runs_of_git() == 1


@pytest.mark.parametrize("key", ["include.path", "core.excludesFile", "commit.template"])
@pytest.mark.parametrize("where", ["repository", "dotfiles"])
def test_a_config_that_a_sandbox_could_have_written_names_no_outside_file(
        postern, home, key, where):
    secret = write(home / "notes", "[a]\nb = sesame\n")
    file = ".git/config"
    if where == "dotfiles":
        file = write(home / "dotfiles/gitconfig")
        (home / ".gitconfig").symlink_to(file)
        postern.run("true", cwd=file.parent).ok()
    postern.outside("git", "config", "--file", file, key, secret).ok()
    result = postern.sh("git config a.b; cat ~/notes")
    assert result.stdout == "" and "names ~/notes" in result.stderr
    result = postern.sh("cat ~/notes", *fs("read=~/notes"))
    assert "sesame" in result.stdout and result.stderr == ""


@pytest.mark.parametrize("key", ["include.path", "core.excludesFile", "commit.template"])
def test_a_hidden_target_stays_hidden(postern, home, key):
    write(home / ".ssh/config", "[a]\nb = sesame\n")
    postern.outside("git", "config", "--global", key, "~/.ssh/config").ok()
    result = postern.sh("git config a.b; cat ~/.ssh/config")
    assert result.stdout == "" and "since it is hidden" in result.stderr


def test_a_config_that_git_cannot_read_is_announced(postern, home):
    write(home / ".gitconfig", "[user\n")
    result = postern.run("true")
    assert result.returncode == 0 and "git inside goes without" in result.stderr
    assert "bad config line 1" in result.stderr


def test_signed_commits_are_announced_where_commits_can_be_made(postern, home):
    write(home / ".gitconfig", "[commit]\ngpgSign = true\n")
    assert postern.run("true").stderr == ""
    assert "--no-gpg-sign" in postern.run(*fs("git=writable"), "true").stderr


def test_git_is_asked_about_256_configs_at_a_launch(postern, workspace):
    for number in range(257):
        write(f"r{number}/.git/config", f"[core]\nhooksPath = h{number}\n")
    assert postern.run("true").stderr.count("has been asked about 256 others") == 1
    assert postern.run("true").stderr == ""


def test_64_of_the_users_config_files_are_brought_in(postern, home):
    # With the system's and the two usual ones.
    write(home / ".gitconfig", "".join(f"[include]\npath = g/{n}\n" for n in range(62)))
    for number in range(62):
        write(home / f"g/{number}", f"[a]\nb = {number}\n")
    result = postern.run("git", "config", "a.b")
    assert result.stdout == "60\n" and "names ~/g/61" in result.stderr


def test_an_include_outside_home_comes_in_without_credentials(postern, isolation, home, cleanup):
    included = Path("/run/secrets/gitconfig")
    cleanup.callback(shutil.rmtree, included.parent)
    write(included, "[user]\nemail = me@work.test\n[github]\ntoken = sesame\n")
    write(home / ".gitconfig", f"[include]\npath = {included}\n")
    result = postern.sh(f"git config user.email; git config github.token; cat {included}")
    assert result.stdout == "me@work.test\n" and "goes without" not in result.stderr
    assert postern.sh("git config user.email", *fs(f"hide={included}")).stdout == ""
