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
