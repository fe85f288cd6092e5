"""The life cycle of the back end for macOS, on Linux, with tests/seatbelt/stand_in_linux.c.

The stand-in confines no command. It judges only postern's own calls by the profile, so these tests
show that the back end's parts fit together, and nothing about what macOS enforces.
"""
import json
import os
import re
import signal
import time
import uuid
from pathlib import Path

import pytest

from rig import machine, wait_for, write
from rig.postern import Proxy
from rig.processes import free_port, running

WORDS = "POSTERN_TEST_SEATBELT"
FETCH_BOTH = "curl -sS https://a.test/; curl -sS https://b.test/"
# Read now, since the test host may not show the folder of the build.
BUILT = Path(os.environ["POSTERN"]).with_name("postern-stand-in")
PROGRAM = BUILT.read_bytes() if BUILT.exists() else None

pytestmark = pytest.mark.skipif(PROGRAM is None, reason="it needs a build with --enable-test-hooks")


@pytest.fixture(autouse=True)
def stand_in(postern):
    postern.path = machine.POSTERN.with_name(BUILT.name)
    if not postern.path.exists():
        write(postern.path, PROGRAM, 0o755)
    postern.env[WORDS] = "obey"


@pytest.fixture
def sleeper():
    """A command that no other test runs. Unconfined as it is, it ends by itself at the latest."""
    return f"sleep 60.{uuid.uuid4().int % 10**9}"


def sleeping(sleeper):
    return [pid for pid in running(sleeper) if name_of(pid) == "sleep"]


def name_of(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except OSError:
        return None


def recorded_profile():
    """The only one so far, with the value of each parameter in its place."""
    (record,) = Path("/tmp").glob("seatbelt-*")
    _, text, *parameters = record.read_text().split("\0")[:-1]
    values = dict(zip(parameters[::2], parameters[1::2]))
    return re.sub(r'\(param "(\w+)"\)', lambda found: values[found[1]], text)


def ports(rule):
    return set(map(int, re.findall(rf'\({rule} tcp "localhost:(\d+)"', recorded_profile())))


def temporary_folders():
    return [*Path("/tmp").glob("postern-*"), *Path("/var/tmp").glob("postern-*")]


def assert_refused(result, *words):
    assert result.returncode == 125 and all(each in result.stderr for each in words), result
    assert not Path("ran").exists() and not temporary_folders()


def start(postern, *flags, script="echo ready; exec sleep 60"):
    return postern.start("run", *flags, "--", "sh", "-c", script).wait_output("ready")


# Probe or refuse

def test_a_system_that_only_takes_the_profile_runs_nothing(postern, workspace):
    write(workspace / ".env")
    result = postern.run("touch", "ran", env={WORDS: None})
    assert_refused(result, "reading a hidden file was not denied", "postern doctor",
                   "connecting to another port was not denied", "keychain's service was not denied")
    assert f"(subpath {workspace}/.env)" in recorded_profile()


@pytest.mark.parametrize("lapse, action", [
    ("file-read-data", "reading a hidden file"),
    ("file-write-data", "writing a read-only file"),
    ("file-write-create", "making a file outside every grant"),
    ("file-write-unlink", "renaming the folder above a guarded file"),
    ("fold exact", "using a guarded name in capitals"),
    ("file-link", "linking to a guarded file"),
    ("file-clone", "cloning a hidden file"),
    ("network-outbound", "connecting to another port was not denied; using UDP was not denied; "
                         "connecting to a Unix socket outside"),
    ("network-bind", "listening on a port"),
    ("mach-lookup", "finding the keychain's service was not denied; "
                    "finding the service that opens programs"),
    ("signal", "signalling a process outside"),
    ("sysctl-read", "reading the variables of a process outside"),
    ("process-info-pidinfo", "reading the variables of a process outside"),
])
def test_each_lapse_is_refused_and_named_alone(postern, lapse, action):
    result = postern.run("touch", "ran", env={WORDS: f"obey {lapse}"})
    assert_refused(result, f"send): {action} was not denied\n")


@pytest.mark.parametrize("words, why", [
    ("obey unmarked", "telling the processes inside from those outside failed"),
    ("obey closed", "using a file that is granted failed"),
    ("obey closed", "connecting to the port that is granted failed"),
    ("obey closed", "finding the service for user names failed"),
    ("reject", "macOS did not take the sandbox's profile (Operation not permitted)"),
])
def test_what_must_work_must_work(postern, words, why):
    assert_refused(postern.run("touch", "ran", env={WORDS: words}), why)


@pytest.mark.parametrize("words, flags", [
    ("obey fold", []), ("obey", ["--mode", "strict"]), ("obey", ["--mode", "network"]),
    ("obey", ["--set", "network.tier=none"]), ("obey", ["--set", "network.tier=open"]),
    ("obey", ["--read-only", "--set", "filesystem.system=minimal"]),
    ("obey", ["--write", "/tmp"]),
])
def test_each_kind_of_policy_passes_the_probe(postern, words, flags):
    assert postern.sh("echo ran", *flags, env={WORDS: words}).ok() == "ran\n"
    assert not temporary_folders()


@pytest.mark.parametrize("flags, why", [
    (["--trace"], "log stream"),
    (["--set", "sandbox.isolation=namespaces"], "not possible on macOS"),
    (["--set", "sandbox.services=com.apple.securityd.xpc"], "opens the keychain"),
])
def test_what_macos_cannot_give_runs_nothing(postern, flags, why):
    assert_refused(postern.run(*flags, "touch", "ran"), why)


def test_a_profile_that_is_never_taken_is_given_up(postern):
    result = postern.run("touch", "ran", env={WORDS: "hang", "POSTERN_TEST_SETUP_SPEEDUP": 30})
    assert_refused(result, "not set up within 30 s")


def test_root_runs_nothing(postern):
    assert_refused(postern.run("touch", "ran", root=True), "ordinary user")


def test_what_is_weaker_is_announced(postern):
    errors = postern.run("--set", "sandbox.services=com.apple.trustd.agent", "true").stderr
    assert all(each in errors for each in ("proxy variables", "/tmp is closed", "--publish",
                                           "com.apple.trustd.agent"))
    assert "(global-name com.apple.trustd.agent)" in recorded_profile()


def doctor(postern, **options):
    result = postern("doctor", "--json", **options)
    report = json.loads(result.stdout)
    assert result.returncode == (not report["ok"]) and not temporary_folders()
    return report, {row["name"]: row["status"] for row in report["checks"]}


def test_doctor_tries_everything(postern):
    report, rows = doctor(postern)
    assert report["ok"] and report["isolation"] == "seatbelt", report
    assert {rows[name] for name in ("system", "hidden file", "keychain", "membership", "programs",
                                    "watcher", "clean end", "network", "privileges")} == {"ok"}
    assert rows["transparent route"] == "weaker"


def test_doctor_names_the_row_that_fails(postern):
    _, rows = doctor(postern, env={WORDS: "obey file-link"})
    assert {name for name in rows if rows[name] == "failed"} == {"hard link", "isolation"}


# Letter case

def test_names_are_guarded_in_any_case_that_a_volume_would_find(postern, workspace):
    names = [".ENV", "ID_RSA", ".VSCode/tasks.json", ".v\u017fcode/tasks.json", ".m\u200ccp.json",
             ".GitHub/Hooks/x", "Notes.TXT"]
    for name in [*names, "README"]:
        write(workspace / name)
    for name in names:
        result = postern("check", "--write", name, "--set", "filesystem.protect=*.txt")
        assert result.returncode == 1, name
    postern("check", "--write", "README").ok()


def test_apply_asks_about_a_new_name_in_capitals(postern, workspace):
    postern.sh("touch .ENVRC plain", "--draft").ok()
    postern("apply", "--yes")
    assert (workspace / "plain").exists() and not (workspace / ".ENVRC").exists()


# The network

def test_the_proxy_judges_and_names_the_program(postern, log):
    assert postern.sh(FETCH_BOTH, "--allow", "a.test").stdout == "hello from a.test\n"
    (record,) = log.records(event="refused", host="b.test")
    assert record["program"] == "curl" and "client" not in record


def test_the_proxy_serves_only_who_has_this_runs_token(postern, cleanup, log):
    (token, port), (other_token, _) = (
        re.match(r"http://postern:(\w{32})@127.0.0.1:(\d+) ",
                 start(postern, "--allow", "a.test",
                       script="echo $https_proxy ready; exec sleep 60").out).groups()
        for _ in range(2))
    assert Proxy(None, int(port), cleanup).status("a.test:443") == 407
    for scheme in ("http", "socks5h"):
        def fetch(password):
            return postern.outside("curl", "-sS", "-x", f"{scheme}://{password}127.0.0.1:{port}",
                                   "https://a.test/").stdout
        assert fetch("") == fetch(f"postern:{other_token}@") == ""
        assert fetch(f"postern:{token}@") == "hello from a.test\n"
    assert token not in log.text()


def test_a_secret_is_swapped_and_the_callers_variables_stay_out(postern, host):
    real = "ghp_" + "real" * 9
    out = postern.sh('env; cat /proc/$$/environ; curl -fsS https://api.test/ -H "Authorization: '
                     'Bearer $TOKEN"', "--secret", "TOKEN=api.test",
                     "--allow", "api.test",
                     env={"TOKEN": real, "OTHER_KEY": "private"}).ok()
    assert real not in out and "OTHER_KEY" not in out
    assert host.requests[0].headers["Authorization"] == f"Bearer {real}"


def test_a_hook_is_asked(postern, scratch):
    hook = write(scratch / "hook", "#!/bin/sh\nexit 0\n", 0o755)
    postern.config(f"[approval]\nhook = {hook}\n")
    assert postern.sh("curl -sS https://a.test/", "--ask").ok() == "hello from a.test\n"


def test_only_the_named_ports_are_in_the_profile(postern):
    published, moved = free_port(), free_port()
    postern.config("[network]\nallow = localhost:5000-5002\ndeny = localhost:5001\n")
    result = postern.sh("echo ${http_proxy##*:}", "--publish", published,
                        "--publish", f"{moved}:6000")
    assert ports("remote") == {int(result.ok()), 5000, 5002, published}
    assert ports("local") == {published, 6000}
    assert "not logged" in result.stderr


@pytest.mark.parametrize("lines", ["deny = 127.0.0.0/8", "[inspect localhost]\nallow = GET /"])
def test_a_port_that_the_proxy_would_stop_or_inspect_stays_closed(postern, lines):
    postern.config(f"[network]\nallow = localhost:5000\n{lines}\n")
    postern.run("true").ok()
    assert 5000 not in ports("remote")


@pytest.mark.parametrize("last, count", [(5127, 128), (5128, 0)])
def test_macos_opens_128_ports_of_localhost(postern, last, count):
    result = postern.run("--allow", f"localhost:5000-{last}", "true")
    assert len(ports("remote")) == 1 + count
    assert ("only through the proxy" in result.stderr) == (count == 0)


def test_a_port_that_a_reload_cannot_change_is_announced(postern):
    postern.config("[network]\nallow = localhost:5000\n")
    run = start(postern)
    postern.config("[network]\nallow = localhost:5001\n")
    run.wait_output("localhost:5000 stays reachable")
    run.wait_output("localhost:5001 is reached only through the proxy")


def test_a_published_server_is_found_and_reached(postern):
    outer, inner = free_port(), free_port()
    write("page", "hello")
    postern.start("run", "--publish", f"{outer}:{inner}", "/usr/bin/python3", "-m", "http.server",
                  "-b", "127.0.0.1", inner).wait_port(inner)
    assert postern.outside("curl", "-sS", f"http://127.0.0.1:{outer}/page").ok() == "hello"
    assert '"program":"python3"' in postern("ps", "--json").ok()


# The command

@pytest.mark.parametrize("words, status, why", [
    (["sh", "-c", "exit 7"], 7, ""), (["sh", "-c", "kill -TERM $$"], 143, ""),
    (["no-such-program"], 127, "not found"), (["sudo", "true"], 126, "is blocked"),
])
def test_the_exit_status(postern, words, status, why):
    result = postern.run(*words)
    assert result.returncode == status and why in result.stderr


def test_the_command_has_its_streams_and_nothing_else(postern):
    out = postern.sh("cat; ls /proc/$$/fd; cat /proc/$$/task/$$/children | wc -w",
                     input="piped\n").ok()
    assert out.split()[:4] == ["piped", "0", "1", "2"] and len(out.split()) == 5
    assert "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000" in postern.run(
        "cat", "/proc/self/status").ok()


def test_its_folders_are_private_and_granted(postern, home):
    folders = postern.sh("echo $HOME $TMPDIR /var/tmp/$DIRHELPER_USER_DIR_SUFFIX").ok().split()
    writable = " ".join(re.findall(r"\(allow file-write\* file-link\n(.*?)\)\)\n",
                                   recorded_profile(), re.S))
    assert all(f"(subpath {each}" in writable for each in folders) and str(home) not in folders


def test_postern_works_inside(postern, scratch):
    postern.config("[approval]\npregrant = echo outside\n")
    result = postern.sh("postern check a.test; postern escalate --reason test -- echo outside",
                        "--allow", "a.test")
    assert "allowed" in result.ok() and result.stdout.endswith("outside\n")


def test_a_draft_is_used_where_it_lies(postern, workspace):
    result = postern.sh("pwd; echo new > file", "--draft")
    assert f"the draft is at {result.ok().strip()}" in result.stderr
    assert not (workspace / "file").exists()
    postern("apply", "--yes").ok()
    assert (workspace / "file").read_text() == "new\n"


def test_a_terminal_with_job_control(postern, tmux):
    terminal = tmux()
    terminal.postern("run", "sh", "-c", "tty; stty size; read line; echo got $line; exit 3")
    device = terminal.match(r"^(/dev/pts/\d+)\n40 120")[1]
    assert f"(literal {device})" in recorded_profile()
    terminal.keys("C-z")
    terminal.wait("Stopped")
    terminal.type("fg; echo status $?")
    terminal.match(r"Stopped(.|\n)*fg; echo.*\n.*postern-stand-in")
    terminal.type("typed")
    terminal.wait("got typed")
    terminal.wait("status 3")


def test_enter_joins_the_same_sandbox_and_ends_with_it(postern, tmux, sleeper):
    run = start(postern, script="echo $https_proxy ready; exec sleep 60")
    result = postern("enter", "--", "sh", "-c", "echo $https_proxy ready; exit 4")
    assert (result.stdout, result.returncode) == (run.out, 4)
    assert postern("enter", "--", "sudo").returncode == 126
    terminal = tmux()
    terminal.postern("enter", "--", "sh", "-c", f"tty; {sleeper}")
    terminal.match(r"^/dev/pts/\d+")
    wait_for(lambda: sleeping(sleeper))
    run.stop()
    assert not sleeping(sleeper)


# Nothing outlives the run

def test_a_daemon_ends_with_the_run_and_no_other_process_does(postern, sleeper):
    stranger, neighbour = postern.spawn("sleep", "60"), start(postern)
    run = start(postern, script=f"(setsid {sleeper} &); echo ready; until [ -e done ]; do "
                                "sleep 0.05; done")
    wait_for(lambda: sleeping(sleeper))
    write("done")
    assert run.wait(30) == 0 and not sleeping(sleeper)
    assert stranger.poll() is None and postern("enter", "--", "true").returncode == 0
    assert neighbour.stop() == 143


def test_a_process_that_keeps_changing_its_id_ends_too(postern, workspace):
    code = ("import os, time\n"
            "beat, end = os.open('beat', os.O_WRONLY | os.O_CREAT), time.time() + 20\n"
            "os.closerange(0, 3)\n"
            "if os.fork(): time.sleep(0.2), os._exit(0)\n"
            "while time.time() < end and not os.fork(): os.setsid(), os.write(beat, b'.')\n"
            "os._exit(0)\n")
    result = postern.python(code)
    size = (workspace / "beat").stat().st_size
    time.sleep(0.3)
    assert (workspace / "beat").stat().st_size == size and "may still" not in result.stderr


@pytest.mark.parametrize("victim", ["supervisor", "init"])
def test_whichever_is_killed_the_other_cleans_up(postern, sleeper, victim):
    run = start(postern, script=f"(setsid {sleeper} &); echo $PPID ready; {sleeper}")
    wait_for(lambda: len(sleeping(sleeper)) == 2)
    os.kill(run.pid if victim == "supervisor" else int(run.out.split()[0]), signal.SIGKILL)
    wait_for(lambda: not sleeping(sleeper) and not temporary_folders())
    if victim == "init":
        assert run.wait(30) == 125 and "init process was killed" in run.err


def test_an_end_that_is_not_sure_is_announced(postern):
    result = postern.run("true", env={"POSTERN_TEST_SWEEP_SPEEDUP": 10000})
    assert result.returncode == 0 and "may still be running" in result.stderr


def test_stop_lets_every_process_finish(postern, workspace):
    write("slow", "trap 'sleep 0.3; touch finished; exit' TERM\necho ready\n"
                  "while :; do sleep 0.05; done\n")
    run = start(postern, script="setsid sh slow & wait")
    postern("stop").ok()
    assert run.wait(30) == 143 and (workspace / "finished").exists()


# Limits

def test_the_watcher_sums_memory_while_the_supervisor_is_stopped(postern, sleeper):
    hog = "python3 -c 'import time; x = b\"x\" * (200 << 20); time.sleep(60)'"
    run = start(postern, "--set", "limits.memory=350M",
                script=f"{hog} & sleep 0.5; echo ready; until [ -e more ]; do sleep 0.05; done; "
                       f"(setsid {sleeper} &); {hog}; touch survived")
    run.send_signal(signal.SIGSTOP)
    write("more")
    wait_for(lambda: not temporary_folders())
    run.send_signal(signal.SIGCONT)
    assert run.wait(30) == 137 and "memory = 350M" in run.err and not sleeping(sleeper)


def test_the_watcher_sums_cpu_time(postern):
    spin = "python3 -c 'import time\nwhile time.process_time() < 0.4: pass'"
    result = postern.sh(f"{spin}; {spin}; {spin}; sleep 20", "--set", "limits.cpu=1s")
    assert result.returncode == 137 and "cpu = 1s" in result.stderr


@pytest.mark.parametrize("line, script, status", [
    ("file_size=1M", "head -c 2000000 /dev/zero > big", 153),
    ("time=1s", "sleep 60", 124),
])
def test_the_other_limits(postern, line, script, status):
    result = postern.sh(script, "--set", f"limits.{line}")
    assert result.returncode == status and line.replace("=", " = ") in result.stderr


def test_only_the_rlimits_that_macos_honours_are_set(postern):
    out = postern.sh("ulimit -n; ulimit -d; ulimit -p", "--set", "limits.open_files=64",
                     "--set", "limits.memory=1G", "--set", "limits.processes=500").ok().split()
    assert out[:2] == ["64", "unlimited"] and 502 < int(out[2]) < 2000
