"""Leaves out the tests of the main suite that cannot say anything about postern.exe."""
import inspect
import re
from fnmatch import fnmatchcase
from pathlib import Path

from rig.processes import listeners, running

HERE = Path(__file__).parent
LEFT_OUT = re.findall(r"(?m)^- (\S+)", (HERE / "shared.txt").read_text())
STARTS_A_SANDBOX = re.compile(r'postern\.(run|sh|python)\(|"run"[,)]|postern run\b')


def is_left_out(item):
    return item.path.parent != HERE and bool(
        STARTS_A_SANDBOX.search(inspect.getsource(item.function))
        or any(fnmatchcase(f"{item.path.name}::{item.name}", each) for each in LEFT_OUT))


def live_listeners():
    """Wine's server sometimes keeps the listener of a killed process, with nobody behind it."""
    return listeners() if running("postern-proxy") else set()


def pytest_collection_modifyitems(config, items):
    config.pluginmanager.get_plugin(str(HERE.parent / "conftest.py")).listeners = live_listeners
    config.hook.pytest_deselected(items=[item for item in items if is_left_out(item)])
    items[:] = [item for item in items if not is_left_out(item)]
