"""run --trace, and the lines that name a common refusal without it."""
import json
import os
import signal
import socket
import subprocess
import time

import pytest

import degraded
from attempts import answers_of_the_filter, assert_all_work, assert_none_works, inside
from degraded import PYTHON, cap_landlock, on_kernels
from rig import running, write


def traced(log):
    return {(each["access"], each["path"]): each.get("hint") for each in log.records(event="file")}


def suggestion(postern, *flags):
    lines = postern("log", "--suggest", *flags).ok().splitlines()
    return lines[lines.index("[filesystem]") + 1:]


@pytest.fixture
def repository(postern, workspace):
    postern.outside("sh", "-ec", "git init -q; git config user.email a@a.test; "
                    "git config user.name A; echo 1 > a; git add a; git commit -qm a; "
                    "echo 2 > a").ok()
    return workspace


@on_kernels(7, 2)
def test_the_suggested_rules_make_the_command_work(postern, isolation, abi, home, log):
    cap_landlock(postern, abi)
    write(home / "notes/to do.txt", "milk\n")
    write(home / ".config/tool/settings", "fast\n")
    write(home / "tools/greet", "#!/bin/sh\necho hello\n", 0o755)
    script = ("cat '../notes/to do.txt' ~/.config/tool/settings ../absent 2>/dev/null; "
              f"{home}/tools/greet")
    result = postern.sh(script, "--trace")
    assert result.returncode != 0 and result.stdout == ""
    assert "traced 3 paths" in result.stderr and "--suggest" in result.stderr
    assert traced(log) == {
        ("read", f"{home}/notes/to do.txt"): 'read = "~/notes/to do.txt"',
        ("read", f"{home}/.config/tool/settings"): "read = ~/.config/tool/settings",
        ("read", f"{home}/tools/greet"): "read = ~/tools/greet"}
    assert "fix: read = ~/tools/greet" in postern("log").ok()
    assert "read = ~/tools/greet" in postern("log", "--html", "-").ok()

    postern.config(postern("log", "--suggest").ok())
    result = postern.sh(script, "--trace")
    assert result.ok() == "milk\nfast\nhello\n" and "traced" not in result.stderr
    assert postern("log").ok().count("allowed now") == 3
    assert "[filesystem]" not in postern("log", "--suggest").ok()


def test_what_works_inside_is_not_recorded(postern, isolation, repository, home, log):
    write(home / ".cache/other/file")
    write("/tmp/other")
    postern.sh(f"""set -e; cat /etc/passwd /proc/self/status /dev/stdin > /dev/null
        mkdir -p ~/.cache/tool {repository}/a.d/b; echo > ~/.cache/tool/file; cat ~/.cache/tool/file
        echo > $(mktemp); mv a b; mv b a; chmod 600 a; git log; postern check a.test || :
        {PYTHON} -IBSc "import os, socket; os.openpty(); s = socket.socket(socket.AF_UNIX); \\
s.bind('own'); s.listen(); socket.socket(socket.AF_UNIX).connect('own')" """, "--trace").ok()
    assert traced(log) == {}


def test_caches_and_what_fails_outside_too_are_not_recorded(postern, isolation, home, scratch, log):
    for name in ".npm/_cacache/index", ".cache/pip/wheel", ".cache/models/weights":
        write(home / name)
    write(home / "unreadable", mode=0)
    write(scratch / "read-only", mode=0o444)
    postern.sh(f"cat ~/.npm/_cacache/index ~/.cache/pip/wheel ~/.cache/models/weights "
               f"{home}/unreadable; echo > {scratch}/read-only", "--trace")
    assert list(traced(log)) == [("read", f"{home}/.cache/models/weights")]


def test_every_rule_that_needs_judgment_is_commented_out(postern, repository, home, scratch, log,
                                                         cleanup):
    for name in (".ssh/id_ed25519", "dotfiles/zsh", ".bashrc", "other/.env", "data/private",
                 "out/old", "project/.env", "project/.vscode/tasks.json", "odd/a*"):
        write(home / name, "x")
    (home / ".zshrc").symlink_to("dotfiles/zsh")
    (repository / "innocent").symlink_to(home / ".ssh/id_ed25519")
    cleanup.enter_context(socket.create_server(str(scratch / "agent"), family=socket.AF_UNIX))
    postern.sh(f"""cat innocent ~/.bashrc ~/dotfiles/zsh ~/data/private .env ~/odd/'a*'
        ls ~/other; echo > ~/out/new; echo > .vscode/tasks.json; git add a
        {PYTHON} -ISc "import socket; socket.socket(socket.AF_UNIX).connect('{scratch}/agent')"
        """, "--trace", "--set", "filesystem.hide=~/data/private")
    lines = suggestion(postern)
    assert [line for line in lines if not line.startswith(";")] == []
    reasons = {rule[2:]: reason for reason, rule in zip(lines, lines[1:])}
    for rule, words in {
        "read = ~/.ssh/id_ed25519": "credential", "read = ~/project/.env": "credential",
        "read = ~/other": "credential", "read = ~/.bashrc": "start-up",
        "read = ~/dotfiles/zsh": "start-up", "write = ~/out": "outside its workspace",
        "write = ~/project/.vscode/tasks.json": "guarded", "git = writable": "history",
        f"sockets = {scratch}/agent": "acts outside",
    }.items():
        assert words in reasons[rule], rule
    for name, words in {"data/private": "a hide line", "odd/a*": "cannot be written"}.items():
        assert any(f"{home}/{name} has no rule" in line and words in line for line in lines)
        assert traced(log)["read", f"{home}/{name}"] is None


@pytest.mark.parametrize("command, rule", [
    ("echo > {}/new", "write = {}"), ("mkdir {}/new", "write = {}"), ("rm {}/old", "write = {}"),
    ("echo >> {}/old", "write = {}/old"), ("mv {0}/old {0}/new", "write = {}"),
    ("chmod 600 {}/old", "write = {}/old"), ("ln -s old {}/new", "write = {}")])
def test_a_write_is_recorded_with_the_line_that_allows_it(postern, isolation, scratch, log, command,
                                                          rule):
    write(scratch / "old")
    assert postern.sh(command.format(scratch), "--trace").returncode != 0
    assert set(traced(log).values()) == {rule.format(scratch)}
    postern.config(f"[filesystem]\n{rule.format(scratch)}\n")
    postern.sh(command.format(scratch)).ok()


def test_a_project_is_suggested_whole_for_its_manifest(postern, home):
    write(home / "lib/Cargo.toml")
    write(home / "lib/src/lib.rs")
    postern.sh("cat ../lib/src/lib.rs ../lib/Cargo.toml", "--trace")
    assert suggestion(postern) == ["read = ~/lib"]


def test_a_name_stays_text(postern, home):
    name = "a\n[network]\nallow = *\n\x1b[31m<b>"
    write(home / name)
    postern.run("--trace", "cat", home / name)
    assert [line[0] for line in suggestion(postern)] == [";"]
    assert "\x1b" not in postern("log").ok() and "<b>" not in postern("log", "--html", "-").ok()


def test_no_sandbox_sees_a_file_record(postern, isolation, home, log):
    write(home / "secret-plans")
    process = postern.start("run", "--trace", "sh", "-c", f"""cat {home}/secret-pl''ans 2>/dev/null
        curl -s b.test >/dev/null; read go; postern log --all --json; postern log --suggest
        postern log --log {log.path} --json; cat {log.path}; :""", stdin=subprocess.PIPE)
    log.wait(event="file")
    process.stdin.close()
    assert process.wait(30) == 0
    assert '"b.test"' in process.out and "secret-plans" not in process.out


def test_no_collector_gets_a_file_record(postern, host, home, log):
    write(home / "secret-plans")
    bodies = []
    host.route("/v1/", lambda exchange: (bodies.append(exchange.body), exchange.reply(b"{}")))
    postern.sh("cat ~/secret-plans; curl -s b.test", "--trace",
               "--set", "telemetry.otlp=http://otel.test")
    assert log.records(event="file")
    assert b"b.test" in b"".join(bodies) and b"secret-plans" not in b"".join(bodies)


def test_nothing_is_recorded_without_the_option(postern, home, log):
    postern.run("cat", write(home / "notes"))
    assert traced(log) == {}


@on_kernels(2)
def test_tracing_lifts_no_guard(postern, isolation, abi, scratch, cleanup):
    cap_landlock(postern, abi)
    path = str(write(scratch / "file", "content"))
    cleanup.enter_context(socket.create_server(str(scratch / "s"), family=socket.AF_UNIX))
    postern.run_options += ["--trace"]
    assert_none_works(inside(postern, {
        "chmod": f"os.chmod({path!r}, 0o666)", "utime": f"os.utime({path!r}, (1, 1))",
        "truncate": f"os.truncate({path!r}, 0)",
        "truncate by open": f"os.open({path!r}, os.O_RDONLY | os.O_TRUNC)",
        "by a bare open": f"os.open({path!r}, os.O_ACCMODE | os.O_TRUNC)",
        "connect": f"socket(AF_UNIX).connect('{scratch}/s')",
        "blocked": "os.execv('/usr/bin/nsenter', ['nsenter', '-V'])" if isolation == "fallback"
                   else "os.close(-1)",
    }))
    assert_all_work(inside(postern, {"own": "talk(serve(AF_INET, ('127.0.0.1', 0)))"}))
    calls = ["open 0 os.O_TRUNC", "open 0 os.O_ACCMODE", "openat 0 0 os.O_ACCMODE", "openat2",
             "truncate", "openat 0 0 os.O_TRUNC", "openat 0 0 os.O_RDWR"]
    with_trace = answers_of_the_filter(postern, calls)
    postern.run_options.pop()
    assert with_trace == answers_of_the_filter(postern, calls)


def test_a_host_that_cannot_trace_says_so(postern, workspace):
    result = postern.run("--trace", "touch", "ran", wrapper=degraded.WSL)
    assert result.returncode == 125 and "--trace is not possible here" in result.stderr
    assert not (workspace / "ran").exists()


def stopped_while_it_runs(postern, code, **options):
    process = postern.start("run", "--trace", PYTHON, "-ISuc", f"import os; input('up')\n{code}\n"
                            "print('done')", stdin=subprocess.PIPE, **options).wait_output("up")
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    os.write(process.stdin.fileno(), b"\n")
    process.wait_output("done").send_signal(signal.SIGCONT)
    assert process.wait(60) == 0
    return process.err


@pytest.mark.parametrize("count", [999, 1001])
def test_the_number_of_traced_files(postern, home, log, count):
    """The reports wait in the broker, and all are taken before the run ends."""
    for number in range(count):
        write(home / f"many/{number}")
    errors = stopped_while_it_runs(
        postern, f"for n in range({count}): os.path.exists(f'../many/{{n}}')")
    assert len(traced(log)) == min(count, 1000) and "may lack" not in errors
    assert ("later paths were not recorded" in errors) == (count > 1000)


@pytest.mark.parametrize("count", [3500, 4500])
def test_the_reports_that_wait_for_the_supervisor(postern, count):
    errors = stopped_while_it_runs(
        postern, f"for n in range({count}): os.path.exists(f'/absent/{{n}}' + 'x' * 4000)")
    assert ("the trace may lack some paths" in errors) == (count == 4500)


def test_the_last_reports_have_30_s(postern):
    process = postern.start("run", "--trace", "sh", "-c", "echo up; read go",
                            stdin=subprocess.PIPE,
                            env={"POSTERN_TEST_FINISH_SPEEDUP": 60}).wait_output("up")
    (broker,) = set(process.children()) & set(running("postern-broker"))
    os.kill(broker, signal.SIGSTOP)
    began = time.monotonic()
    process.stdin.close()
    process.wait(9)
    assert time.monotonic() - began >= 30 / 60 and "the trace may lack some paths" in process.err


@pytest.mark.parametrize("count", [4096, 4097])
def test_the_number_of_files_that_log_shows(postern, log, count):
    write(log.path, "".join(json.dumps({
        "v": 1, "time": "2026-01-01T00:00:00.000Z", "event": "file", "path": f"/{number}",
        "access": "read"}) + "\n" for number in range(count)))
    result = postern("log")
    assert (" /0 " in result.ok()) == ("too many files" not in result.stderr) == (count == 4096)


@pytest.mark.parametrize("argv", [["git", "stash"], ["git", "-C", ".", "--no-pager", "add", "a"],
                                  ["sh", "-c", "true&&git commit -am b"], ["./release"]])
def test_a_failed_write_to_git_names_the_fix(postern, repository, argv):
    write(repository / "release", "#!/bin/sh\n/usr/bin/git tag v1\n", 0o755)
    result = postern.run("--", *argv)
    (line,) = [line for line in result.stderr.splitlines() if line.startswith("postern:")]
    assert result.returncode != 0 and "read-only" in line
    postern.run(*line.split()[-2:], "--", *argv).ok()


@pytest.mark.parametrize("flags, script", [
    ([], "git log nothing"), ([], "git stash; true"), ([], "echo commit; false"),
    (["--set", "filesystem.git=writable"], "git commit"),
    (["--set", "sandbox.isolation=fallback"], "git commit")])
def test_another_failure_of_git_gets_no_such_line(postern, repository, flags, script):
    assert "git=writable" not in postern.sh(script, *flags).stderr


@pytest.mark.parametrize("name, text", [
    ("Cargo.toml", '[dependencies]\r\nlib = { path = "../lib" }\r\n'),
    ("package.json", '{"dependencies":{"lib":"file:../lib"}}'),
    ("go.mod", "replace a.test/lib => ../lib\n"), ("requirements.txt", "-e /home/tester/lib\n")])
def test_a_hidden_path_dependency_names_the_fix(postern, isolation, workspace, home, name, text):
    write(home / "lib/source", "code")
    write(workspace / name, text)
    build = "cat ../lib/source"
    (line,) = [line for line in postern.sh(build).stderr.splitlines() if name in line]
    assert line.endswith(f"add --read {home}/lib")
    assert postern.sh(build, *line.split()[-2:]).ok() == "code"
    assert name not in postern.sh("false", *line.split()[-2:]).stderr
    assert name not in postern.sh("true").stderr


def test_a_manifest_cannot_have_a_credential_offered(postern, workspace, home):
    for name in ".ssh/id_rsa", ".bashrc", "other/.env":
        write(home / name)
    write(workspace / "Cargo.toml", '"../.ssh" "../.ssh/id_rsa" "../.bashrc" "../other" "../"')
    assert "--read" not in postern.sh("false").stderr
