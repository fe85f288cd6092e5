"""What is hidden stays hidden under another name: a second mount, or an odd way to write it."""
import pytest
from rig import linux, write


@pytest.fixture
def alias(home, scratch, cleanup):
    """Home, mounted a second time."""
    path = scratch / "second home"
    path.mkdir()
    linux.mount(home, path, flags=linux.MS_BIND)
    cleanup.callback(linux.unmount, path)
    return path


def test_home_is_hidden_at_its_second_mount(postern, home, alias, isolation):
    for name in ".ssh/id", "diary", *(["project/.env"] if isolation == "namespaces" else []):
        write(home / name, "private")
        assert "private" not in postern.run("cat", alias / name).stdout
        assert postern("check", "--read", alias / name).returncode == 1
    assert postern.run("--read", alias / "diary", "cat", alias / "diary").ok() == "private"


def test_a_workspace_can_be_reached_by_the_second_mount(postern, home, alias, isolation):
    write(home / "diary", "private")
    result = postern.sh("touch made; cat ../diary", cwd=alias / "project")
    assert result.stdout == "" and (home / "project/made").exists()


def test_the_policy_cannot_be_changed_by_a_second_mount(postern, alias, isolation):
    postern.config("")
    postern.sh('echo x >>"$0/.config/postern/postern.ini"; touch "$0/project/made"'
               .replace("$0", str(alias)), "--mode", "network").ok()
    assert postern.user_file.read_text() == ""


def test_a_pattern_may_lead_out_of_the_workspace(postern, home):
    write(home / "lib/a.secret", "private")
    postern.config("[filesystem]\nread = ../lib\nhide = ../lib/*.secret\n")
    assert postern.sh("ls ../lib; cat ../lib/a.secret").stdout == "a.secret\n"


def test_brackets_in_the_name_of_an_earlier_workspace_or_of_home_are_no_pattern(postern, scratch):
    outer = scratch / "work[1]"
    write(outer / ".git/HEAD")
    write(outer / "sub/a.secret", "private")
    write(outer / "sub/b.key2", "private")
    write(outer / ".postern.ini", "[filesystem]\nhide = sub/*.secret\n")
    postern.sh("mkdir sub/.git; touch sub/.git/HEAD", cwd=outer).ok()
    assert postern.run("cat", "a.secret", cwd=outer / "sub").stdout == ""
    result = postern.run("--set", "filesystem.hide=~/sub/*.key2", "cat", "b.key2",
                         cwd=outer / "sub", env={"HOME": outer})
    assert (result.returncode, result.stdout) == (1, "")
