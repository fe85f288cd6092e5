"""What only postern.exe has: Windows' folders, paths, roots, programs, console and shells."""
import base64
import re
import signal
import socket
import stat
import struct

import pytest

from guests import BUILD
from rig import Authority, running, wait_for, wine, write
from rig.peers import is_readable

PROFILE = "C:/users/tester"
VALUE = "ghp_R3alValue0123456789abcdefghijklmnopq"
ASK = b"CONNECT new.test:443 HTTP/1.1\r\nHost: new.test:443\r\n\r\n"


def backslashed(path):
    return wine.on_drive(path).replace("/", "\\")


def verdict(postern, *words):
    return postern("check", *words).stdout.splitlines()[0]


@pytest.fixture
def profile(postern, cleanup):
    """The user's folder on drive C:, where postern now looks for its files."""
    folder = wine.PREFIX / "drive_c/users/tester"

    def clear():
        postern.outside("rm", "-rf", *folder.glob("AppData/*/postern"),
                        wine.PREFIX / "drive_c/Program Files/postern").ok()
    clear()
    cleanup.callback(clear)
    postern.env["WINDOWS_FOLDERS"] = "1"
    return folder


def test_the_unit_tests_of_the_posix_calls_pass(postern):
    result = postern.outside(*wine.argv(BUILD / "tests/unit/test_layer_windows.exe"))
    assert result.returncode == 0 and "PASSED" in result.stderr, result


def test_a_refusal_is_logged_allowed_and_followed_in_windows_own_folders(postern, profile):
    proxy = postern.proxy()
    _, head = proxy.request_tunnel("a.test:443")
    assert " 403 " in head and "~/AppData/Roaming/postern/postern.ini" in head
    assert '"a.test"' in (profile / "AppData/Local/postern/log.jsonl").read_text()
    assert "allow = a.test" in postern("log").ok()
    postern("allow", "a.test").ok()
    assert b"\nallow = a.test\n" in (profile / "AppData/Roaming/postern/postern.ini").read_bytes()
    wait_for(lambda: proxy.status("a.test:443") == 200, "the new rule")
    postern("deny", "a.test").ok()
    wait_for(lambda: proxy.status("a.test:443") == 403, "the denial")
    assert f"{PROFILE}/AppData/Roaming/postern/postern.ini:" in postern("check", "a.test").stdout


def test_the_systems_policy_is_where_only_administrators_write(postern, profile):
    write(wine.PREFIX / "drive_c/Program Files/postern/postern.ini", "[network]\ndeny = a.test\n")
    result = postern("check", "--allow", "a.test", "a.test")
    assert result.returncode == 1 and "C:/Program Files/postern/postern.ini:2" in result.stdout


def test_a_file_from_notepad_is_read(postern):
    postern.config("\ufeff[network]\r\nallow = a.test\r\n")
    postern("allow", "b.test").ok()
    postern("check", "a.test", "b.test").ok()


def test_names_in_any_script_and_of_any_length_survive(postern, scratch):
    folder = scratch.joinpath("é 日本 🗝", *["x" * 100] * 3)
    path = write(folder / "rules.ini", "[network]\nallow = bücher.test\n")
    assert f"{wine.on_drive(path)}:2" in postern("check", "--config", backslashed(path),
                                                 "bücher.test").ok()
    postern("allow", "a.test", env={"XDG_CONFIG_HOME": backslashed(folder)}).ok()
    assert "a.test" in (folder / "postern/postern.ini").read_text()


def test_every_spelling_of_a_hidden_file_is_refused(postern, workspace):
    secret = write(workspace / "Long Folder Name/Secret Notes.txt")
    postern.config("[filesystem]\nhide = 'long folder name\\SECRET notes.txt'\n")
    short = postern.outside(*wine.argv("winepath", "--short", backslashed(secret))).ok().strip()
    assert "~" in short
    for spelling in (wine.on_drive(secret), backslashed(secret).upper(),
                     backslashed(secret).lower(),
                     "\\\\?\\" + backslashed(secret), short, str(secret),
                     "long folder name\\..\\LONG FOLDER NAME\\secret notes.txt",
                     "Z:\\..\\.." + str(secret)):
        result = postern("check", "--read", spelling)
        assert result.returncode == 1 and "Long Folder Name/Secret Notes.txt" in result.stdout
        assert "postern.ini:2" in result.stdout
    postern("check", "--read", "Long Folder Name\\other.txt").ok()


def test_a_guard_holds_in_any_case_for_a_file_that_is_not_there_yet(postern, workspace):
    postern.config(f"[filesystem]\nprotect = {backslashed(workspace)}\\deploy\n")
    assert postern("check", "--write", "DEPLOY\\run.cmd").returncode == 1
    postern("check", "--write", "DEPLOYED\\run.cmd").ok()


@pytest.mark.parametrize("path, cause", [
    (".env.", "drops a dot"), (".env ", "drops a dot"), (".env::$DATA", "stream"),
    ("sub\\aux.txt", "device"), ("Z:.env", "after the colon"),
    ("\\\\files.test\\share\\x", "no drive"), ("\\\\.\\pipe\\x", "no drive")])
def test_a_path_that_windows_would_read_otherwise_is_refused(postern, host, path, cause):
    result = postern("check", "--read", path)
    assert result.returncode == 1 and cause in result.stdout
    result = postern("config", "--config", path)
    assert result.returncode == 2 and cause in result.stderr
    host.assert_saw_nothing()


def test_a_workspace_is_the_same_one_however_it_is_spelled(postern, workspace):
    postern("allow", "--here", "a.test").ok()
    postern("check", "--workspace", backslashed(workspace).upper(), "a.test", cwd="/").ok()
    assert postern("check", "a.test", cwd="/").returncode == 1


def test_config_shows_the_policy_and_what_would_be_hidden(postern, workspace):
    write(workspace / ".ENV")
    postern.config("[network]\nallow = a.test\n")
    output = postern("config").ok()
    assert "allow = a.test" in output and ".ENV" in output and "\r" not in output
    assert "allow = a.test" not in postern("config", "--config", "NUL").ok()


def test_init_asks_a_batch_file_but_none_in_the_workspace(postern, scratch, workspace):
    write(scratch / "my tools/go.cmd", '@if "%~1 %~2" == "env GOPROXY" echo https://go.test\r\n')
    write(workspace / "go.cmd", "@echo https://planted.test\r\n")
    folders = f"{backslashed(workspace)};{backslashed(scratch / 'my tools')}"
    postern("init", "--yes", env={"WINEPATH": folders}).ok()
    assert "allow = @go" in postern.user_file.read_text()
    postern("check", "go.test").ok()
    assert postern("check", "planted.test").returncode == 1


@pytest.mark.parametrize("source", ["env", "file {}\\key.txt", "command {}\\key.cmd"])
def test_cmd_gets_a_stand_in_that_the_proxy_swaps(postern, host, home, scratch, source):
    write(scratch / "key.txt", VALUE + "\r\n")
    write(scratch / "key.cmd", f"@echo {VALUE}\r\n")
    postern.config("[network]\nallow = .test\n[secret TOKEN]\nhosts = api.test\n"
                   f"from = {source.format(backslashed(scratch))}\n")
    proxy = postern.proxy(env={"Token": VALUE} if source == "env" else {})
    script = write(scratch / "use.cmd", "@echo off\r\n" + postern("env", "--shell", "cmd").ok()
                   + "echo %TOKEN%\r\necho %SSL_CERT_FILE%\r\n")
    stand_in, bundle = postern.outside(*wine.argv("cmd", "/c", backslashed(script))).ok().split()
    assert stand_in.startswith("ghp_") and stand_in != VALUE
    postern.outside("curl", "-sSf", "--cacert", bundle.removeprefix("Z:"), "https://api.test/key",
                    "-H", f"Authorization: {stand_in}", env=proxy.env).ok()
    assert host.wait_request("/key").headers["Authorization"] == VALUE
    for path in (home / ".local/state/postern/proxy").glob("*"):
        assert path.name == bundle.rpartition("/")[2] or not path.stat().st_mode & stat.S_IRWXO


def test_hosts_are_verified_against_the_certificate_store(postern, host, scratch):
    stranger = Authority().issue(scratch, "a.test").server_context()
    port = host.serve(host.site, tls=stranger)
    proxy = postern.proxy("--allow", "a.test", "--allow", f"a.test:{port}")
    for target, status in (("a.test", 200), (f"a.test:{port}", 502)):
        _, head = proxy.ask(f"GET https://{target}/ HTTP/1.1\r\nHost: {target}\r\n\r\n")
        assert f" {status} " in head


def test_review_answers_a_question_and_only_with_the_key(postern, home):
    proxy = postern.proxy("--ask")
    connection = proxy.connect()
    connection.sendall(ASK)
    proxy.process.wait_output("postern review")
    [listing] = (home / ".local/state/postern/running").iterdir()
    assert not listing.stat().st_mode & stat.S_IRWXO
    key, port = struct.unpack_from("!32s4xH", listing.read_bytes())

    def first_question(key):
        request = b"R" + bytes(8)
        with socket.create_connection(("127.0.0.1", port), 10) as caller:
            caller.sendall(key + bytes(8) + struct.pack("<II", len(request), 0) + request)
            try:
                return caller.recv(65536)
            except ConnectionResetError:
                return b""
    assert b"new.test" in first_question(key)
    assert first_question(key[:-1] + bytes([key[-1] ^ 1])) == b""
    assert "new.test:443" in postern("review", input="o\r\n").ok()
    assert connection.recv(12) == b"HTTP/1.1 200"


def test_review_writes_rules_for_refused_hosts_and_clears_a_dead_run(postern, home):
    asking = postern.proxy("--ask")
    asking.process.stop(signal.SIGKILL)
    assert postern.proxy().status("a.test:443") == 403
    assert "Wrote" in postern("review", input="a\r\n").ok()
    postern("check", "a.test").ok()
    assert not list((home / ".local/state/postern/running").iterdir())


def test_the_proxy_process_ends_with_its_supervisor(postern):
    proxy = postern.proxy()
    assert running("postern-proxy")
    proxy.process.stop(signal.SIGKILL)
    wait_for(lambda: not running("postern-proxy"), "the proxy to end")


def test_a_port_is_not_shared_with_another_program(postern):
    proxy = postern.proxy()
    result = postern("proxy", "--listen", f"127.0.0.1:{proxy.port}")
    assert result.returncode == 1 and "--listen" in result.stderr


def test_a_console_gets_utf_16_and_ctrl_c_stops_the_proxy(postern, tmux, scratch):
    terminal = tmux()
    terminal.postern("check", "--config", write(scratch / "é日本.ini", "[network]\nallow = a.test\n"),
                     "a.test")
    terminal.wait("é日本.ini:2")
    terminal.postern("proxy", "--allow", "a.test")
    terminal.wait("listening on 127.0.0.1:3128")
    terminal.keys("C-c")
    wait_for(lambda: not running("postern-proxy"), "the proxy to end")


def test_a_changed_password_counts_once_the_configuration_is_saved(postern, scratch):
    password = write(scratch / "password", "old", 0o600)
    text = f"[client ci]\npassword_file = {backslashed(password)}\nallow = a.test\n"
    postern.config(text)
    proxy = postern.proxy()

    def ask(login):
        return proxy.ask("CONNECT a.test:443 HTTP/1.1\r\nProxy-Authorization: Basic "
                         f"{base64.b64encode(login).decode()}\r\n\r\n")
    tunnel, head = ask(b"ci:old")
    assert " 200 " in head
    write(password, "new")
    postern.config(text)
    assert is_readable(tunnel, 30), "the tunnel was not closed"
    assert " 200 " in ask(b"ci:new")[1] and " 407 " in ask(b"ci:old")[1]


def test_two_proxies_rotate_one_log(postern, log):
    flags = ("--set", "log.max_size=1K", "--set", "log.keep=50")
    proxies = [postern.proxy(*flags) for _ in range(2)]
    for number in range(20):
        assert proxies[number % 2].status(f"n{number}.test:443") == 403
    assert log.path.with_name("log.jsonl.2").exists()
    assert len(set(re.findall(r"\bn\d+\.test", postern("log").ok()))) == 20


@pytest.mark.parametrize("words, status", [
    (["diff"], 2), (["apply"], 2), (["discard"], 2), (["undo"], 2), (["drafts"], 2),
    (["enter"], 125), (["run", "--draft", "cmd"], 125), (["run", "--undoable", "cmd"], 125)])
def test_what_is_not_ported_says_so(postern, words, status):
    result = postern(*words)
    assert (result.returncode, result.stdout) == (status, "")
    assert re.search("not available on Windows", result.stderr)
