"""--ask: unlisted requests wait for a hook, a prompt, `postern review` or `postern allow`."""
import os
import select
import shlex
import signal
import subprocess
import termios
import time

import pytest

from rig import proxy_of, wait_for, write

CURL = "curl -s https://new.test/"
TWICE = f"{CURL}; echo first-$?; read x; {CURL}; echo second-$?"
WAITING = "is waiting; answer in another terminal: postern review"


def answer(terminal, letter):
    terminal.type(terminal.match(rf"^  ({letter}\d{{4}}.*?)   yes")[1])


def start(postern, script=CURL, *flags):
    return postern.start("run", "--ask", *flags, "--", "sh", "-c", script).wait_output(WAITING)


def test_once_covers_one_request(tmux, postern, host, isolation):
    terminal = tmux()
    terminal.postern("run", "--ask", "--", "sh", "-c", TWICE)
    terminal.wait("host       new.test:443")
    host.assert_saw_nothing()
    answer(terminal, "o")
    assert "hello from new.test" in terminal.wait("first-0")
    terminal.keys("Enter")
    terminal.wait("postern asks")
    terminal.type("n")
    terminal.wait("second-56")


@pytest.mark.parametrize("letter, here, elsewhere", [("r", 1, 1), ("h", 0, 1), ("a", 0, 0)])
def test_longer_answers_last_as_long_as_they_say(tmux, postern, host, scratch, letter, here,
                                                 elsewhere):
    terminal = tmux()
    terminal.postern("run", "--ask", "--", "sh", "-c", TWICE)
    answer(terminal, letter)
    terminal.wait("first-0")
    terminal.keys("Enter")
    terminal.wait("second-0")
    assert postern("check", "new.test").returncode == here
    assert postern("check", "new.test", cwd=scratch).returncode == elsewhere


def test_a_yes_without_the_code_is_a_no(tmux, postern, host, log):
    terminal = tmux()
    terminal.postern("run", "--ask", "--", "sh", "-c", TWICE)
    terminal.wait("postern asks")
    terminal.type("o")
    terminal.wait("That was none of them")
    terminal.type("a0000")
    terminal.type("yes")
    terminal.wait("first-56")
    terminal.keys("Enter")
    terminal.wait("second-56")
    assert log.wait(event="refused", host="new.test")["detail"] == "the user said no"
    host.assert_saw_nothing()


def test_in_a_pipeline_the_answer_repeats_the_host(tmux, postern, host):
    terminal = tmux()
    terminal.type(shlex.join(map(str, postern.argv("run", "--ask", "--", *CURL.split())))
                  + " | tr a-z A-Z")
    terminal.type(terminal.match(r"^  (o\d{4}) new\.test   yes")[1])
    terminal.wait("That was none of them")
    answer(terminal, "o")
    terminal.wait("HELLO FROM NEW.TEST")


def test_a_full_screen_program_gets_its_screen_back(tmux, postern, host):
    terminal = tmux()
    terminal.postern("run", "--ask", "--", "sh", "-c",
                     r"trap 'echo redrawn-$((1+1))' WINCH; printf '\033[?1049h\033[?1000h'; "
                     f"{CURL}; while sleep 0.05; do :; done")
    terminal.wait("postern asks")
    assert terminal.tmux("display", "-p", "#{mouse_any_flag}") == "0\n"
    answer(terminal, "o")
    terminal.wait("redrawn-2")
    assert terminal.tmux("display", "-p", "#{alternate_on} #{mouse_any_flag}") == "1 1\n"


def test_review_answers_from_another_terminal(postern, host, isolation):
    process = start(postern)
    assert "new.test:443" in postern("review", input="o\n").ok()
    assert process.wait() == 0
    assert process.out == "hello from new.test\n"


def test_an_allow_that_covers_the_request_answers_it(postern, host):
    process = start(postern)
    postern("allow", ".new.test").ok()
    process.wait_output("hello from new.test")


def test_requests_for_one_host_share_one_question(postern, host):
    proxy = postern.proxy("--ask")
    connections = [proxy.connect() for _ in range(5)]
    for each in connections:
        each.sendall(b"CONNECT new.test:443 HTTP/1.1\r\nHost: new.test:443\r\n\r\n")
    proxy.process.wait_output(WAITING)
    assert postern("review", input="o\n").ok().count("Allow a connection") == 1
    assert [each.recv(12) for each in connections] == [b"HTTP/1.1 200"] * 5


def test_the_proxy_alone_asks_on_its_terminal(tmux, postern, host):
    terminal = tmux()
    terminal.postern("proxy", "--ask")
    terminal.wait("listening on 127.0.0.1:3128")
    client = postern.spawn("curl", "-sx", "http://127.0.0.1:3128", "https://new.test/")
    answer(terminal, "r")
    client.wait_output("hello from new.test")


def test_no_answer_in_time_is_a_refusal(postern, host, log):
    assert postern.sh(CURL, "--ask", "--set", "approval.timeout=1s").returncode == 56
    assert log.records(event="refused", host="new.test")
    host.assert_saw_nothing()


def test_a_denied_host_is_never_asked_about(postern, host):
    result = postern.sh(CURL, "--ask", "--deny", "new.test")
    assert result.returncode == 56
    assert WAITING not in result.stderr


@pytest.mark.parametrize("status, outcome", [(0, 0), (1, 56)])
def test_a_hook_answers_first(postern, host, home, status, outcome):
    write(home / "bin/hook", f'#!/bin/sh\necho "$@" >~/asked; exit {status}', 0o755)
    postern.config("[approval]\nhook = ~/bin/hook\n")
    assert postern.sh(CURL, "--ask").returncode == outcome
    assert (home / "asked").read_text() == "new.test 443\n"


@pytest.mark.parametrize("script", ["exit 2", "kill -KILL $$", "sleep 60"])
def test_a_hook_that_does_not_decide_leaves_it_to_the_person(postern, host, home, script):
    write(home / "bin/hook", f"#!/bin/sh\n{script}", 0o755)
    postern.config("[approval]\nhook = ~/bin/hook\ntimeout = 6s\n")
    start(postern)
    host.assert_saw_nothing()


def test_the_command_cannot_answer_through_review(postern, host, home):
    process = postern.start("run", "--ask", "--", "sh", "-c",
                            f"{CURL} & while [ ! -e go ]; do sleep 0.02; done; "
                            "echo a | postern review; echo one-$?; "
                            "echo a | env -u POSTERN_SOCKET "
                            f"XDG_STATE_HOME={home}/.local/state postern review; echo two; wait")
    process.wait_output(WAITING)
    write("go")
    process.wait_output("two")
    assert "one-2" in process.out
    assert "Allow a connection" not in process.out
    host.assert_saw_nothing()


def test_the_socket_of_a_killed_run_is_cleared_away(postern, host, home):
    process = start(postern)
    waiting = home / ".local/state/postern/running"
    assert len(list(waiting.iterdir())) == 1
    process.kill()
    wait_for(lambda: postern("review", input="").ok() and not list(waiting.iterdir()))


def test_review_walks_through_refused_hosts(postern, host):
    postern.config("# mine\n[network]\ndeny = never.test\n")
    postern.sh("for h in one two three four never; do curl -s https://$h.test/; done")
    choices = {"one.test": "a", "two.test": "d", "three.test": "s", "four.test": "h"}
    order = [word for word in postern("review", input="s\n" * 9).ok().split() if word in choices]
    shown = postern("review", input="".join(choices[name] + "\n" for name in dict.fromkeys(order)))
    assert "never.test" not in shown.ok()
    assert postern.user_file.read_text().startswith("# mine\n")
    assert postern("check", "one.test").returncode == 0
    assert postern("check", "four.test").returncode == 0
    assert "four.test" not in postern.user_file.read_text()
    assert "deny" in postern("check", "two.test").stdout
    left = postern("review", input="q\n").ok()
    assert "three.test" in left and "one.test" not in left and "two.test" not in left


def test_learning_lets_unlisted_hosts_through_but_not_denied_ones(postern, host, log, isolation):
    result = postern.sh(f"{CURL}; curl -s https://bad.test/ || curl -s https://private.test/",
                        "--yolo", "--deny", "bad.test")
    assert (result.returncode, result.stdout) == (56, "hello from new.test\n")
    assert log.records(event="learned", host="new.test")
    assert log.records(event="refused", host="bad.test", reason="denied")
    assert log.records(event="refused", host="private.test", reason="address")


def ask_about(proxy, count):
    connections = [proxy.connect() for _ in range(count)]
    for number, each in enumerate(connections):
        each.sendall(b"CONNECT h%d.test:443 HTTP/1.1\r\n\r\n" % number)
    return connections


def test_sixty_four_questions_may_wait(postern, log):
    ask_about(postern.proxy("--ask"), 65)
    log.wait(event="refused")
    assert postern("review", input="s\n" * 65).ok().count("Allow a connection") == 64
    assert len(log.records(event="refused")) == 1


def test_eight_hooks_run_at_once(postern, host, home):
    write(home / "bin/hook", "#!/bin/sh\necho $1 >>~/asked\n"
                             "until [ -e ~/go ]; do sleep 0.1; done; exit 1", 0o755)
    postern.config("[approval]\nhook = ~/bin/hook\n")
    asked = write(home / "asked")
    proxy = postern.proxy("--ask")
    connections = ask_about(proxy, 9)
    wait_for(lambda: len(asked.read_text().split()) >= 8)
    assert len(proxy.process.children()) == 1 + 8
    write(home / "go")
    assert [each.recv(12) for each in connections] == [b"HTTP/1.1 403"] * 9
    assert len(asked.read_text().split()) == 9


def ask_and_wait(proxy, name):
    """A connection whose request for that host waits for a person."""
    def announcements():
        return proxy.process.err.count(f"for {name} is waiting")
    before = announcements()
    connection = proxy.connect()
    connection.sendall(f"CONNECT {name}:443 HTTP/1.1\r\n\r\n".encode())
    wait_for(lambda: announcements() > before, f"a question about {name}")
    return connection


def is_refused_unasked(proxy, name):
    before = proxy.process.err.count(WAITING)
    connection = proxy.connect()
    connection.sendall(f"CONNECT {name}:443 HTTP/1.1\r\n\r\n".encode())
    wait_for(lambda: select.select([connection], [], [], 0)[0]
             or proxy.process.err.count(WAITING) > before)
    return bool(select.select([connection], [], [], 0)[0])


def test_a_no_is_remembered_for_a_minute(postern):
    proxy = postern.proxy("--ask", env={"POSTERN_TEST_APPROVAL_SPEEDUP": 100})
    connection = ask_and_wait(proxy, "new.test")
    review = postern.start("review", stdin=subprocess.PIPE, bufsize=0).wait_output("[q] quit")
    start = time.monotonic()
    review.stdin.write(b"n\n")
    assert connection.recv(12) == b"HTTP/1.1 403"
    wait_for(lambda: not is_refused_unasked(proxy, "new.test"))
    assert 60 <= (time.monotonic() - start) * 100 < 500


def test_the_last_sixty_four_noes_are_remembered(postern):
    proxy = postern.proxy("--ask", "--quiet", env={"POSTERN_TEST_SERVER_SPEEDUP": 100})
    ask_and_wait(proxy, "first.test")
    postern("review", input="n\n").ok()
    ask_about(proxy, 63)
    wait_for(lambda: proxy.process.err.count(WAITING) == 64)
    assert postern("review", input="n\n" * 63).ok().count("Answered: no") == 63
    assert is_refused_unasked(proxy, "first.test")
    ask_and_wait(proxy, "last.test")
    postern("review", input="n\n").ok()
    assert not is_refused_unasked(proxy, "first.test")


def test_a_yes_does_not_pass_to_a_question_that_comes_during_its_reload(postern, host, log):
    postern.config("")
    proxy = postern.proxy("--ask")
    second = proxy.connect()
    first = ask_and_wait(proxy, "first.test")
    review = postern.start("review", stdin=subprocess.PIPE, bufsize=0).wait_output("[q] quit")
    os.kill(proxy_of(proxy.process), signal.SIGSTOP)
    second.sendall(b"CONNECT second.test:443 HTTP/1.1\r\n\r\n")
    review.stdin.write(b"a\n")
    wait_for(lambda: "first.test" in postern.user_file.read_text())
    os.kill(proxy_of(proxy.process), signal.SIGCONT)
    assert first.recv(12) == b"HTTP/1.1 200"
    review.wait_output("second.test:443").stdin.write(b"n\n")
    assert second.recv(12) == b"HTTP/1.1 403"


def test_an_answer_that_a_run_does_not_take_in_three_seconds_is_never_used(postern, host):
    process = start(postern)
    review = postern.start("review", stdin=subprocess.PIPE, bufsize=0,
                           env={"POSTERN_TEST_APPROVAL_SPEEDUP": 3}).wait_output("[q] quit")
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    began = time.monotonic()
    review.stdin.write(b"o\n")
    review.wait_output("Your answer was not used")
    assert 2.9 <= (time.monotonic() - began) * 3 < 15
    process.send_signal(signal.SIGCONT)
    assert "new.test:443" in postern("review", input="s\n").ok()
    host.assert_saw_nothing()


def test_the_end_of_a_long_line_is_no_answer(postern, host):
    start(postern)
    assert "Answered" not in postern("review", input="x" * 127 + "o\n").ok()


def test_after_ctrl_c_the_keyboard_is_the_commands_for_three_seconds(tmux, postern):
    postern.env["POSTERN_TEST_APPROVAL_SPEEDUP"] = 5
    terminal = tmux()
    terminal.postern("run", "--ask", "--", "sh", "-c", f"{CURL}; curl -s https://next.test/")
    terminal.wait("host       new.test:443")
    began = time.monotonic()
    terminal.keys("C-c")
    terminal.wait("host       next.test:443")
    assert 3 <= (time.monotonic() - began) * 5 < 25


def test_a_hook_has_half_of_the_timeout_then_a_moment_to_end(postern, home):
    write(home / "bin/hook", "#!/bin/sh\ntrap '' TERM; exec sleep 60", 0o755)
    postern.config("[approval]\nhook = ~/bin/hook\ntimeout = 1h\n")
    proxy = postern.proxy("--ask")
    postern.config("[approval]\nhook = ~/bin/hook\ntimeout = 3s\n[sandbox]\nmode = strict\n")
    proxy.process.wait_output("applies from the next launch")
    began = time.monotonic()
    ask_and_wait(proxy, "new.test")
    assert time.monotonic() - began >= 1.5 + 0.19
    assert proxy.process.children() == [proxy_of(proxy.process)]


def test_a_third_try_may_be_right(tmux, postern):
    terminal = tmux()
    terminal.postern("run", "--ask", "--", *CURL.split())
    terminal.wait("postern asks")
    terminal.type("o\ro")
    terminal.keys("x")
    terminal.wait("Enter: x")
    terminal.keys("C-u")
    answer(terminal, "o")
    terminal.wait("hello from new.test")


def test_a_hook_never_gets_a_name_that_looks_like_an_option(postern, home):
    write(home / "bin/hook", "#!/bin/sh\ntouch ~/asked", 0o755)
    postern.config("[approval]\nhook = ~/bin/hook\n")
    assert postern.proxy("--ask").status("-x.test:443") == 400
    assert not (home / "asked").exists()


def test_not_this_run_outlasts_a_no_and_is_not_suggested(tmux, postern, host, log):
    postern.wrapper = ["env", "POSTERN_TEST_APPROVAL_SPEEDUP=100000"]
    terminal = tmux()
    terminal.postern("run", "--ask", "--", "sh", "-c", TWICE + "; curl -fs http://new.test/")
    terminal.match(r"^  x +no, not this run")
    terminal.type("x")
    terminal.wait("first-56")
    terminal.keys("Enter")
    screen = terminal.wait("for details")
    assert "second-56" in screen and "refused 3 requests" in screen and "allow = " not in screen
    assert "to allow" not in screen and not postern.user_file.exists()
    assert "new.test" not in postern("log", "--suggest").ok()
    assert "you said no" in postern("log").ok() and "allow" not in postern("log").ok()
    assert "no refused host is left" in postern("review").ok()
    host.assert_saw_nothing()


def test_never_needs_the_code_and_writes_a_denial(tmux, postern, host):
    terminal = tmux()
    terminal.postern("run", "--ask", "--", "sh", "-c", TWICE)
    terminal.wait("no, never")
    terminal.type("d")
    terminal.wait("That was none of them")
    terminal.type(terminal.match(r"^  (d\d{4})   no, never")[1])
    terminal.wait("first-56")
    terminal.keys("Enter")
    terminal.wait("second-56")
    assert postern.user_file.read_text() == "[network]\ndeny = new.test\n"
    host.assert_saw_nothing()


def test_never_leaves_the_ports_that_are_allowed(postern, host):
    postern.config("[network]\nallow = new.test:22\n")
    process = start(postern)
    assert "[x] not this run  [d] never" in postern("review", input="d\n").ok()
    assert process.wait() == 56 and "to allow" not in process.err
    assert postern.user_file.read_text().endswith("deny = new.test:443\n")


@pytest.mark.parametrize("variables, sequence", [
    ({}, b"\a\x1b]9;postern: a request for new.test is waiting\a"),
    ({"VTE_VERSION": "1"}, b"\a\x1b]777;notify;postern;a request for new.test is waiting\a"),
    ({"TMUX": "1"},
     b"\a\x1bPtmux;\x1b\x1b]9;postern: a request for new.test is waiting\a\x1b\\"),
], ids=["usual", "vte", "tmux"])
def test_a_question_notifies_even_where_no_prompt_fits(postern, cleanup, variables, sequence):
    screen, terminal = os.openpty()
    for each in screen, terminal:
        cleanup.callback(os.close, each)
    termios.tcsetwinsize(terminal, (3, 80))
    process = postern.start("run", "--ask", *CURL.split(), stdout=terminal, stderr=terminal,
                            env=variables)
    shown = b""
    while select.select([screen], [], [], 0.3 if sequence in shown else 30)[0]:
        shown += os.read(screen, 4096)
    assert sequence in shown and shown.count(b"\a") == 2 and WAITING.encode() in shown
    postern("review", input="n\n").ok()
    process.wait()


def test_a_prompt_rings_the_bell_of_a_window_that_is_not_in_view(tmux, postern):
    terminal = tmux()
    terminal.postern("run", "--ask", "--", *CURL.split())
    terminal.wait("postern asks")
    assert terminal.tmux("display", "-p", "#{window_bell_flag}") == "1\n"
