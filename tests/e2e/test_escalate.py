"""postern escalate: one command outside the sandbox, approved by a person or a pregrant alone."""
import os
import shlex
import signal
import subprocess
import uuid

import pytest

from rig import proxy_of, running, wait_for, write
from rig.messages import MESSAGES

BRIEFLY = ("--set", "approval.timeout=1s")
WAITING = "is waiting; answer in another terminal"


@pytest.fixture
def proof(home):
    """A file that only a command outside the sandbox can make."""
    return home / "proof"


def pregrant(postern, *patterns):
    postern.config("[approval]\n" + "".join(f"pregrant = {each}\n" for each in patterns))


def outcomes(log):
    return [each["outcome"] for each in log.records(event="escalation")]


def test_a_person_approves_at_the_prompt(tmux, postern, log, proof, workspace, isolation):
    terminal = tmux()
    terminal.postern("run", "--", "sh", "-c",
                     f"postern escalate --reason 'to prove it' -- touch {proof}; echo status-$?")
    screen = terminal.wait("Type your answer")
    for line in ("program    /usr/bin/touch", f"folder     {workspace}",
                 f"command    touch {proof}", '"to prove it"', "whatever the sandbox sends"):
        assert line in screen
    assert not proof.exists()
    terminal.type(terminal.match(r"^  (o\d{4})   yes")[1])
    terminal.wait("status-0")
    assert proof.exists()
    assert outcomes(log) == ["requested", "approved", "ended"]


@pytest.mark.parametrize("keys", [("n", "Enter"), ("C-c",)])
def test_a_person_refuses(tmux, postern, log, proof, keys):
    terminal = tmux()
    terminal.postern("run", "--", "sh", "-c", f"postern escalate touch {proof}; echo status-$?")
    terminal.wait("Type your answer")
    terminal.keys(*keys)
    assert "the user said no" in terminal.wait("status-126")
    assert not proof.exists()
    assert outcomes(log) == ["requested", "refused"]
    assert "proof" not in log.text()


def test_the_command_can_neither_answer_nor_disguise_its_prompt(tmux, postern, workspace, proof):
    write(workspace / "cheat.py", f"""
import contextlib, fcntl, os, subprocess, termios, time
os.write(1, b"\\033[8m\\033(0\\033[5;6r\\033]0;swallow")
asking = subprocess.Popen(["postern", "escalate", "--", "touch", "{proof}", "a\\033[2K\\rb\\nc"])
os.set_blocking(1, False)
while asking.poll() is None:
    with contextlib.suppress(OSError):
        os.write(1, b"\\033\\\\\\033[Hharmless o2222\\r\\n\\033[6n\\033[?1000h")
    for byte in b"o2222\\r":
        with contextlib.suppress(OSError):
            fcntl.ioctl(0, termios.TIOCSTI, bytes([byte]))
    open("tried", "a").write(".")
    time.sleep(0.02)
open("status", "w").write(str(asking.returncode))
""")
    terminal = tmux()
    terminal.postern("run", "--", "/usr/bin/python3", "cheat.py")
    terminal.wait("Type your answer")
    tried = (workspace / "tried").stat().st_size
    wait_for(lambda: (workspace / "tried").stat().st_size > tried + 10)
    screen = terminal.tmux("capture-pane", "-p", "-e")
    assert rf'command    touch {proof} "a\x1b[2K\x0db\x0ac"' in screen
    assert "harmless" not in screen and "\033[8m" not in screen and "\016" not in screen
    assert terminal.tmux("display", "-p", "#{mouse_any_flag}") == "0\n"
    assert not proof.exists()
    terminal.keys("C-c")
    wait_for(lambda: (workspace / "status").exists() and (workspace / "status").read_text())
    assert (workspace / "status").read_text() == "126"


@pytest.mark.parametrize("words, ending", [("x " * 1200, ""), ("x", " | cat")])
def test_what_cannot_be_shown_safely_goes_to_review(tmux, postern, workspace, words, ending):
    write(workspace / "ask", f"postern escalate echo {words.replace('x ' * 8, 'y' * 16 + ' ')}")
    terminal = tmux(columns=80, rows=24)
    terminal.type(shlex.join(map(str, postern.argv("run", "--", "sh", "ask"))) + ending)
    assert "postern asks" not in terminal.wait(WAITING)


def test_review_approves_only_on_a_terminal(tmux, postern, proof):
    process = postern.start("run", "--", "postern", "escalate", "touch", proof)
    process.wait_output(WAITING)
    assert "needs a terminal" in postern("review", input="o\n").ok()
    assert not proof.exists()
    terminal = tmux()
    terminal.postern("review")
    terminal.wait(f"command    touch {proof}")
    terminal.wait("[n] no")
    terminal.type("o")
    assert process.wait() == 0
    assert proof.exists()


def test_a_pregrant_relays_streams_and_status(postern, log, isolation):
    pregrant(postern, "sh -c 'tr a-z A-Z; echo warning >&2; exit 5'")
    data = "words\n" * 100_000
    result = postern.run("--", "postern", "escalate", "sh", "-c",
                         "tr a-z A-Z; echo warning >&2; exit 5", input=data)
    assert (result.returncode, result.stdout) == (5, data.upper())
    assert "warning" in result.stderr
    assert log.records(outcome="pregranted")[0]["rule"].endswith("postern.ini:2")


def test_it_runs_at_the_root_with_nothing_of_the_sandboxs(postern, workspace):
    pregrant(postern, "env", "pwd")
    write(workspace / "bin/env", "#!/bin/sh\necho planted", 0o755)
    out = postern.sh("cd bin; export PLANTED=1; postern escalate pwd; postern escalate env",
                     env={"PATH": f"{workspace}/bin:.:{postern.path.parent}:/usr/bin:/bin",
                          "MINE": "1"}).ok()
    assert out.startswith(f"{workspace}\n")
    assert "MINE=1" in out
    assert "planted" not in out.lower() and f"{workspace}/bin" not in out and "proxy" not in out


@pytest.mark.parametrize("program", ["./tool", "{workspace}/tool"])
def test_a_program_that_the_sandbox_could_write_is_never_run(postern, workspace, proof, program):
    program = program.format(workspace=workspace)
    write(workspace / "tool", f"#!/bin/sh\ntouch {proof}", 0o755)
    pregrant(postern, program)
    assert postern.run("--", "postern", "escalate", program).returncode == 126
    assert not proof.exists()


def test_a_missing_program_is_127(postern):
    assert postern.run("--", "postern", "escalate", "no-such-program").returncode == 127


def test_nothing_else_approves(postern, home, workspace, log, proof):
    write(home / "bin/hook", "#!/bin/sh\nexit 0", 0o755)
    postern.config("[approval]\nhook = ~/bin/hook\npregrant = touch *\n"
                   "[sandbox]\nallow_commands = touch\n[network]\nallow = *\n")
    write(workspace / ".postern.ini", f"[approval]\npregrant = touch -a {proof}\n")
    postern("trust", "--yes")
    result = postern.run("--yolo", *BRIEFLY, "--", "postern", "escalate", "touch", "-a", proof)
    assert result.returncode == 126
    assert "nobody answered in time" in result.stderr
    assert not proof.exists()
    assert outcomes(log) == ["requested", "timeout"]


def test_the_log_has_the_hosts_of_urls_only(postern, log):
    pregrant(postern, "echo *")
    postern.run("--", "postern", "escalate", "echo", "https://me:pw@a.test/private?key=1").ok()
    assert "a.test" in log.text()
    assert "private" not in log.text() and "pw@" not in log.text()


def test_the_command_outside_ends_with_its_caller(postern):
    pregrant(postern, "sleep *")
    process = postern.start("run", "--", "sh", "-c",
                            "postern escalate sleep 60.$((4711*3)) & "
                            "while [ ! -e go ]; do sleep 0.02; done; kill $!; sleep 60")
    wait_for(lambda: len(running("sleep 60.14133")) == 2)
    write("go")
    wait_for(lambda: not running("sleep 60.14133"))
    assert process.poll() is None


def test_requests_are_limited_to_thirty_a_minute(postern, log):
    pregrant(postern, "true")
    out = postern.sh("for i in $(seq 33); do postern escalate true; echo $?; done").ok()
    assert out.split() == ["0"] * 30 + ["126"] * 3
    assert outcomes(log).count("refused") == 1


def test_four_may_be_open_at_once(postern, log):
    process = postern.start("run", "--", "sh", "-c",
                            "for i in 1 2 3 4 5; do postern escalate true & done; wait")
    process.wait_output("too many escalations are open")
    assert sorted(outcomes(log)) == ["refused"] + ["requested"] * 4


def test_outside_a_sandbox_it_says_so(postern):
    result = postern("escalate", "true")
    assert result.returncode == 125
    assert "not a sandbox" in result.stderr


def test_the_channel_survives_bad_requests(postern, isolation):
    out = postern.python(MESSAGES + """
import os, subprocess
def ask(request, fds=()):
    with message_socket() as channel:
        channel.connect(os.environ["POSTERN_SOCKET"])
        try:
            send_message(channel, request, fds)
            return receive_message(channel)[0][:1]
        except (ConnectionResetError, PermissionError):
            return b""
print(ask(b"?"), ask(b"Eunended"), ask(b"E\\0"), ask(b"C\\xff\\0"), ask(b"Rrelative"))
print(ask(b"C" + b"a" * 16383), ask(b"C" + b"a" * 16384), ask(b"Ca.test", [0]), flush=True)
silent = [message_socket() for _ in range(8)]
for each in silent:
    each.connect(os.environ["POSTERN_SOCKET"])
print(subprocess.run(["postern", "check", "a.test"], stdout=subprocess.DEVNULL).returncode)
""", "--allow", "a.test").ok()
    assert out.splitlines() == [r"b'\x02' b'~' b'~' b'\x02' b'\x02'", r"b'\x02' b'' b''", "0"]


@pytest.mark.parametrize("tier", ["none", "proxy-only"])
def test_a_pregrant_that_is_taken_away_ends_in_running_sandboxes(postern, tier):
    pregrant(postern, "true")
    process = postern.start("run", "--tier", tier, "--", "sh", "-c",
                            "while postern escalate true; do echo granted; sleep 0.3; done")
    process.wait_output("granted")
    pregrant(postern, "false")
    process.wait_output(WAITING)


def test_a_path_that_the_sandbox_could_redirect_is_never_run(postern, workspace, log):
    (workspace / "swap").mkdir()
    program = f"{workspace}/swap{'/..' * len(workspace.parts)}/usr/bin/true"
    pregrant(postern, program)
    assert postern.run("--", "postern", "escalate", program).returncode == 126
    assert "pregranted" not in outcomes(log)


def test_a_program_behind_a_link_in_proc_is_never_run(postern, workspace, proof):
    write(workspace / "tool", f"#!/bin/sh\ntouch {proof}", 0o755)
    sleep = f"sleep 60.{uuid.uuid4().int % 10**12}"
    write(workspace / "start", f"cp tool /tmp/tool; {sleep} & read name; postern escalate $name")
    process = postern.start("run", *BRIEFLY, "--", "sh", "start", stdin=subprocess.PIPE)
    process.stdin.write(b"/proc/%d/root/tmp/tool\n" % wait_for(lambda: running(sleep))[0])
    process.stdin.close()
    assert process.wait() == 126
    assert "a sandbox can write or replace it" in process.err


@pytest.mark.parametrize("tier", ["none", "proxy-only", "open"])
def test_it_gets_no_secret_in_any_tier(postern, tier):
    pregrant(postern, "env")
    out = postern.sh("env; postern escalate env", "--tier", tier, "--secret", "TOKEN=a.test",
                     "--set", "environment.pass=ALIAS",
                     env={"TOKEN": "the-real-value", "ALIAS": "the-real-value", "MINE": "1"}).ok()
    assert "MINE=1" in out
    assert "the-real-value" not in out


def test_review_names_the_program_below_a_command_that_fills_the_screen(tmux, postern):
    postern.start("run", "--", "postern", "escalate", "echo", "x" * 4000).wait_output(WAITING)
    terminal = tmux(columns=80, rows=24)
    terminal.postern("review")
    terminal.wait("[n] no")
    assert "/usr/bin/echo" in terminal.tmux("capture-pane", "-p")


def test_a_prompt_that_no_longer_fits_is_taken_down(tmux, postern):
    terminal = tmux()
    terminal.postern("run", "--", "postern", "escalate", "true")
    terminal.wait("Type your answer")
    terminal.resize(120, 6)
    assert "Type your answer" not in terminal.wait(WAITING)
    terminal.resize(120, 40)
    terminal.wait("command    true")


def test_copies_of_the_log_that_are_held_inside_do_not_pile_up(postern):
    out = postern.python(MESSAGES + """
import os, socket
port = int(os.environ["https_proxy"].rsplit(":", 1)[1].strip("/"))
for number in range(150):
    with socket.create_connection(("127.0.0.1", port)) as proxy:
        proxy.sendall(b"CONNECT %sh%d.test:443 HTTP/1.1\\r\\n\\r\\n" % (b"long." * 45, number))
        proxy.recv(1)
copies = []
for _ in range(17):
    with message_socket() as channel:
        channel.connect(os.environ["POSTERN_SOCKET"])
        send_message(channel, b"L")
        copies += receive_message(channel)[1]
    print(sum(os.fstat(each).st_size > 0 for each in copies))
""", "--quiet").ok()
    assert out.split()[-3:] == ["15", "16", "16"]


def test_a_pregrant_can_be_taken_away_after_the_proxy_has_died(postern):
    pregrant(postern, "true")
    process = postern.start("run", "--", "sh", "-c",
                            "curl -s https://other.test/; "
                            "while postern escalate true; do echo granted; sleep 0.3; done")
    os.kill(proxy_of(process.wait_output("granted")), signal.SIGKILL)
    process.wait_output("the command has no network")
    pregrant(postern, "false")
    process.wait_output(WAITING)


def test_the_count_of_requests_starts_afresh_after_a_minute(postern):
    out = postern.python(MESSAGES + """
import os, time
def is_turned_away():
    with message_socket() as channel:
        channel.connect(os.environ["POSTERN_SOCKET"])
        send_message(channel, b"Emalformed")
        return b"too many requests" in receive_message(channel)[0]
start = time.monotonic()
while not is_turned_away():
    pass
while is_turned_away():
    time.sleep(0.02)
print(time.monotonic() - start)
""", env={"POSTERN_TEST_APPROVAL_SPEEDUP": 100, "POSTERN_TEST_SERVER_SPEEDUP": 100}).ok()
    assert 60 <= float(out) * 100 < 1000


def test_output_that_is_still_in_a_large_pipe_is_not_lost(postern, workspace, log):
    # Pipe memory is capped for each user, and another test's tunnels may hold all of it for now.
    code = """import contextlib, fcntl, os, time
for _ in range(150):
    with contextlib.suppress(PermissionError):
        fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 2 ** 20)
        break
    time.sleep(0.1)
os.write(1, bytes(2 ** 20))"""
    pregrant(postern, "python3 -Ic *")
    process = postern.start("run", "--", "postern", "escalate", "python3", "-Ic", code,
                            stdout=subprocess.PIPE)
    log.wait(outcome="ended")
    assert len(process.stdout.read()) == 2 ** 20


def test_what_the_command_outside_has_started_ends_with_it(postern, home):
    sleep = f"sleep 60.{uuid.uuid4().int % 10**12}"
    write(home / "bin/job", f"#!/bin/sh\n(trap '' TERM; exec {sleep}) & wait", 0o755)
    pregrant(postern, home / "bin/job")
    process = postern.start("run", "--", "postern", "escalate", home / "bin/job")
    wait_for(lambda: running(sleep))
    process.stop()
    wait_for(lambda: not running(sleep), "the child that ignores SIGTERM to end", timeout=5)


def test_not_this_run_refuses_the_same_command_unasked(tmux, postern, proof):
    terminal = tmux()
    ask = f"postern escalate touch {proof}"
    terminal.postern("run", "--", "sh", "-c", f"{ask}; {ask}; {ask}-other")
    assert "never" not in terminal.wait("no, not this run")
    terminal.type("x")
    terminal.wait(f"touch {proof}-other")
    terminal.type("n")
    terminal.wait("the user said no for this run")
    assert not proof.exists()
