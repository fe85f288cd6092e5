"""A confined command on a real terminal: job control, full-screen programs, and who gets keys."""
import shlex

import pytest

from rig import wait_for, write

INNER = "inner$ "


@pytest.fixture
def shell(tmux, isolation):
    """A terminal with a confined bash on it."""
    terminal = tmux(columns=200)
    terminal.postern("run", "--set", f"environment.set='PS1={INNER}'", "--",
                     "bash", "--norc", "--noprofile")
    terminal.match(r"^inner\$")
    return terminal


def line(postern, *args):
    return shlex.join(map(str, postern.argv("run", *args)))


def test_job_control_works_in_a_confined_shell(shell):
    shell.type("sh -c 'echo started-$((1+1)); read x; echo got-$x; exec sleep 60'")
    shell.wait("started-2")
    shell.keys("C-z")
    shell.wait("Stopped")
    shell.type("fg")
    shell.type("word")
    shell.wait("got-word")
    shell.keys("C-c")
    shell.match(r"\^C\n+inner\$")
    shell.type("echo status-$?; exit 7")
    shell.wait("status-130")
    shell.match(r"^outer\$ *$")
    shell.type("echo outer-$?")
    shell.wait("outer-7")


def test_the_size_follows_the_real_terminal(shell):
    shell.type("sh -c 'stty size; while sleep 0.05; do stty size | grep 91 && exit; done'")
    shell.match(r"^\d+ 200$")
    shell.resize(91, 33)
    shell.wait("33 91")


def test_ctrl_z_stops_the_whole_job_and_fg_continues_it(tmux, postern, isolation):
    terminal = tmux()
    terminal.type("before=$(stty -g)")
    terminal.postern("run", "--", "sh", "-c", "echo started-$((1+1)); read x; echo got-$x")
    terminal.wait("started-2")
    terminal.keys("C-z")
    terminal.wait("Stopped")
    terminal.type("fg; [ $before = $(stty -g) ] && echo modes-$((1+1))")
    terminal.match(r"fg; .*\n.*postern")
    terminal.type("word")
    terminal.wait("got-word")
    terminal.wait("modes-2")


def test_a_stopped_job_still_meets_its_time_limit(tmux, postern, workspace):
    terminal = tmux()
    terminal.postern("run", "--set", "limits.time=2s", "--",
                     "sh", "-c", "setsid sleep 60 & kill -STOP $$")
    terminal.wait("Stopped")
    terminal.wait("[limits] time = 2s")


def test_the_command_has_a_terminal_of_its_own(tmux, postern, workspace, isolation):
    write(workspace / "probe.py", "import os\nprint('device', os.fstat(0).st_rdev,"
                                  " os.fstat(0).st_dev, os.isatty(0), os.isatty(1))")
    terminal = tmux()
    terminal.type(f"python3 probe.py; {line(postern, '--', '/usr/bin/python3', 'probe.py')}")
    outside, inside = terminal.match(r"(?s)device (\d+ \d+) True True.*device (\d+ \d+) True True"
                                     ).groups()
    assert outside != inside


def test_a_command_with_only_stderr_on_the_terminal_reads_no_keys(tmux, postern, workspace,
                                                                  isolation):
    write(workspace / "spy.py", "import os, select\nos.write(2, b'spy-ready\\n')\n"
                                "ready = select.select([2], [], [], 1.5)[0]\n"
                                "os.write(2, b'spy-read %r\\n' % (ready and os.read(2, 99)))")
    terminal = tmux()
    terminal.type("python3 spy.py </dev/null >/dev/null")
    terminal.wait("spy-ready")
    terminal.type("first")
    terminal.wait(r"spy-read b'first\n'")
    terminal.type(f"clear; {line(postern, '--', '/usr/bin/python3', 'spy.py')} </dev/null "
                  ">/dev/null; read x; echo kept-$x")
    terminal.match(r"clear; (?s:.*)spy-ready|\A(?s:(?!first).)*spy-ready")
    terminal.type("second")
    terminal.wait("spy-read []")
    terminal.wait("kept-second")


def test_a_pipeline_keeps_the_terminal_as_it_is(tmux, postern, isolation):
    terminal = tmux()
    terminal.type(f"{line(postern, '--', 'sh', '-c', 'echo go; exec cat')} | "
                  "{ read x; stty -a </dev/tty | grep -o -- '-\\?icanon' | sed s/^/mode=/; "
                  "tr a-z A-Z; }; echo done-$?")
    terminal.wait("mode=icanon")
    terminal.type("some words")
    terminal.keys("C-d")
    terminal.wait("SOME WORDS")
    terminal.wait("done-0")


def test_a_password_typed_for_another_part_of_a_pipeline_is_not_taken(tmux, postern, isolation):
    terminal = tmux()
    terminal.type(f"{line(postern, '--', 'sh', '-c', 'echo go; exec cat >&2')} | "
                  "{ read x; stty -echo </dev/tty; echo pass-$x; sleep 1; read x </dev/tty; "
                  "stty echo </dev/tty; echo length-${#x}; }")
    terminal.wait("pass-go")
    terminal.type("hunter2")
    assert "hunter2" not in terminal.wait("length-7")


def test_a_background_job_leaves_the_keyboard_alone_until_fg(tmux, postern, isolation):
    terminal = tmux()
    terminal.type(line(postern, "--", "sh", "-c", "echo started-$((1+1)); read x; echo got-$x")
                  + " &")
    terminal.wait("started-2")
    terminal.type("echo outer-$((1+2))")
    terminal.wait("outer-3")
    terminal.type("fg")
    terminal.match(r"fg\n.*postern")
    terminal.type("word")
    terminal.wait("got-word")


def test_a_refusal_waits_while_a_program_has_the_whole_screen(tmux, postern, host):
    terminal = tmux(columns=200)
    terminal.postern("run", "--", "sh", "-c",
                     r"printf '\033[?1049h'; curl -s https://other.test/; echo drawn-$?; read x; "
                     r"printf '\033[?1049l'; read x")
    assert "refused" not in terminal.wait("drawn-56")
    terminal.keys("Enter")
    terminal.match(r"^postern: refused other\.test:443 .*allow = other\.test")


def test_a_killed_program_does_not_leave_the_terminal_in_its_modes(tmux, postern):
    terminal = tmux()
    terminal.postern("run", "--", "sh", "-c",
                     r"printf '\033[?1049h\033[?25l\033[?1000h'; echo drawn-$((1+1)); read x; "
                     "kill -KILL $$")
    terminal.wait("drawn-2")
    modes = "#{alternate_on} #{cursor_flag} #{mouse_any_flag}"
    assert terminal.tmux("display", "-p", modes) == "1 0 1\n"
    terminal.keys("Enter")
    terminal.match(r"^outer\$ *$")
    assert terminal.tmux("display", "-p", modes) == "0 1 0\n"


def test_all_output_is_shown_before_postern_ends(tmux, postern, isolation):
    terminal = tmux()
    terminal.type(f"{line(postern, '--', 'seq', '30000')}; echo end-$?")
    terminal.match(r"^29999\n30000\nend-0")


def test_a_command_that_outlives_a_hang_up_finds_its_terminal_gone(tmux, postern, workspace,
                                                                   isolation):
    terminal = tmux()
    terminal.postern("run", "--", "sh", "-c",
                     "trap '' HUP; echo started-$((1+1)); read x; echo $? >status")
    terminal.wait("started-2")
    terminal.tmux("kill-server")
    wait_for((workspace / "status").exists, "the read to end")


def test_a_command_that_stops_postern_stops_its_network_too(tmux, postern, host, workspace, log):
    """A stopped postern can neither log nor follow new rules."""
    terminal = tmux()
    terminal.postern("run", "--allow", "a.test", "--", "sh", "-c",
                     "(until [ -e go ]; do sleep 0.02; done; curl -sm 0.5 http://a.test/; "
                     "echo $? >new; mv new status) & kill -STOP $$; curl -s https://a.test/")
    terminal.wait("Stopped")
    write("go")
    wait_for((workspace / "status").exists)
    assert (workspace / "status").read_text() == "28\n"
    host.assert_saw_nothing()
    terminal.type("fg")
    terminal.wait("hello from a.test")


def test_ctrl_s_holds_back_a_refusal_and_nothing_else(tmux, postern, host, workspace):
    terminal = tmux(columns=200)
    terminal.type(line(postern, "--", "sh", "-c",
                       "echo started-$((1+1)); until [ -e go ]; do sleep 0.02; done; "
                       "curl -sm 4 https://other.test/; echo $? >new; mv new status; read x")
                  + " | cat")
    terminal.wait("started-2")
    terminal.keys("C-s")
    write("go")
    wait_for((workspace / "status").exists)
    assert (workspace / "status").read_text() == "56\n"
    terminal.keys("C-q")
    terminal.wait("postern: refused other.test")
