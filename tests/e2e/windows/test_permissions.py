"""The ACEs that a run writes and removes. acl_store.c stands in for NTFS, and nothing obeys it."""
import fcntl
import struct

import pytest

from guests import GUEST, SANDBOXES, UNCONFINED, WITH_ACL_STORE, Stay, left_behind
from rig import machine, wait_for, wine, write

ALLOW, DENY, INHERITED = 0, 1, 0x10
READ, WRITE, DELETE = 0x1, 0x2, 0x10000
AUTO_INHERITED, PROTECTED = 0x400, 0x1000
USERS = struct.pack("<BB6sII", 1, 2, b"\0\0\0\0\0\5", 32, 545)
SYSTEM = struct.pack("<BB6sI", 1, 1, b"\0\0\0\0\0\5", 18)


class Store:
    def __init__(self, folder):
        self.folder = folder

    def _file(self, path):
        return self.folder / str(path.lstat().st_ino)

    def set(self, path, flags, *aces):
        body = b"".join(struct.pack("<BBHI", kind, how, 8 + len(sid), rights) + sid
                        for kind, how, rights, sid in aces)
        self._file(path).write_bytes(struct.pack("<HHHHH", flags, 2, 8 + len(body), len(aces), 0)
                                     + body)

    def raw(self, path):
        """None for a list that was never written."""
        return self._file(path).read_bytes() if self._file(path).exists() else None

    def of_runs(self, path):
        """The kind, rights and SID of each ACE that is for some run."""
        rest, found = (self.raw(path) or b"")[10:], []
        while len(rest) >= 8:
            kind, _, size, rights = struct.unpack_from("<BBHI", rest)
            if rest[8:size] not in (USERS, SYSTEM):
                found.append((kind, rights, rest[8:size]))
            rest = rest[size:]
        return found

    def allows(self, path, right):
        return next((kind == ALLOW for kind, rights, _ in self.of_runs(path) if rights & right),
                    False)


@pytest.fixture
def store(postern, scratch):
    folder = scratch / "acls"
    folder.mkdir()
    script = machine.POSTERN.read_text().replace(str(wine.PROGRAM), str(WITH_ACL_STORE))
    postern.path = write(scratch / "postern", script, 0o755)
    postern.env.update(UNCONFINED, TEST_ACLS=wine.on_drive(folder))
    return Store(folder)


@pytest.fixture
def files(workspace, store):
    """A workspace in which each file has permissions of the user's, and what those are."""
    for name in ("src/deep/main.c", "src/.env", ".vscode/tasks.json", "é🔑"):
        write(workspace / name)
    paths = [workspace, *workspace.rglob("*")]
    for number, path in enumerate(paths):
        store.set(path, (0, AUTO_INHERITED, PROTECTED)[number % 3], (ALLOW, 0, 0x1f01ff, SYSTEM),
                  (DENY, 0, number + 1 << 20, USERS), (ALLOW, INHERITED, READ, SYSTEM))
    return {path: store.raw(path) for path in paths}


def start(postern, *flags):
    stay = Stay()
    process = postern.start("run", *flags, "--", *stay.words)
    stay.wait()
    return process, stay


def end(process, stay):
    stay.release()
    assert process.wait(30) == 0


def assert_restored(store, files):
    assert {path: store.raw(path) for path in files} == files
    assert left_behind() == []


def test_the_view_becomes_aces_and_all_go_at_the_end(postern, store, files, workspace, home):
    notes, key = write(home / "notes/a"), write(home / ".ssh/id")
    run = start(postern, "--read", "~/notes")
    for path, rights in {workspace / "src/deep/main.c": (True, True, True),
                         workspace / "é🔑": (True, True, True),
                         workspace / "src/.env": (False, False, False),
                         workspace / "src": (True, True, False),
                         workspace / ".vscode/tasks.json": (True, False, False),
                         notes: (True, False, False), home: (False, False, False)}.items():
        assert tuple(store.allows(path, each) for each in (READ, WRITE, DELETE)) == rights, path
    assert store.raw(key) is None
    end(*run)
    assert_restored(store, files)
    assert store.of_runs(notes) == store.of_runs(home) == []


def test_a_refused_host_has_no_file_of_the_users_touched(postern, store, workspace):
    made = write(workspace / "a")
    result = postern.run("--", GUEST, "exit", "0", env={"POSTERN_TEST_UNCONFINED": None})
    assert result.returncode == 125 and "do not come back" not in result.stderr
    assert store.raw(made) is None and store.raw(workspace) is None


def test_two_runs_do_not_revoke_each_others(postern, store, files, workspace):
    source = workspace / "src/deep/main.c"
    first = start(postern)
    of_first = store.of_runs(source)
    second = start(postern)
    of_both = store.of_runs(source)
    assert len(of_both) == 2
    end(*first)
    assert store.of_runs(source) == [each for each in of_both if each not in of_first]
    end(*second)
    assert_restored(store, files)


def test_the_next_launch_sweeps_up_after_a_crash(postern, store, files, workspace, home):
    process, _ = start(postern)
    process.kill()
    process.wait()
    assert store.of_runs(workspace) and len(left_behind()) == 2
    elsewhere = write(home / "other/a").parent
    wait_for(lambda: postern.run("--", GUEST, "exit", "0", cwd=elsewhere).ok() == ""
             and not left_behind())
    assert_restored(store, files)


def test_a_damaged_journal_is_kept_and_reported(postern, store):
    journal = write(SANDBOXES / ("0" * 32 + ".token"), b"?what\0")
    result = postern.run("--", GUEST, "exit", "0")
    assert result.returncode == 0 and "it is damaged" in result.stderr
    assert journal.exists()


def test_a_guarded_file_that_is_replaced_is_guarded_again(postern, store, files, workspace):
    hidden = workspace / "src/.env"
    run = start(postern)
    write(workspace / "src/new").rename(hidden)
    wait_for(lambda: [kind for kind, _, _ in store.of_runs(hidden)] == [DENY], "a denial")
    end(*run)
    assert store.of_runs(hidden) == []


def test_what_every_user_can_read_is_left_alone(postern, store, scratch):
    tool = write(scratch / "tools/a")
    store.set(tool.parent, 0, (ALLOW, 3, READ, USERS))
    run = start(postern, "--read", wine.on_drive(tool.parent))
    assert store.of_runs(tool.parent) == [] and store.raw(tool) is None
    end(*run)


def test_a_guard_that_cannot_be_written_stops_the_launch(postern, store, files, workspace):
    full = workspace / "src/deep/main.c"
    store.set(full, 0, *[(ALLOW, 0, READ, USERS)] * 2730)
    files[full] = store.raw(full)
    result = postern.run("--set", "filesystem.hide=src/deep", "--", GUEST, "exit", "0")
    assert result.returncode == 125 and "access control list is full" in result.stderr
    assert_restored(store, files)
    result = postern.run("--", GUEST, "exit", "0")
    assert result.returncode == 0 and "cannot give the sandbox" in result.stderr


def test_folders_are_granted_256_deep(postern, store, workspace):
    deepest = write(workspace.joinpath(*"d" * 255, "a"))
    beyond = write(deepest.parent / "d/a")
    run = start(postern)
    assert store.allows(deepest, WRITE) and store.raw(beyond) is None
    assert "it is too deep" in run[0].err
    end(*run)


def test_a_launch_waits_its_turn_to_edit_but_not_for_ever(postern, store):
    with write(SANDBOXES / "lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        result = postern.run("--", GUEST, "exit", "0", env={"POSTERN_TEST_ACES_SPEEDUP": 300})
        assert result.returncode == 125 and "for too long" in result.stderr
