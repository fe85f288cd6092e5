"""The limits on a sandbox's files, each at its real value and from both sides."""
import fcntl
import os
import time

import pytest
from rig import write
from test_files import KEY, fs, readable

MIB = 2**20


@pytest.fixture
def roomy(scratch, mount_tmpfs):
    """A workspace that takes any number of folders, and is thrown away at once."""
    return mount_tmpfs(scratch / "roomy", "nr_inodes=300000,mode=755")


def is_searched_whole(postern, workspace):
    result = postern("check", "--mode", "strict", "--read", ".", cwd=workspace, timeout=120)
    assert result.returncode == 0 or "needs the whole workspace searched" in result.stderr
    return result.returncode == 0


def test_the_scan_takes_200000_folders(postern, roomy):
    top = os.open(roomy, os.O_PATH)
    for number in range(200_000 - 1):
        os.mkdir(str(number), dir_fd=top)
    os.close(top)
    assert is_searched_whole(postern, roomy)
    (roomy / "more").mkdir()
    assert not is_searched_whole(postern, roomy)


def fill_with_paths(top):
    """Makes folders whose paths have 64 MiB in all, and returns the last."""
    deep, left = top, 64 * MIB - 1  # each path counts with the NUL that ends it
    for depth in range(1, 14):
        deep, left = deep / ("d" * 249), left - 250 * depth
        deep.mkdir()
    folder = os.open(deep, os.O_PATH)
    for number in range(left // 3500):
        os.mkdir(f"{number:0249}", dir_fd=folder)
    os.close(folder)
    left %= 3500
    while left > 0:
        last = top / str(left).ljust(min(left, 200) - 1, "x")
        last.mkdir()
        left -= len(last.name) + 1
    assert left == 0
    return last


def test_the_scan_takes_64_mib_of_folder_paths(postern, roomy):
    last = fill_with_paths(roomy)
    assert is_searched_whole(postern, roomy)
    last.rename(f"{last}x")
    assert not is_searched_whole(postern, roomy)


def test_a_workspace_that_has_outgrown_the_scan_is_refused_until_that_is_accepted(postern, roomy):
    fill_with_paths(roomy)
    assert "may have been missed" in postern.run("mkdir", "more", cwd=roomy).stderr
    result = postern.run("true", cwd=roomy)
    assert result.returncode == 125 and "clean --here" in result.stderr
    postern("clean", "--here", cwd=roomy).ok()
    for _ in range(2):
        result = postern.run("true", cwd=roomy)
        assert result.returncode == 0 and "may not be hidden" in result.stderr
    assert postern.sh("true", *fs("hide=*.db"), cwd=roomy).returncode == 125


@pytest.mark.parametrize("length, hidden", [(3583, False), (3584, True)])
def test_the_scan_enters_a_folder_whose_path_has_3583_bytes(postern, workspace, length, hidden):
    deep = workspace
    while (left := length - len(str(deep)) - 1) > 0:
        deep /= "d" * (left if left <= 255 else 200)
    path = write(deep / "plain", "sesame")
    assert len(str(deep)) == length and readable(postern, [path]) == [str(path)] * (not hidden)


def test_the_first_mib_of_a_file_is_searched_for_a_key(postern):
    mark = KEY.split("\n")[0]
    write("in.key", "sesame".ljust(MIB - len(mark)) + mark + "\n")
    write("out.key", "sesame".ljust(MIB - len(mark) + 1) + mark + "\n")
    assert readable(postern, ["in.key", "out.key"]) == ["out.key"]


def test_a_path_may_pass_through_40_links(postern, scratch):
    write(scratch / "0")
    for number in range(41):
        (scratch / str(number + 1)).symlink_to(str(number))
    postern.sh(f"echo >{scratch}/0", *fs(f"write={scratch}/40")).ok()
    result = postern.sh("true", *fs(f"write={scratch}/41"))
    assert result.returncode == 125 and "Too many levels" in result.stderr


@pytest.mark.parametrize("folder", ["/tmp", "/var/tmp", "/dev/shm"])
def test_a_private_tmpfs_holds_the_memory_limit(postern, folder):
    result = postern.sh(f"head -c 16M /dev/zero >{folder}/f && echo full && head -c 1 /dev/zero "
                        f">>{folder}/f", "--set", "limits.memory=16M")
    assert result.stdout == "full\n" and "No space left" in result.stderr


def test_a_private_tmpfs_holds_a_quarter_of_ram(postern):
    quarter = os.sysconf("SC_PHYS_PAGES") / 4
    sizes = postern.run("stat", "-fc", "%b", "/tmp", "/var/tmp", "/dev/shm").ok()
    assert list(map(int, sizes.split())) == [pytest.approx(quarter, abs=1)] * 3


def test_a_sandbox_has_256_terminals(postern):
    result = postern.python("import os\nfor n in range(300):\n"
                            "    os.open('/dev/ptmx', os.O_RDWR); print(n + 1)")
    assert result.stdout.split()[-1] == "256" and "No space left" in result.stderr


def test_a_dotfile_of_4_mib_is_copied(postern, home):
    write(home / ".vimrc", "x" * 4 * MIB), write(home / ".nanorc", "x" * (4 * MIB + 1))
    result = postern.sh("wc -c <~/.vimrc; ! test -e ~/.nanorc")
    assert result.ok() == f"{4 * MIB}\n"
    assert ".nanorc is too large" in result.stderr and ".vimrc" not in result.stderr


def test_a_variable_may_have_a_name_of_255_bytes(postern):
    env = {"A" * 255: "in", "B" * 256: "out"}
    out = postern.run("--set", "environment.pass=*", "env", env=env).ok()
    assert "A=in" in out and "B=out" not in out


def test_64_files_of_ssh_config_are_copied_up_to_1_mib_each(postern, mount_tmpfs):
    folder = "/etc/ssh/ssh_config.d"
    mount_tmpfs(folder, "mode=755")
    write(f"{folder}/fits", "#" * MIB), write(f"{folder}/large", "#" * (MIB + 1))
    assert postern.run("ls", folder).ok() == "fits\n"
    for number in range(64):
        write(f"{folder}/{number}")
    assert len(postern.run("ls", folder).ok().split()) == 64


def test_the_callers_roots_are_carried_over_up_to_16_mib(postern, scratch):
    postern.config("[inspect a.test]\nallow = GET /**\n")
    root = "-----BEGIN CERTIFICATE-----\nsesame\n-----END CERTIFICATE-----\n"
    for extra, count in ((0, "1\n"), (1, "0\n")):
        os.truncate(write(scratch / "roots", root), 16 * MIB + extra)
        result = postern.sh("grep -c '^sesame$' $SSL_CERT_FILE",
                            env={"SSL_CERT_FILE": str(scratch / "roots")})
        assert result.stdout == count, result.stderr


def test_a_launch_waits_30_seconds_for_clean(postern):
    postern.run("true").ok()
    lock = os.open(next((postern.log.path.parent / "workspaces").iterdir()), os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    began = time.monotonic()
    result = postern.run("true", env={"POSTERN_TEST_CLEAN_SPEEDUP": "100"})
    waited = time.monotonic() - began
    os.close(lock)
    assert result.returncode == 125 and "stays locked" in result.stderr and 0.3 <= waited < 15


@pytest.mark.parametrize("count", [10, 11])
def test_10_new_files_are_named_at_exit(postern, count):
    err = postern.sh(f"for n in $(seq {count}); do mkdir -p $n/.vscode; done").stderr
    assert err.count(".vscode is new") == 10 and ("1 more such" in err) == (count == 11)


def test_16_moves_are_told(postern):
    postern.outside("git", "init", "-q").ok()
    move = "echo >.git/commondir; while test -e .git/commondir; do sleep 0.01; done"
    result = postern.sh(f"for n in $(seq 20); do {move}; done", *fs("git=writable"))
    assert result.returncode == 0 and result.stderr.count("moved the new") == 16


def test_a_git_config_of_1_mib_is_read(postern):
    write("hooks/a")
    for extra in (0, 1):
        write(".git/config", "[core]\nhooksPath = hooks\n#".ljust(MIB + extra))
        result = postern.sh("touch hooks/a")
        assert (result.returncode == 0) == ("too large to read" in result.stderr) == bool(extra)


def test_32_files_that_git_includes_are_read(postern):
    write("hooks/a"), write(".git/config", "[include]\npath = 1\n")
    for last in (32, 33):
        for number in range(1, last):
            write(f".git/{number}", f"[include]\npath = {number + 1}\n")
        write(f".git/{last}", "[core]\nhooksPath = hooks\n")
        result = postern.sh("touch hooks/a")
        assert (result.returncode == 0) == ("file too many" in result.stderr) == (last == 33)


@pytest.mark.parametrize("kind", ["modules", "worktrees"])
def test_a_writable_repository_may_have_8192_submodules_or_worktrees(postern, kind):
    for number in range(8192):
        os.makedirs(f".git/{kind}/{number}")
    postern("check", "--read", ".", *fs("git=writable")).ok()
    os.mkdir(f".git/{kind}/more")
    result = postern.sh("true", *fs("git=writable"))
    assert result.returncode == 125 and "more than 8192" in result.stderr
