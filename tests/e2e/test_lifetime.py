"""postern as one process to its caller: streams, signals, the time limit, and what is left."""
import json
import os
import signal
import subprocess
import time
import uuid

import pytest

from rig import running, wait_for, write

pytestmark = pytest.mark.usefixtures("isolation")


def marked_sleep():
    """A sleep that can be told from every other."""
    return f"sleep 60.{uuid.uuid4().int % 10**12}"


def test_pipes_pass_through_untouched(postern):
    data = bytes(range(256)) * 4096
    assert postern.run("--", "cat", input=data, text=False).ok() == data


def test_an_mcp_server_has_a_pure_stdout(postern, host, workspace):
    write(workspace / "server.py", "import json, os, subprocess, sys\n"
          "for line in sys.stdin:\n"
          "    status = subprocess.run(['curl', '-s', 'https://other.test/']).returncode\n"
          "    print(json.dumps({'id': json.loads(line)['id'], 'curl': status,"
          " 'key': os.environ.get('AWS_SECRET_ACCESS_KEY')}), flush=True)\n")
    server = postern.start("run", "--", "/usr/bin/python3", "server.py", stdin=subprocess.PIPE,
                           stdout=subprocess.PIPE, env={"AWS_SECRET_ACCESS_KEY": "ambient"})
    for number in (1, 2):
        server.stdin.write(b'{"id": %d}\n' % number)
        server.stdin.flush()
        assert json.loads(server.stdout.readline()) == {"id": number, "curl": 56, "key": None}
    server.stdin.close()
    assert server.stdout.read() == b""
    assert server.wait() == 0
    assert "refused other.test" in server.err


def test_a_reader_sees_the_command_close_its_output(postern):
    process = postern.start("run", "--", "sh", "-c", "echo last; exec sleep 60 >&-",
                            stdout=subprocess.PIPE)
    assert process.stdout.read() == b"last\n"
    assert process.poll() is None


def test_closed_streams_do_not_become_other_files(postern, log):
    result = postern.sh("echo stray; echo stray >&2; exit 3",
                        wrapper=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "-", *postern.wrapper])
    assert result.returncode == 3
    assert "stray" not in log.text()


def test_a_folder_is_refused_as_a_stream(postern, home):
    folder = os.open(home, os.O_RDONLY)
    result = postern.run("--", "true", stdin=folder)
    os.close(folder)
    assert result.returncode == 125
    assert "descriptor 0 is a folder" in result.stderr


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_a_signal_reaches_the_commands_handler(postern, name):
    process = postern.start("run", "--", "sh", "-c",
                            f"trap 'echo caught; exit 9' {name}; echo ready; sleep 60 & wait")
    assert process.wait_output("ready").stop(signal.Signals["SIG" + name]) == 9
    assert "caught" in process.out


def test_an_unhandled_signal_is_the_exit_status(postern):
    process = postern.start("run", "--", "sh", "-c", "echo ready; exec sleep 60")
    assert process.wait_output("ready").stop(signal.SIGTERM) == 128 + signal.SIGTERM


def test_the_proxy_outlives_a_trapped_interrupt(postern, host):
    process = postern.start("run", "--allow", "a.test", "--", "sh", "-c",
                            "trap 'curl -s https://a.test/; exit' INT; echo ready; sleep 60 & wait")
    os.killpg(process.wait_output("ready").pid, signal.SIGINT)
    process.wait_output("hello from a.test")


@pytest.mark.parametrize("killed", [False, True])
def test_nothing_survives_the_run(postern, workspace, killed):
    sleep = marked_sleep()
    write(workspace / "start", f"curl -s https://other.test/; setsid {sleep} & echo ready; read x")
    process = postern.start("run", "--", "sh", "start", stdin=subprocess.PIPE)
    children = process.wait_output("ready").children()
    wait_for(lambda: running(sleep), "the daemon to start")
    if killed:
        process.kill()
    else:
        process.stdin.close()
    process.wait()
    wait_for(lambda: not running(sleep) and not set(children) & set(running("postern")),
             "every process to end")
    assert [each.name for each in workspace.iterdir()] == ["start"]


def test_the_time_limit_ends_even_a_command_that_ignores_term(postern):
    start = time.monotonic()
    result = postern.sh("trap 'echo asked' TERM; while :; do sleep 60; done",
                        "--set", "limits.time=1s", env={"POSTERN_TEST_JOB_SPEEDUP": 4})
    assert (result.returncode, result.stdout) == (124, "asked\n")
    assert 1.95 <= (time.monotonic() - start - 1) * 4 < 20
    assert "[limits] time = 1s" in result.stderr


def test_a_command_that_stops_itself_does_not_stop_postern(postern):
    result = postern.sh("(sleep 0.3; postern check a.test; kill -CONT $$) & kill -STOP $$",
                        "--allow", "a.test", start_new_session=False, process_group=0)
    assert "a.test" in result.ok()


def test_the_time_limit_ends_a_command_that_has_stopped(postern):
    assert postern.sh("kill -STOP $$", "--set", "limits.time=1s",
                      env={"POSTERN_TEST_JOB_SPEEDUP": 20}).returncode == 124


def test_with_no_command_it_runs_the_shell(postern):
    assert postern.run(env={"SHELL": "/bin/bash"}, input="echo $0").ok() == "/bin/bash\n"
