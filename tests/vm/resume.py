"""A pytest plugin that keeps each test's result in a file, and leaves out what has passed."""
import time
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--results", type=Path, required=True,
                     help="a file of lines: outcome, seconds, test")
    parser.addoption("--untried", action="store_true", help="also leave out what has failed")


def pytest_configure(config):
    config.pluginmanager.register(Results(config.getoption("results")))


class Results:
    def __init__(self, path):
        # Opened now, since the end-to-end tests go on to cover folders and to change their user.
        self._file = path.open("a", buffering=1)
        self._failures = path.with_suffix(".failures").open("a", buffering=1)
        rows = (line.split(" ", 2) for line in path.read_text().splitlines())
        self._last = {name: outcome for outcome, _, name in rows}
        self._outcome, self._has_passes = "passed", False

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        settled = {"passed", "failed"} if config.getoption("untried") else {"passed"}
        config.hook.pytest_deselected(
            items=[item for item in items if self._last.get(item.nodeid) in settled])
        items[:] = [item for item in items if self._last.get(item.nodeid) not in settled]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item):
        self._outcome, began = "passed", time.monotonic()
        if (yield).excinfo is None:
            self._file.write(f"{self._outcome} {time.monotonic() - began:.1f} {item.nodeid}\n")

    def pytest_runtest_logreport(self, report):
        if not report.passed:
            self._outcome = report.outcome
            self._failures.write(f"==== {report.nodeid}\n{report.longreprtext}\n"
                                 f"{report.capstdout}\n")

    def pytest_deselected(self, items):
        self._has_passes |= any(self._last.get(item.nodeid) == "passed" for item in items)

    def pytest_sessionfinish(self, session):
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self._has_passes:
            session.exitstatus = pytest.ExitCode.OK
