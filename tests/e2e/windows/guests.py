"""Runs guest.exe in a sandbox. Wine confines nothing, so most tests overrule the probe."""
import os
import uuid
from pathlib import Path

from rig import machine, wait_for, wine

BUILD = machine.SOURCE / os.path.relpath(Path(os.environ["POSTERN"]).parent, machine.CHECKOUT)
GUEST = wine.on_drive(BUILD / "tests/e2e/windows/guest.exe")
WITH_ACL_STORE = BUILD / "tests/e2e/windows/postern_with_acls.exe"
UNCONFINED = {"POSTERN_TEST_UNCONFINED": "1", "POSTERN_TEST_PLAIN_CONSOLE": "1"}
SANDBOXES = machine.HOME / ".local/state/postern/sandboxes"


def left_behind():
    """Journals, and the folders of runs."""
    return sorted(each.name for each in SANDBOXES.glob("*") if each.name != "lock")


class Stay:
    """The arguments for a guest that runs until it is released."""

    def __init__(self):
        self.marker = uuid.uuid4().hex
        self._began = machine.SCRATCH / self.marker
        self._release = self._began.with_suffix(".end")
        self.files = [wine.on_drive(self._began), wine.on_drive(self._release)]
        self.words = [GUEST, "stay", *self.files]

    def wait(self):
        wait_for(self._began.exists, "the guest to start")

    def release(self):
        self._release.touch()
