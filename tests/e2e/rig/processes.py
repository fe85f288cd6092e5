"""Starting programs, and waiting for what they do."""
import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from . import machine

# Seconds to wait for what must happen. An emulated machine needs more.
PATIENCE = int(os.environ.get("POSTERN_TEST_PATIENCE", 30))
IS_EMULATED = "POSTERN_TEST_PATIENCE" in os.environ
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|\.[ch]:\d+:\d+: runtime error:")


def wait_for(condition, what="", timeout=PATIENCE):
    """Returns the first true value of condition(). `what` may be a function, called on failure."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def write(path, content="", mode=None):
    """Makes a file and the folders above it."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    if mode is not None:
        path.chmod(mode)
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listeners():
    """The TCP ports that have a listener, found without connecting to any."""
    tables = "".join(Path("/proc/thread-self/net", name).read_text() for name in ("tcp", "tcp6"))
    return {int(port, 16) for port in re.findall(r":(\w{4}) 0+:0000 0A ", tables)}


def listening(port):
    return port in listeners()


def running(marker):
    """The live processes whose command line holds `marker`. All workers' are seen: be unique."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if marker.encode() in (entry / "cmdline").read_bytes().replace(b"\0", b" "):
                found.append(int(entry.name))
    return found


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[1])


def proxy_of(supervisor):
    """The id of a running postern's proxy process, or None before it has one."""
    return next((pid for pid in supervisor.children()
                 if Path(f"/proc/{pid}/comm").read_text() == "postern-proxy\n"), None)


class Process(subprocess.Popen):
    """A program in a session of its own. `out` and `err` are what it has written so far."""

    def __init__(self, argv, *, env=None, root=False, **options):
        argv = [each if isinstance(each, bytes) else str(each) for each in argv]
        variables = {**machine.environment(), **(env or {})}
        if root and machine.STARTED_BY_ROOT:
            options.update(user=0, group=0)
        elif root:
            argv = ["unshare", "--map-root-user", *argv]
        self._files = {name: tempfile.TemporaryFile("a+b") for name in ("stdout", "stderr")}
        super().__init__(argv, env={k: str(v) for k, v in variables.items() if v is not None},
                         **{"stdin": subprocess.DEVNULL, "start_new_session": True,
                            **self._files, **options})

    def _written(self, name):
        descriptor = self._files[name].fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    @property
    def out(self):
        return self._written("stdout")

    @property
    def err(self):
        return self._written("stderr")

    def describe(self):
        return f"{self.args} (status {self.poll()})\nstdout: {self.out}\nstderr: {self.err}"

    def wait_until(self, condition, what):
        """As wait_for, but fails at once if the program ends first."""
        wait_for(lambda: condition() or self.poll() is not None,
                 lambda: f"{what} from {self.describe()}")
        assert condition(), f"no {what} from {self.describe()}"
        return self

    def wait_output(self, text):
        return self.wait_until(lambda: text in self.out or text in self.err, repr(text))

    def wait_port(self, port):
        return self.wait_until(lambda: listening(port), f"listener on port {port}")

    def children(self):
        return [int(pid) for task in Path(f"/proc/{self.pid}/task").iterdir()
                for pid in (task / "children").read_text().split()]

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        return self.wait(PATIENCE)

    def discard(self):
        """Ends the program and its group, and returns its stderr."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.kill()
        self.wait()
        errors = self.err
        for stream in (*self._files.values(), self.stdin, self.stdout, self.stderr):
            with contextlib.suppress(BrokenPipeError):
                if stream is not None:
                    stream.close()
        return errors


class Result(subprocess.CompletedProcess):
    def ok(self):
        """Asserts success, and returns stdout."""
        assert self.returncode == 0, self
        return self.stdout


def assert_no_sanitizer_report(errors):
    assert not SANITIZER_REPORT.search(errors), errors


def run(argv, *, input=None, text=True, timeout=2 * PATIENCE, **options):
    """Runs a program to its end, with pipes for its output."""
    pipes = ("stdout", "stderr") if input is None else ("stdin", "stdout", "stderr")
    process = Process(argv, **{**dict.fromkeys(pipes, subprocess.PIPE), **options})
    try:
        streams = process.communicate(input.encode() if isinstance(input, str) else input, timeout)
    except BaseException as error:
        process.discard()
        if isinstance(error, subprocess.TimeoutExpired):
            raise AssertionError(f"{error}\n{error.stdout}\n{error.stderr}") from None
        raise
    out, err = ((each or b"").decode(errors="replace") for each in streams)
    # Shown by pytest if the test fails.
    print(f"$ {shlex.join(map(os.fsdecode, process.args))[:500]}  -> {process.returncode}\n"
          f"{err[-2000:]}")
    assert_no_sanitizer_report(err)
    return Result(process.args, process.returncode, *((out, err) if text else streams))
