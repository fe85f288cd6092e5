"""Fixtures. The program under test is named by the variable POSTERN."""
import contextlib
import itertools
import os
import shutil
import sys
from pathlib import Path

import pytest

sys.dont_write_bytecode = True
pytest.register_assert_rewrite("rig")

from rig import linux, machine, servers, services, wine  # noqa: E402
from rig.host import enter_network  # noqa: E402
from rig.postern import Postern  # noqa: E402
from rig.processes import listeners, wait_for  # noqa: E402
from rig.terminal import Terminal  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return
    binary = Path(os.environ.get("POSTERN", machine.CHECKOUT / "build/test/postern")).resolve()
    if not binary.is_file():
        raise pytest.UsageError(f"{binary} does not exist: set POSTERN to the program to test")
    os.environ["POSTERN"] = str(binary)
    try:
        machine.enter_suite()
    except OSError as error:
        raise pytest.UsageError(f"cannot build the test network: {error}") from error


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and item.config.getoption("no_skips"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"


@pytest.fixture(scope="session", autouse=True)
def network(pytestconfig):
    binary = os.environ["POSTERN"]
    network = enter_network(binary)
    if binary.endswith(".exe"):
        wine.start()
    yield network
    if binary.endswith(".exe"):
        wine.stop()
    # pytest ends by returning to where it started, which a scratch folder may have covered.
    pytestconfig.invocation_params.dir.mkdir(parents=True, exist_ok=True)


@pytest.fixture(autouse=True)
def host(network):
    """The test host. Each test starts in an empty workspace, in an empty home."""
    machine.reset()
    network.reset()
    wine.revive()
    before = listeners()
    yield network
    network.cleanup.close()
    wait_for(lambda: listeners() <= before,
             lambda: f"what this test left listening on {listeners() - before} to end", timeout=10)


@pytest.fixture
def cleanup(host):
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def postern(cleanup):
    return Postern(cleanup)


@pytest.fixture
def log(postern):
    return postern.log


@pytest.fixture(params=["namespaces", "fallback"])
def isolation(request, postern):
    """Repeats a test with each `postern run` held to one isolation, then the other."""
    postern.run_options += ["--set", f"sandbox.isolation={request.param}"]
    return request.param


@pytest.fixture
def uv(host):
    if shutil.which("uv") is None:
        pytest.skip("uv is not installed")


@pytest.fixture
def home(host):
    return machine.HOME


@pytest.fixture
def workspace(host):
    return machine.WORKSPACE


@pytest.fixture
def scratch(host):
    """A folder of the user's that is in neither home nor /tmp."""
    return machine.SCRATCH


@pytest.fixture
def mount_tmpfs(cleanup):
    """Mounts an empty file system on a folder, until the test ends."""
    def mount(path, options):
        os.makedirs(path, exist_ok=True)
        linux.mount("tmpfs", path, "tmpfs", options=options)
        cleanup.callback(linux.unmount, path)
        return path
    return mount


@pytest.fixture
def small_disk(scratch, mount_tmpfs):
    """An empty file system of 16 KiB."""
    return mount_tmpfs(scratch / "disk", "size=16k")


@pytest.fixture
def tmp_path(host):
    path = Path("/tmp/test")
    path.mkdir()
    return path


@pytest.fixture
def serve_locally(cleanup):
    """As host.serve, but on the loopback of the machine that postern runs on."""
    def serve(handler, port=0, *, tls=None, address="127.0.0.1"):
        server = servers.Server(servers.listen(address, port), handler, tls)
        cleanup.callback(server.close)
        return server.port
    return serve


@pytest.fixture
def tmux(postern, cleanup):
    """Opens a terminal each time it is called."""
    numbers = itertools.count()

    def open_terminal(columns=120, rows=40):
        terminal = Terminal(postern, next(numbers), columns, rows)
        cleanup.callback(terminal.close)
        return terminal
    return open_terminal


@pytest.fixture
def sshd(host):
    return services.Sshd(host)


@pytest.fixture
def registry(host):
    return services.Registry(host)
