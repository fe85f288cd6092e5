"""What one sandbox leaves behind must not loosen the next, nor mislead postern outside."""
import hashlib
import os

import pytest
from rig import write
from rig.services import make_repository
from test_files import fs, readable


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
