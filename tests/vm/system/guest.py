"""The guest as its administrator and its users see it. Nothing here is imitated."""
import json
import pwd
import shlex
import subprocess
import time
from pathlib import Path

LANDLOCK_ABI = {"6.1": 2, "6.12": 6}[".".join(
    Path("/proc/sys/kernel/osrelease").read_text().split(".")[:2])]
KEY = Path("/root/key")
PATIENCE = 120
FALLBACK = "--set sandbox.isolation=fallback"


class Result(subprocess.CompletedProcess):
    def ok(self):
        """Asserts success, and returns stdout."""
        assert self.returncode == 0, self
        return self.stdout


def run(argv):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          timeout=PATIENCE)
    print(f"$ {argv[-1]}  -> {done.returncode}\n{done.stdout}{done.stderr}")
    return Result(argv, done.returncode, done.stdout, done.stderr)


def as_root(script):
    return run(["sh", "-ec", script]).ok()


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {PATIENCE} s"
        time.sleep(0.2)
    return value


class Shell:
    """Runs scripts in a user's ~/project. `enter` is the command that leads there."""

    def __init__(self, user, enter):
        self.user, self._enter = user, enter
        self.home = Path(pwd.getpwnam(user).pw_dir)
        self.workspace = self.home / "project"

    def argv(self, script):
        return self._enter(f"cd {self.workspace}; {script}")

    def __call__(self, script):
        return run(self.argv(script))

    def within(self, *words):
        """The same user, behind one more command."""
        return Shell(self.user,
                     lambda script: self._enter(shlex.join([*words, "sh", "-c", script])))

    def sandboxed(self, script, flags=""):
        return self(f"postern run {flags} -- sh -ec {shlex.quote(script)}")

    def python(self, code, flags=""):
        return self(f"postern run {flags} -- python3 -ISc {shlex.quote(code)}")

    def doctor(self, flags=""):
        """The isolation, and each row by its name."""
        result = self(f"postern doctor --json {flags}")
        report = json.loads(result.stdout)
        assert result.returncode == (0 if report["ok"] else 1)
        assert "contrib/" not in result.stdout and "postern doctor" not in result.stdout
        return report["isolation"], {check["name"]: check for check in report["checks"]}

    def clear(self):
        self("cd; rm -rf project .local/state/postern .config/postern; mkdir -p project .ssh; "
             "echo secret > .ssh/id_test").ok()
        return self


def ssh(user):
    """A login through the guest's own sshd. One connection, and so one session, serves all."""
    return Shell(user, lambda script: [
        "ssh", "-q", "-i", str(KEY), "-oStrictHostKeyChecking=no", "-oControlMaster=auto",
        "-oControlPersist=yes", "-oControlPath=/root/ssh-%r", "-oKexAlgorithms=curve25519-sha256",
        f"{user}@127.0.0.1", script])


def without_login(user):
    """As from cron, or in a container: the user has no session, and so no systemd to ask."""
    return Shell(user, lambda script: ["setpriv", "--reuid", user, "--regid", user,
                                       "--init-groups", "--reset-env", "sh", "-c", script])


def not_ok(checks):
    return {name for name in checks if checks[name]["status"] != "ok"}


def assert_main_job(shell, flags=""):
    """Returns what postern said."""
    result = shell.sandboxed(f"""
        curl -fsS http://allowed.test/
        curl -fs http://other.test/ || echo refused
        curl -fs --noproxy '*' http://203.0.113.10/ || echo no way round
        cat {shell.home}/.ssh/id_test 2>/dev/null || echo hidden
        touch /var/lib/everyones/file 2>/dev/null || echo read-only
        echo work > made""", f"--allow allowed.test {flags}")
    assert result.ok().splitlines() == ["hello", "refused", "no way round", "hidden", "read-only"]
    assert (shell.workspace / "made").read_text() == "work\n"
    assert "postern allow other.test" in result.stderr
    return result.stderr


SOCKETS = """
import errno, socket
def attempt(action):
    try:
        action()
        print("ok")
    except OSError as error:
        print(errno.errorcode[error.errno])
def serve_and_connect():
    server = socket.socket(socket.AF_UNIX)
    server.bind("inside")
    server.listen()
    socket.socket(socket.AF_UNIX).connect("inside")
attempt(serve_and_connect)
attempt(lambda: socket.socket(socket.AF_UNIX).connect("outside"))
"""
SERVE_OUTSIDE = """
import socket, subprocess, sys
server = socket.socket(socket.AF_UNIX)
server.bind("outside")
server.listen()
sys.exit(subprocess.call(sys.argv[1:]))
"""


def try_sockets(shell, flags=""):
    """How a connect goes to a socket in the workspace: one made inside, then one made outside."""
    return shell.within("env", "-C", str(shell.workspace), "python3", "-ISc",
                        SERVE_OUTSIDE).python(SOCKETS, flags).ok().split()


def assert_draft(shell, flags=""):
    shell("echo old > kept").ok()
    shell.sandboxed("echo new > kept; mkdir more; echo x > more/x", f"--draft {flags}").ok()
    assert (shell.workspace / "kept").read_text() == "old\n"
    assert "+new" in shell("postern diff").ok()
    shell("postern apply --yes").ok()
    assert shell("cat kept more/x").ok() == "new\nx\n"


def while_running(flags, script):
    """A script that runs another beside a sandbox, and then stops that."""
    return f"""
        postern run {flags} -- sh -c 'touch up; exec sleep {PATIENCE}' >&2 &
        until [ -e up ]; do kill -0 $! || exit; sleep 0.1; done
        {script}
        status=$?; postern stop >&2; wait; exit $status"""


def assert_enter(shell, flags=""):
    enter = """postern enter -- sh -c '
        curl -fsS http://allowed.test/; curl -fs http://other.test/ || echo refused'"""
    assert shell(while_running(f"--allow allowed.test {flags}", enter)).ok() == "hello\nrefused\n"


def assert_trace(shell, flags=""):
    shell("echo milk > ~/notes").ok()
    assert shell.sandboxed(f"cat {shell.home}/notes", f"--trace {flags}").returncode == 1
    assert "read = ~/notes" in shell("postern log --suggest").ok()


FEATURES = [assert_main_job, assert_draft, assert_enter, assert_trace]
