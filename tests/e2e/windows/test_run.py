"""postern run on Windows: that it refuses Wine, and all that does not depend on confinement."""
import json
import random
import shlex
import signal

import pytest

from guests import GUEST, SANDBOXES, UNCONFINED, Stay, left_behind
from rig import running, servers, wait_for, wine, write

TOKEN = "[sandbox]\nisolation = token\n"
CMD = r"C:\windows\system32\cmd.exe"


@pytest.fixture
def unconfined(postern):
    postern.env.update(UNCONFINED)
    return postern


def test_a_host_that_only_pretends_is_refused(postern, scratch):
    stay = Stay()
    stay.release()
    result = postern.run("--set", "limits.memory=1G", "--", *stay.words)
    assert result.returncode == 125
    for failure in ("nothing was started", "in no AppContainer", "loopback was reached",
                    "a file outside can be read", "a file outside can be changed",
                    "a protected file can be changed", "a hidden file can be read",
                    "postern can be taken over", "the limit on processes does not hold",
                    "the limit on memory does not hold"):
        assert failure in result.stderr
    # What does work under Wine is not blamed.
    assert "the proxy cannot be reached" not in result.stderr
    assert "a granted file cannot be used" not in result.stderr
    assert not (scratch / stay.marker).exists()
    assert left_behind() == []


def test_the_weaker_sandbox_is_tested_too(postern):
    postern.config(TOKEN)
    result = postern.run("--", GUEST, "exit", "0")
    assert result.returncode == 125
    assert "a file outside can be changed" in result.stderr
    assert "AppContainer" not in result.stderr and "loopback" not in result.stderr


def test_doctor_fails_and_names_the_causes(postern):
    result = postern("doctor", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"], report["isolation"]) == (1, False, "none")
    for text in ("appcontainer", "a job forgets the limits", "a hidden file can be read"):
        assert text in result.stdout


def test_doctor_follows_a_connection_to_the_proxy(unconfined):
    assert "the proxy is the only route, by a named pipe" in unconfined("doctor").stdout


@pytest.mark.parametrize("flags, complaint", [
    (["--mode", "network"], "mode = network"),
    (["--set", "limits.file_size=1M"], "no limit like file_size"),
    (["--set", "limits.open_files=100"], "no limit like open_files"),
    (["--set", "sandbox.isolation=fallback"], "is for Linux"),
    (["--set", "filesystem.changes=draft"], "drafts and undo are not available"),
    (["--trace"], "--trace is not possible"),
    (["--publish", "3000"], "no port can be published"),
])
def test_what_windows_cannot_do_is_refused(unconfined, flags, complaint):
    result = unconfined.run(*flags, "--", GUEST, "exit", "0")
    assert result.returncode == 125 and complaint in result.stderr


def test_what_has_no_effect_is_announced(unconfined):
    result = unconfined.run("--allow", "localhost:5432", "--", GUEST, "exit", "0")
    assert result.returncode == 0 and "only through the proxy" in result.stderr


def test_arguments_arrive_exactly(unconfined):
    dice = random.Random(1)
    words = ["", "a b", "\\", "\\\\\"", "C:\\my dir\\", "%PATH%", "é🔑", "*", "a\nb",
             *("".join(dice.choices('a \\"\t&^', k=dice.randrange(8))) for _ in range(400))]
    assert unconfined.run("--", GUEST, "arguments", *words).ok().split("\0")[:-1] == words


def test_a_batch_file_gets_its_arguments_or_is_refused(unconfined, workspace):
    write(workspace / "tool.cmd", f'@"{GUEST}" arguments %*\r\n'.replace("/", "\\"))
    words = ["plain", "a b", "a&b", "k=v"]
    assert unconfined.run("--", "./tool", *words).ok().split("\0")[:-1] == words
    result = unconfined.run("--", "./tool", '"& echo injected')
    assert (result.returncode, result.stdout) == (126, "")
    assert "argument 1, which has a quote" in result.stderr


def test_streams_and_status_pass_through(unconfined):
    data = random.randbytes(300_000)
    result = unconfined.run("--", GUEST, "copy", input=data, text=False)
    assert result.stdout == data and b"end of input" in result.stderr
    assert unconfined.run("--", GUEST, "exit", "7").returncode == 7
    assert left_behind() == []


def test_a_program_is_found_on_path_and_never_in_the_workspace(unconfined, workspace):
    write(workspace / "planted.cmd", "@exit 0\r\n")
    result = unconfined.run("--", "planted")
    assert result.returncode == 127 and "command not found" in result.stderr
    assert unconfined.run("--", "cmd", "/c", "exit 3").returncode == 3


def test_the_environment_is_filtered(unconfined):
    text = unconfined.run("--env", "PASSED", "--", GUEST, "environment",
                          env={"API_KEY": "secret", "PASSED": "yes"}).ok()
    pairs = (each.split("=", 1) for each in text.split("\0")[:-1])
    seen = {name.upper(): value for name, value in pairs}
    assert "API_KEY" not in seen and "POSTERN_ORDER" not in seen and seen["PASSED"] == "yes"
    assert seen["SYSTEMROOT"].lower() == r"c:\windows"
    for name in ("USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP"):
        assert "\\.local\\state\\postern\\" in seen[name]


def test_the_bridge_carries_bytes_both_ways_and_a_half_close(unconfined, host):
    def answer_at_the_end(connection):
        servers.echo(connection)
        connection.sendall(b"after your end")

    port = host.serve(answer_at_the_end)
    data = random.randbytes(3_000_000)
    result = unconfined.run("--allow", f"allowed.test:{port}", "--", GUEST, "tunnel",
                            f"allowed.test:{port}", input=data, text=False)
    assert result.ok() == data + b"after your end"


def test_an_unlisted_host_is_refused_and_logged(unconfined, host, log):
    result = unconfined.run("--", GUEST, "status", "refused.test:443")
    assert result.ok() == "status 403\n" and "refused.test" in result.stderr
    assert log.records(host="refused.test")
    host.assert_saw_nothing()


def test_the_bridge_holds_several_connections(unconfined, host):
    target = f"allowed.test:{host.serve(servers.echo)}"
    assert unconfined.run("--allow", target, "--", GUEST, "hold", target, "20").ok() == "20\n"


def test_only_a_process_inside_is_served_on_the_pipe(unconfined):
    stay = Stay()
    unconfined.start("run", "--", *stay.words)
    stay.wait()
    pipe = rf"\\.\pipe\postern.{next(SANDBOXES.glob('*.token')).stem}.proxy"
    assert unconfined.outside(*wine.argv(GUEST, "pipe", pipe)).ok() == "dropped\n"
    script = f"{GUEST} pipe %POSTERN_SOCKET%.proxy".replace("/", "\\")
    assert unconfined.run("--", "cmd", "/c", script).ok() == "answered\n"


@pytest.mark.parametrize("ending", ["exit", "kill", "stop", "time"])
def test_the_whole_tree_ends(unconfined, ending):
    command, orphan = Stay(), Stay()
    flags = ["--set", "limits.time=8s"] if ending == "time" else []
    process = unconfined.start("run", *flags, "--", GUEST, "leave", " ".join(orphan.words),
                               *command.files)
    command.wait()
    orphan.wait()
    if ending == "exit":
        command.release()
    elif ending == "kill":
        process.kill()
    elif ending == "stop":
        unconfined("stop").ok()
    assert process.wait(30) == {"exit": 0, "kill": -signal.SIGKILL, "stop": 137,
                                "time": 124}[ending]
    wait_for(lambda: not running(orphan.marker), "the orphan to end")


def test_a_sandbox_cannot_be_entered(unconfined):
    stay = Stay()
    unconfined.start("run", "--", *stay.words)
    stay.wait()
    assert "guest.exe" in unconfined("ps").ok()
    result = unconfined("enter", "--", GUEST, "exit", "0")
    assert result.returncode == 125 and "on Windows" in result.stderr


def test_check_and_log_work_inside(unconfined):
    script = f"{GUEST} status refused.test:443".replace("/", "\\") + " >NUL & postern log --json"
    assert '"refused.test"' in unconfined.run("--", "cmd", "/c", script).ok()
    assert unconfined.run("--allow", "a.test", "--", "postern", "check", "a.test").returncode == 0
    assert unconfined.run("--", "postern", "check", "a.test").returncode == 1


def test_an_escalation_runs_outside_if_it_is_pregranted(unconfined, log):
    unconfined.config(f"[approval]\ntimeout = 1s\npregrant = {GUEST} copy\n")
    result = unconfined.run("--", "postern", "escalate", GUEST, "copy", input="through\n")
    assert result.ok() == "through\n" and "end of input" in result.stderr
    assert unconfined.run("--", "postern", "escalate", GUEST, "exit", "0").returncode == 126
    assert [each["outcome"] for each in log.records(event="escalation")] == [
        "requested", "pregranted", "ended", "requested", "timeout"]


def test_a_blocked_program_does_not_run(unconfined):
    result = unconfined.run("--set", "sandbox.deny_commands=guest", "--", GUEST, "exit", "0")
    assert result.returncode == 126 and "blocked by deny_commands" in result.stderr


def test_the_weaker_sandbox_is_announced_and_runs_no_shell(unconfined, workspace):
    unconfined.config(TOKEN)
    write(workspace / "tool.cmd", "@exit 0\r\n")
    for program in ("CMD", "./tool.cmd"):
        result = unconfined.run("--", program)
        assert result.returncode == 126 and "is a shell" in result.stderr
    stay = Stay()
    line = f"{CMD} /c " + " ".join(stay.words).replace("/", "\\")
    nested = unconfined.run("--", GUEST, "run", line)
    assert nested.ok() == "child ended with 126\n"
    assert "isolation = token is weaker" in nested.stderr and "is a shell" in nested.stderr


def test_a_flag_cannot_choose_the_weaker_sandbox(postern):
    result = postern.run("--set", "sandbox.isolation=token", "--", GUEST, "exit", "0")
    assert "counts only in" in result.stderr and "AppContainer" in result.stderr


@pytest.mark.parametrize("lines", ["mode = strict", "[network]\ntier = none",
                                   "[secret KEY]\nhosts = a.test\n[network]\nallow = a.test"])
def test_the_weaker_sandbox_refuses_what_it_cannot_keep(unconfined, lines):
    unconfined.config(TOKEN + lines)
    result = unconfined.run("--", GUEST, "exit", "0", env={"KEY": "a-long-enough-value"})
    assert result.returncode == 125 and "remove one" in result.stderr


def wait_for_note(notes, text):
    """Wine's console obeys no escape sequence, and so garbles the screen. The guest takes notes."""
    wait_for(lambda: text in notes.read_text(), lambda: f"{text} in {notes.read_text()}")


def test_a_command_gets_a_console_of_its_own(unconfined, tmux, scratch):
    terminal, notes = tmux(columns=100), write(scratch / "notes")
    command = unconfined.argv("run", "--", GUEST, "converse", wine.on_drive(notes))
    terminal.type(f"{shlex.join(map(str, command))}; echo status $? >>{notes}")
    wait_for_note(notes, "columns 100")
    terminal.wait("@")
    terminal.type("hello")
    wait_for_note(notes, "heard hello")
    wait_for_note(notes, "status 7")


def test_ctrl_c_reaches_the_command(unconfined, tmux):
    terminal, stay = tmux(), Stay()
    terminal.postern("run", "--", *stay.words)
    stay.wait()
    terminal.keys("C-c")
    wait_for(lambda: not running(stay.marker), "the command to end")
    assert left_behind() == []


def test_ctrl_c_reaches_a_command_that_has_no_terminal(unconfined):
    stay = Stay()
    process = unconfined.start("run", "--", *stay.words)
    stay.wait()
    process.send_signal(signal.SIGINT)
    process.wait(30)
    assert not running(stay.marker) and left_behind() == []


def test_a_pipeline_at_a_console_is_shown_there(unconfined, tmux):
    terminal = tmux()
    terminal.type("echo piped | tr a-z A-Z | " + shlex.join(
        map(str, unconfined.argv("run", "--", GUEST, "copy"))))
    terminal.wait("PIPED")
    terminal.wait("end of input")


@pytest.mark.parametrize("is_allowed", [True, False])
def test_a_question_is_asked_at_the_console(unconfined, tmux, scratch, is_allowed):
    terminal, notes = tmux(), write(scratch / "notes")
    terminal.postern("run", "--ask", "--", GUEST, "converse", wine.on_drive(notes), "new.test:443")
    code = terminal.match(r"(o\d{4}) +yes")[1]
    terminal.type(code if is_allowed else "n")
    wait_for_note(notes, "status 200" if is_allowed else "status 403")
    terminal.type("again")
    wait_for_note(notes, "heard again")
