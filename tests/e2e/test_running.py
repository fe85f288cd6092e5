"""Running sandboxes: ps, enter, stop and publish, and that only the user outside has them."""
import json
import os
import re
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from degraded import DOCKER, PYTHON, cap_landlock, on_kernels
from rig import HOME, free_port, running, wait_for, write
from rig.messages import MESSAGES

FOLDER = HOME / ".local/state/postern/running"
PORT = 3000


def start(postern, *flags, script="", **options):
    process = postern.start("run", *flags, "--", "sh", "-c",
                            f"{script}\necho ready; exec sleep 600", **options)
    return process.wait_output("ready")


def listed(postern):
    return [json.loads(line) for line in postern("ps", "--json").ok().splitlines()]


def enter(postern, script, *before, **options):
    return postern("enter", *before, "--", "sh", "-c", script, **options)


def serve(port=PORT):
    return f"{PYTHON} -m http.server --bind 127.0.0.1 {port} >/dev/null 2>&1 &"


def fetch(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/page", timeout=30) as reply:
        return reply.read().decode()


@pytest.fixture
def other_workspace(home):
    return write(home / "other/page", "other").parent


def test_ps_shows_each_run(postern, workspace, other_workspace):
    assert postern("ps").ok() == "No sandbox is running.\n" and listed(postern) == []
    port = free_port()
    first = start(postern, "--publish", f"{port}:{PORT}",
                  script=f"curl -s a.test b.test; {serve(PORT + 1)}")
    start(postern, "--ask", script="curl -s c.test &", cwd=other_workspace)
    postern.proxy("--ask")
    one, two = wait_for(lambda: (runs := listed(postern))[1]["questions"]
                        and runs[0]["ports"][1:] and runs)
    assert (one["pid"], one["workspace"], one["state"]) == (first.pid, str(workspace), "running")
    assert one["command"] == first.args[-3:] and one["run"] == postern.log.records()[0]["run"]
    assert one["ports"] == [{"port": PORT, "host_port": port},
                            {"port": PORT + 1, "program": "python3"}]
    assert [(each["refusals"], each["questions"]) for each in (one, two)] == [(2, 0), (0, 1)]
    rows = postern("ps").ok().splitlines()
    assert re.match(rf"{one['run']} +running +\d+s +~/\S+ +{port}:3000,\(3001\) +2 +0 +sh -c 'curl",
                    rows[1])
    assert re.match(rf"{two['run']} +running +\d+s +~/other +- +0 +1 +sh", rows[2])


def test_ps_shows_words_as_text_and_4_kib_of_them(postern):
    postern.start("run", "sh", "-c", "echo ready; sleep 60", "\x1b]0;x\x07", b"\xff",
                  "y" * 9000).wait_output("ready")
    assert not set("\x1b\x07") & set(postern("ps").ok() + postern("ps", "--json").ok())
    assert 4090 < len(" ".join(listed(postern)[0]["command"])) < 4100


def test_a_run_that_ended_or_died_leaves_no_entry(postern):
    ended, killed = start(postern), start(postern)
    ended.stop()
    assert len(list(FOLDER.iterdir())) == 1
    killed.stop(signal.SIGKILL)
    assert listed(postern) == [] and list(FOLDER.iterdir()) == []


def test_a_run_is_chosen_by_its_workspace_or_its_id(postern, workspace, other_workspace, scratch):
    assert "no sandbox is running; start one" in postern("stop").stderr
    start(postern, "--env", "WHO=first")
    start(postern, "--env", "WHO=other", cwd=other_workspace)
    assert enter(postern, "echo $WHO").ok() == "first\n"
    assert enter(postern, "echo $WHO", "--workspace", other_workspace).ok() == "other\n"
    assert "in this workspace" in enter(postern, "true", cwd=scratch).stderr
    start(postern, "--env", "WHO=second")
    first, _, second = (each["run"] for each in listed(postern))
    result = enter(postern, "true")
    assert result.returncode == 125 and f"{first} (sh), {second} (sh)" in result.stderr
    assert enter(postern, "echo $WHO", second[:6], cwd=scratch).ok() == "second\n"
    assert "postern enter -- bash" in postern("enter", "bash").stderr
    assert postern("stop", "").returncode == 1 and len(listed(postern)) == 3


CONFINEMENT = """
grep -E '^(Cap|NoNewPrivs|Seccomp|Uid|Gid|Umask|SigBlk|SigIgn)' /proc/self/status
readlink /proc/self/ns/*; cat /proc/self/limits /proc/self/cgroup; pwd; env | sort; ls /proc/self/fd
cat ~/.ssh/id_ed25519 /home/*/.ssh/id_ed25519 2>&1; touch /srv/scratch/outside 2>&1
curl -s https://allowed.test/ https://refused.test/; true
"""


@on_kernels(7, 5)
def test_an_entered_command_is_confined_as_the_first(postern, isolation, home, workspace, abi):
    cap_landlock(postern, abi)
    write(home / ".ssh/id_ed25519", "private")
    write(workspace / "probe", CONFINEMENT)
    start(postern, "--allow", "allowed.test", "--set", "limits.open_files=77",
          script="sh probe >first")
    with open(workspace / "probe") as extra:
        second = enter(postern, "sh probe", pass_fds=[extra.fileno()], umask=0o77,
                       env={"LANG": "xx", "TERM": "other", "CALLER": "1"}).ok()
    assert second == (workspace / "first").read_text()
    assert "hello from allowed.test" in second and re.search(r"open files +77", second)
    assert "private" not in second and "hello from refused" not in second


@on_kernels(7, 5)
def test_an_entered_command_reaches_the_first_and_its_sockets(postern, isolation, abi):
    cap_landlock(postern, abi)
    process = postern.start("run", PYTHON, "-uc", """
import os, socket, time
server = socket.socket(socket.AF_UNIX); server.bind("socket"); server.listen()
print("ready", os.getpid()); server.accept()[0].send(b"hello"); time.sleep(60)""")
    pid = process.wait_output("\n").wait_output("ready").out.split()[1]
    client = "import socket; s = socket.socket(1); s.connect('socket'); print(s.recv(9).decode())"
    assert postern("enter", "--", PYTHON, "-c", client).ok() == "hello\n"
    enter(postern, f"readlink /proc/{pid}/cwd && kill {pid}")
    assert process.wait(30) == 128 + signal.SIGTERM


def test_entering_works_in_a_container(postern):
    start(postern, wrapper=DOCKER)
    assert enter(postern, "echo inside", wrapper=DOCKER).ok() == "inside\n"


def test_entered_commands_count_against_the_limit_on_processes(postern, workspace):
    write(workspace / "fill", """
import os, time
count = 0
try:
    while os.fork() or time.sleep(60):
        count += 1
finally:
    print(count, flush=True); os._exit(0)""")
    start(postern, "--set", "limits.processes=12", script="sleep 60 & sleep 60 &")
    assert 0 < int(enter(postern, f"exec {PYTHON} fill").ok()) < 12 - 3


def test_streams_and_status_are_passed_on_through_new_pipes(postern, isolation, scratch):
    start(postern)
    data = os.urandom(1 << 20)
    result = enter(postern, "cat; echo problem >/dev/stderr; exit 7", input=data, text=False)
    assert (result.returncode, result.stdout, result.stderr) == (7, data, b"problem\n")
    with open(scratch / "both", "w") as both:
        enter(postern, "echo 1; echo 2 >&2; readlink /proc/self/fd/[012]", stdout=both, stderr=both)
    assert re.fullmatch(r"1\n2\n(pipe:\S+\n){3}", (scratch / "both").read_text())
    assert enter(postern, "kill -9 $$").returncode == 137
    assert postern("enter", input="echo $((6 * 7))").ok() == "42\n"
    for program, status in [("no-such-program", 127), ("sudo", 126)]:
        result = postern("enter", "--", program)
        assert result.returncode == status and program in result.stderr


def test_an_entered_command_is_at_most_64_kib(postern):
    start(postern)
    most = (64 << 10) - len("true\0\0")
    postern("enter", "--", "true", "x" * most).ok()
    assert "longer than 64 KiB" in postern("enter", "--", "true", "x" * (most + 1)).stderr


def test_thirty_two_commands_may_have_entered(postern):
    start(postern, env={"POSTERN_TEST_SERVER_SPEEDUP": 4})
    script = "echo in; exec sleep 600"
    entered = [postern.start("enter", "--", "sh", "-c", script).wait_output("in\n")
               for _ in range(32)]
    assert "32 commands have entered" in enter(postern, "true").stderr
    entered[0].stop()
    enter(postern, "true").ok()


def test_an_entered_command_hears_of_refusals(postern):
    start(postern)
    assert "postern allow a.test" in enter(postern, "curl -s https://a.test/").stderr
    assert enter(postern, "curl -s https://b.test/", "--quiet").stderr == ""


def test_an_entered_command_gets_signals_and_ends_with_its_caller_or_the_run(postern, isolation):
    def entered():
        script = "trap 'exit 5' TERM; trap 'touch hung-up; exit' HUP; echo in; sleep 60 & wait"
        return postern.start("enter", "--", "sh", "-c", script).wait_output("in")

    run = start(postern)
    assert entered().stop() == 5
    entered().stop(signal.SIGKILL)
    wait_for(Path("hung-up").exists)
    last = entered()
    run.stop()
    assert last.wait(30) == 137 and "the sandbox has ended" in last.err


@pytest.mark.parametrize("name", ["KILL", "STOP"])
def test_a_command_that_ends_or_stops_the_starter_keeps_enter_out_and_no_more(postern, name):
    run = start(postern, script=f"kill -{name} -1")
    began = time.monotonic()
    result = enter(postern, "true", env={"POSTERN_TEST_SESSION_SPEEDUP": 20})
    assert result.returncode == 125 and "lets nothing in" in result.stderr
    assert name == "KILL" or 5 <= (time.monotonic() - began) * 20 < 100
    postern("stop").ok()
    assert run.wait(30) == 128 + signal.SIGTERM


def test_the_starter_cannot_be_read_and_is_confined(postern, isolation):
    def family(pid):
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [pid, *(each for child in children for each in family(child))]

    *_, starter = (pid for pid in family(start(postern).pid)
                   if Path(f"/proc/{pid}/cmdline").read_text().startswith("postern-init"))
    status = Path(f"/proc/{starter}/status").read_text()
    assert re.search(r"CapPrm:\s0+\n", status) and re.search(r"Seccomp:\s2", status)
    inside = re.search(r"NSpid:.*\s(\d+)\n", status)[1]
    result = enter(postern, f"cd /proc/{inside} && (cat environ mem; readlink -v fd/0)")
    assert result.stdout == "" and result.stderr.count("Permission denied") == 3


def test_stop_asks_every_process_and_waits_for_them(postern, isolation, workspace):
    write(workspace / "daemon", "trap 'sleep 0.3; touch $1; exit' TERM; touch up-$1; "
                                "while :; do sleep 0.05; done")
    run = start(postern, script="setsid sh daemon own &")
    enter(postern, "setsid sh daemon entered >/dev/null 2>&1 &").ok()
    wait_for(lambda: len(list(workspace.glob("up-*"))) == 2)
    assert postern("stop").ok().startswith("Stopped run ")
    assert (workspace / "own").exists() and (workspace / "entered").exists()
    assert run.wait(30) == 128 + signal.SIGTERM and "postern stop" in run.err
    assert listed(postern) == []


@pytest.mark.parametrize("ignored, status, seconds", [("TERM", 129, 3), ("TERM HUP", 137, 5)])
def test_stop_hangs_up_after_three_seconds_and_kills_after_five(postern, isolation, ignored, status,
                                                                seconds):
    marker = f"6{free_port()}"
    run = start(postern, script=f"trap '' {ignored}; setsid sleep {marker} &",
                env={"POSTERN_TEST_JOB_SPEEDUP": 20})
    began = time.monotonic()
    postern("stop").ok()
    assert seconds <= (time.monotonic() - began) * 20 < 100
    assert run.wait(30) == status and running(f"sleep {marker}") == []


def test_stop_waits_thirty_seconds_for_the_end(postern):
    start(postern, script="trap '' TERM")
    began = time.monotonic()
    result = postern("stop", env={"POSTERN_TEST_STOP_SPEEDUP": 150})
    assert "has not ended within 30 s" in result.stderr and time.monotonic() - began > 0.2
    assert listed(postern)[0]["state"] == "stopping"
    assert "is stopping" in enter(postern, "true").stderr


def test_a_run_that_does_not_answer_is_listed_and_can_be_stopped(postern):
    run = start(postern)
    name = listed(postern)[0]["run"]
    run.send_signal(signal.SIGSTOP)
    postern.env["POSTERN_TEST_APPROVAL_SPEEDUP"] = 10
    assert listed(postern) == [{"run": name, "state": "no answer"}]
    assert "no answer" in postern("ps").ok()
    postern("stop", name).ok()
    assert run.wait(30) == 128 + signal.SIGTERM


def test_publishing_during_a_run(postern, isolation, host, workspace):
    write(workspace / "page", "first")
    run = start(postern, script=serve())
    wait_for(lambda: listed(postern)[0]["ports"])
    port = free_port()
    for _ in range(2):
        assert f"is at http://localhost:{port}" in postern("publish", f"{port}:{PORT}").ok()
    postern("publish", listed(postern)[0]["run"], PORT).ok()
    assert fetch(port) == fetch(PORT) == "first"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host.MACHINE_V4, port))
    result = postern("publish", f"{port}:{PORT + 1}")
    assert result.returncode == 1 and "Address already in use" in result.stderr
    postern("stop").ok()
    run.wait(30)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_two_projects_on_one_port(postern, workspace, other_workspace):
    write(workspace / "page", "first")
    ports = {workspace: free_port(), other_workspace: free_port()}
    for folder, port in ports.items():
        start(postern, "--publish", f"{port}:{PORT}", script=serve(), cwd=folder).wait_output(
            f"python3 listens on port {PORT}, which is at http://localhost:{port}")
    assert [fetch(port) for port in ports.values()] == ["first", "other"]


def test_on_a_shared_loopback_a_published_port_leads_to_no_stranger(postern):
    port = free_port()
    with socket.create_server(("127.0.0.1", PORT)) as stranger:
        run = start(postern, "--set", "sandbox.isolation=fallback", "--publish", f"{port}:{PORT}")
        with socket.create_connection(("127.0.0.1", port), 30) as connection:
            assert connection.recv(1) == b""
        run.wait_output("nothing inside the sandbox is listening")
        assert "Address already in use" in postern("publish", PORT).stderr
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()


@pytest.mark.parametrize("port", ["0", "65536", "80:", ":80", "0.0.0.0:80:80", "web"])
def test_a_port_that_is_none_is_refused(postern, port):
    for result, status in (postern("publish", port), 2), (postern.sh(":", "--publish", port), 125):
        assert result.returncode == status and "is not PORT or HOST_PORT:PORT" in result.stderr


def test_eight_servers_that_are_not_published_get_a_hint(postern):
    code = ("import socket, time; servers = [socket.create_server(('', port)) "
            "for port in [0, *range(3000, 3009)]]; time.sleep(0.3)")
    postern.env["POSTERN_TEST_PUBLISH_SPEEDUP"] = 20
    said = postern.python(code, "--allow", "localhost:5432").stderr
    hinted = re.findall(r"python3 listens on port (\d+) .*: postern publish \w{8} \1\n", said)
    assert len(set(hinted)) == len(said.splitlines()) == 8 and max(map(int, hinted)) < 3009
    assert postern.python(code, "--quiet").stderr == ""


def test_ps_lists_128_ports(postern):
    postern.start("run", PYTHON, "-uc", "import socket, time; servers = [socket.create_server("
                  "('', 3000 + i)) for i in range(129)]; print('up'); time.sleep(60)"
                  ).wait_output("up\n")
    assert len(listed(postern)[0]["ports"]) == 128


def test_a_change_to_the_file_rules_is_announced_for_the_next_launch(postern, isolation, home,
                                                                     workspace, scratch):
    note, shared = write(home / "notes/plan", "plan"), write(scratch / "shared/file")
    postern.config("[limits]\nopen_files = 99\n[filesystem]\nprotect = ~/a ~/b\n")
    run = start(postern, "--set", "limits.open_files=77")
    assert "read = ~/notes" in enter(postern, f"postern check --read {note}").stdout
    postern.config("[limits]\nopen_files = 88\n[filesystem]\nprotect = ~/b ~/a\n"
                   f"hide = {shared.parent}\n[network]\nallow = a.test\n")
    run.wait_output("the change to [filesystem] hide applies from the next launch")
    assert "next launch" in postern("allow", "--read", note.parent).ok()
    run.wait_output("the change to [filesystem] read, hide applies from the next launch")
    result = enter(postern, f"postern check --read {note}")
    assert (result.returncode, result.stdout) == (
        1, "refused: the rules have changed, and allow it from the next launch\n")
    assert "refuse it from the next launch" in enter(postern, f"postern check --read {shared}").ok()
    assert postern.sh(f"cat {note}").ok() == "plan"
    write(workspace / ".postern.ini", "[filesystem]\nhide = private\n")
    run.wait_output("/.postern.ini applies from the next launch")
    assert run.err.count("next launch") == 3


REACH = MESSAGES + f"""
import os, sys
try:
    print(os.listdir("{FOLDER}") or "")
except OSError:
    pass
caller = message_socket()
if caller.connect_ex("{FOLDER}/" + sys.argv[1]) == 0:
    print("connected")
"""


@on_kernels(7)
@pytest.mark.parametrize("mode", ["workspace", "network"])
def test_no_sandbox_can_list_or_reach_a_run(postern, isolation, workspace, mode, abi):
    cap_landlock(postern, abi)
    # There Landlock lets every folder be listed, which shows the runs' ids and no more.
    shows_names = (isolation, mode) == ("fallback", "network")
    write(workspace / "reach", REACH.replace("print(os", "(os") if shows_names else REACH)
    target = start(postern, "--mode", mode)
    name = listed(postern)[0]["run"]
    assert "connected" in postern.outside(PYTHON, "reach", name).ok()
    script = f"""
        {PYTHON} reach {name}; postern ps 2>&1 | grep -v 'outside the sandbox'
        unset POSTERN_SOCKET; export HOME={HOME} XDG_STATE_HOME={HOME}/.local/state
        postern ps --json; postern enter {name} -- echo entered
        postern publish {name} {PORT}; postern stop {name}; true"""
    assert enter(postern, script).ok().strip() == ""
    assert postern.sh(script, "--mode", mode).ok().strip() == ""
    opened = postern.sh(script, "--mode", mode, "--read", FOLDER, "--write", FOLDER.parent,
                        "--set", f"filesystem.sockets={FOLDER / name}")
    assert opened.stdout.strip() == ""
    assert target.poll() is None and listed(postern)[0]["ports"] == []


def test_a_second_terminal_has_its_own_job_control(postern, isolation, tmux):
    first, second = tmux(), tmux(columns=91, rows=33)
    first.postern("run", "--", "sh", "-c", "tty >first; echo up$?; exec sleep 60")
    first.wait("up0")
    second.postern("enter", "--", "env", "PS1=inner> ", "bash", "--norc")
    second.match(r"inner> *$")
    second.type("[ $(tty) != $(cat first) ] && stty size; sleep 60")
    second.wait("33 91")
    wait_for(lambda: second.keys("C-z") or "Stopped" in second.screen())
    second.resize(77, 22)
    second.type("kill %1; sleep 0.2; stty size; suspend")
    second.match(r"22 77\n(.*\n)*.*Stopped +\S*postern enter")
    second.type("fg")
    second.type("exit 9")
    second.match(r"exit 9\n(.*\n)*outer\$")
    second.type("echo status $?")
    second.wait("status 9")
    assert listed(postern)[0]["state"] == "running"


def test_a_suspended_run_is_listed_and_can_be_stopped(postern, isolation, tmux):
    terminal = tmux()
    terminal.postern("run", "--", "sh", "-c", "echo up$?; exec sleep 60", "an-argument")
    terminal.wait("up0")
    terminal.keys("C-z")
    terminal.wait("Stopped")
    assert [(each["state"], each["command"]) for each in listed(postern)] == [("suspended", ["sh"])]
    assert "continue it first" in enter(postern, "true").stderr
    terminal.type("bg")
    wait_for(lambda: listed(postern)[0]["state"] == "running")
    terminal.type("kill -TSTP %1")
    wait_for(lambda: listed(postern)[0]["state"] == "suspended")
    postern("stop").ok()
    assert list(FOLDER.iterdir()) == []


def test_a_second_terminal_hears_of_a_question(postern, tmux):
    terminal = tmux()
    terminal.postern("run", "--ask", "--", "sh", "-c", "echo up$?; exec sleep 60")
    terminal.wait("up0")
    entered = postern.start("enter", "--", "curl", "-s", "https://new.test/",
                            stdin=subprocess.DEVNULL)
    entered.wait_output("new.test is waiting; answer in the run's first terminal")
    postern("review", input="o\n").ok()
    entered.wait_output("hello from new.test")


def test_an_entered_command_works_in_the_runs_draft(postern, isolation, workspace):
    write(workspace / "page", "real")
    start(postern, "--draft", script="echo drafted >page")
    assert enter(postern, "cat page; touch new").ok() == "drafted\n"
    postern("stop").ok()
    assert (workspace / "page").read_text() == "real" and not (workspace / "new").exists()
