"""A home in a subvolume of btrfs, as Fedora and openSUSE have it."""
import pytest

import guest
from guest import as_root


@pytest.fixture(scope="module", autouse=True)
def volume():
    as_root("""
        id fedora && exit
        truncate -s 300M /var/lib/btrfs
        mkfs.btrfs -q /var/lib/btrfs
        mkdir /var/lib/volume /home/fedora
        modprobe loop
        mount /var/lib/btrfs /var/lib/volume
        btrfs subvolume create /var/lib/volume/home
        mount -o subvol=home "$(findmnt -no SOURCE /var/lib/volume)" /home/fedora
        umount /var/lib/volume
        useradd --password '*' fedora
        chown fedora: /home/fedora""")


@pytest.fixture
def shell():
    return guest.ssh("fedora").clear()


@pytest.mark.parametrize("feature", guest.FEATURES)
def test_feature(shell, isolation, feature):
    feature(shell, isolation)


@pytest.mark.parametrize("tier", ["proxy-only", "open"])
def test_a_socket_in_the_workspace(shell, isolation, tier):
    flags = f"--tier {tier} {isolation}"
    assert guest.try_sockets(shell, flags) == ["ok", "ECONNREFUSED"]
    assert shell.doctor(flags)[1]["unix sockets"]["status"] == "ok"


def test_a_draft_shares_its_blocks(shell):
    def used():
        return int(shell("sync -f .; df -m --output=used . | tail -n 1").ok())

    shell("head -c 40M /dev/zero > large").ok()
    before = used()
    shell.sandboxed("echo x > new", "--draft").ok()
    assert shell("find ~/.local/state/postern -name large -size 40M").ok()
    assert used() - before < 10


def test_undo_restores_a_file_in_a_nested_subvolume(shell):
    shell("btrfs subvolume create nested; echo old > nested/file").ok()
    shell.sandboxed("echo new > nested/file", "--undoable").ok()
    shell("postern undo --yes").ok()
    assert (shell.workspace / "nested/file").read_text() == "old\n"


def test_a_snapshot_cannot_uncover_hidden_files(shell, isolation):
    snapshot = f"btrfs subvolume snapshot {shell.home} copy"
    shell("btrfs subvolume create nested; btrfs subvolume snapshot nested outside").ok()
    for script in snapshot, "btrfs subvolume snapshot nested copy":
        assert shell.sandboxed(script, isolation).returncode == 1
    assert not (shell.workspace / "copy").exists()
