"""`postern log`, and how the log holds up."""
import json
import os
import re
import subprocess
import sys
import time
from datetime import datetime, timezone

import pytest

from rig import machine, wait_for, write
from rig.messages import message_socket, receive_message, send_message
from rig.page import Page
from rig.processes import PATIENCE

ENCODED = "4157535f5345435245545f4b4559.x.test"
MANUAL = (machine.CHECKOUT / "man/postern-log.5").read_text()


def line(host, *, age=0, **fields):
    when = datetime.fromtimestamp(time.time() - age, timezone.utc)
    record = {"v": 1, "time": when.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
              "run": "aaaa0000", "event": "refused", "host": host, "port": 443, "via": "connect",
              "reason": "unlisted", "hint": f"allow = {host}", "command": "curl", **fields}
    if record["event"] != "refused" or record["reason"] != "unlisted":
        del record["hint"]
    if record["event"] != "refused":
        del record["reason"]
    return json.dumps(record) + "\n"


def hosts(postern, *flags):
    return [json.loads(each)["host"] for each in postern("log", "--json", *flags).ok().splitlines()]


def row(table, host):
    return next(each for each in table.splitlines() if each.startswith(host + " "))


def test_a_missing_log_is_an_empty_one(postern):
    assert postern("log").ok().startswith("Nothing was refused")
    assert postern("log", "--json").ok() == ""


def test_the_table_groups_by_host(postern, log):
    postern.config("[network]\nallow = since.test\ndeny = banned.test\n")
    write(log.path, line("a.test", age=7200, count=40) + line("a.test", age=90, port=80)
          + line("since.test") + line("banned.test") + line("fine.test", event="allowed")
          + line("no.test", reason="denied", rule="/etc/x.ini:3", denial="no.test"))
    table = postern("log").ok()
    assert re.fullmatch(r"a\.test +80,443 +41 +▇ +▁ +1m ago +curl +unlisted +allow = a\.test",
                        row(table, "a.test"))
    assert row(table, "since.test").endswith("now allowed")
    assert row(table, "banned.test").endswith("now denied")
    assert row(table, "no.test").endswith("remove the rule at /etc/x.ini:3")
    assert "fine.test" not in table and "fine.test" in postern("log", "--all").ok()
    assert postern("log", env={"LC_ALL": "C"}).ok().isascii()


@pytest.mark.parametrize("columns", [20, 40, 60, 80, 100, 132])
def test_the_table_fits_and_keeps_every_fix_whole(postern, log, columns):
    long = ".".join(["a-long-label"] * 9) + ".test"
    write(log.path, line(long, command="c" * 60) + line("b.test", count=123456789))
    table = postern("log", env={"COLUMNS": str(columns)}).ok()
    assert max(map(len, table.splitlines())) <= columns
    assert "allow=" + long in "".join(table.split())


def test_colour_is_for_a_terminal_alone(postern, log, tmux):
    write(log.path, line("a.test"))
    on_terminal = [sys.executable, "-c", "import pty, sys; pty.spawn(sys.argv[1:])"]
    assert "\x1b[" in postern("log", wrapper=on_terminal, input="").ok()
    assert "\x1b" not in postern("log", wrapper=on_terminal, input="", env={"NO_COLOR": "1"}).ok()
    assert "\x1b" not in postern("log").ok()
    terminal = tmux(columns=70, rows=20)
    terminal.postern("log")
    terminal.match(r"a\.test +443 +1 +▁ .* unlisted *\n +└ allow = a\.test")


def test_filters(postern, log, workspace):
    write(log.path, line("old.test", age=3 * 86400, workspace=str(workspace))
          + line("mid.test", age=3000, run="bbbb0000")
          + line("new.test", run="cccc0000")
          + line("ok.test", event="allowed", run="bbbb0000"))
    assert hosts(postern, "--since", "10m") == ["new.test"]
    assert hosts(postern, "--since", "yesterday") == ["mid.test", "new.test"]
    assert hosts(postern, "--since", "2001-02-03 04:05") == ["old.test", "mid.test", "new.test"]
    assert hosts(postern, "--since", "2999-01-01T00:00:00Z") == []
    assert hosts(postern, "--run", "cccc") == ["new.test"]
    assert hosts(postern, "--run", "last", "--all") == ["mid.test", "ok.test"]
    assert hosts(postern, "--here") == hosts(postern, "--here", "--run", "last") == ["old.test"]


@pytest.mark.parametrize("flags", [["--since", "soon"], ["--since", "2026-13-01"], ["--run", ""],
                                   ["--since", "2026-02-30"], ["--json", "--suggest"]])
def test_bad_usage_names_the_option(postern, flags):
    result = postern("log", *flags)
    assert result.returncode == 2 and re.search("--(since|run|suggest)", result.stderr)


def test_suggestions_are_narrow_and_load(postern, log, tmp_path):
    postern.config("[network]\nallow = done.test\ndeny = banned.test\n")
    write(log.path, "".join(line(f"{each}.cdn.test") for each in "abc")
          + line("a.cdn.test", port=80) + line("git.test", port=0) + line("git.test", port=22)
          + line("seen.test", event="learned") + line("done.test") + line("banned.test")
          + line("no.test", reason="denied") + line(ENCODED)
          + line("inner.test", event="learned") + line("inner.test", reason="address"))
    ini = postern("log", "--suggest").ok()
    assert sorted(re.findall(r"(?m)^allow = (.*)", ini)) == [
        "a.cdn.test", "b.cdn.test", "c.cdn.test", "git.test:22", "seen.test"]
    assert f"encoded data.\n; allow = {ENCODED}" in ini
    saved = write(tmp_path / "suggested.ini", ini)
    postern("check", "--config", saved, "b.cdn.test", "git.test:22").ok()
    assert postern("check", "--config", saved, "git.test").returncode == 1


def test_logged_text_stays_text(postern, log, tmp_path):
    odd = "<img src=x>\x1b[2J\x9b\n[network]\nallow = *"
    write(log.path, line(odd) + line("*") + line("a.test", command=odd, hint=odd)
          + line("b.test", client=odd) + line("", event="escalation", escalated=odd))
    for flags in [], ["--json"], ["--suggest"]:
        assert not re.search("[\x1b\x9b]", postern("log", "--all", *flags).ok())
    assert re.findall(r"(?m)^allow.*", postern("log", "--suggest").ok()) == ["allow = a.test"]

    report = tmp_path / "report.html"
    postern("log", "--all", "--html", report).ok()
    page = Page(report.read_text())
    assert "<img src=x>" in page.text and {"svg", "rect", "table"} <= page.tags
    assert not {"img", "script", "link"} & page.tags and not {"src", "href"} & page.attributes
    assert report.stat().st_mode & 0o777 == 0o600


def test_the_name_of_a_log_stays_text(postern, scratch):
    odd = ["--log", scratch / "<img src=x>\x1b[2J"]
    assert "<img src=x>\\x1b[2J" in postern("log", *odd).ok()
    assert "img" not in Page(postern("log", *odd, "--html", "-").ok()).tags


def test_allow_private_is_not_taken_to_open_this_machine(postern, log):
    postern.config("[network]\nallow_private = own.test near.test\n")
    refusal = json.loads(line("near.test", reason="address", address="10.0.0.1"))
    write(log.path, json.dumps({**refusal, "hint": "allow_private = near.test"}) + "\n"
          + json.dumps({**refusal, "host": "own.test"}) + "\n")
    table = postern("log").ok()
    assert "now allowed" in row(table, "near.test") and "now allowed" not in row(table, "own.test")


def test_suggest_offers_nothing_locked_and_no_forged_section(postern, log):
    write(log.path, line("a.test") + line("b.test", client="c]\n[network]\nallow = *\n[client c"))
    suggested = postern("log", "--suggest").ok()
    assert "allow = a.test" in suggested and "*" not in suggested
    postern.system_config("[network]\nlocked = true\n")
    assert "allow =" not in postern("log", "--suggest").ok()


def test_a_deny_rule_that_is_not_in_force_here_still_bars_its_host(postern, log):
    postern.config("[network]\nallow = flagged.test\n")
    write(log.path, line("web.test", reason="denied", port=80) + line("web.test")
          + line("web.test", port=22) + line("flagged.test", reason="denied", rule="--deny")
          + line("many.test", reason="denied", age=60)
          + "".join(line("many.test", port=port) for port in range(1, 17)) + line("UPPER.test"))
    assert re.findall(r"(?m)^allow = (.*)", postern("log", "--suggest").ok()) == ["web.test:22"]
    assert row(postern("log").ok(), "flagged.test").endswith("drop --deny")


def test_a_log_that_is_no_file_is_not_read(postern, scratch):
    os.mkfifo(scratch / "pipe")
    result = postern("log", "--log", scratch / "pipe")
    assert result.returncode == 1 and "not a regular file" in result.stderr


def test_the_report_follows_no_link_that_a_sandbox_left(postern, home):
    profile = write(home / ".profile", "mine\n")
    postern.run("ln", "-s", profile, "report.html").ok()
    result = postern("log", "--html", "report.html")
    assert result.returncode == 1 and "symbolic link" in result.stderr
    assert profile.read_text() == "mine\n"


@pytest.mark.parametrize("count", [2000, 2001])
def test_the_report_says_when_it_leaves_hosts_out(postern, log, count):
    write(log.path, "".join(line(f"h{each}.test") for each in range(count)))
    page = postern("log", "--html", "-").ok()
    assert page.count('class="text host"') == 2000
    assert ("more hosts than these" in page) == (count > 2000)


@pytest.mark.parametrize("rotated", [255, 256])
def test_only_so_many_rotated_files_are_read(postern, log, rotated):
    for age in range(rotated + 1):
        write(log.path.with_name(f"log.jsonl.{age}") if age else log.path, line(f"h{age}.test"))
    assert hosts(postern) == [f"h{age}.test" for age in range(255, -1, -1)]
    assert ("only the newest 256 files" in postern("log").stderr) == (rotated > 255)


@pytest.mark.parametrize("count", [20, 21])
def test_the_latest_escalations_follow_the_table(postern, log, count):
    write(log.path, "".join(line("", event="escalation", outcome="approved", escalated=f"job{each}")
                            for each in range(count)))
    shown = re.findall(r"escalation approved: job(\d+)", postern("log", "--all").ok())
    assert list(map(int, shown)) == list(range(count - 20, count))


def test_a_torn_line_is_noted_and_spoils_nothing(postern, log):
    write(log.path, line("before.test") + line("torn.test")[:70])
    assert postern.proxy().status("after.test:443") == 403
    assert hosts(postern) == ["before.test", "after.test"]
    assert "skipped 1 torn" in postern("log").stderr


def test_several_proxies_rotate_under_a_follower(postern, log):
    postern.config("[log]\nmax_size = 4K\nkeep = 50\n")
    write(log.path, line("first.test"))
    follower = postern.start("log", "--follow", "--json")
    follower.wait_output("first.test")
    proxies = [postern.proxy() for _ in range(3)]
    names = [f"h{each}.test" for each in range(150)]
    for index, name in enumerate(names):
        assert proxies[index % 3].status(f"{name}:443") == 403
    follower.wait_output(names[-1])
    assert re.findall(r'"host":"(.*?)"', follower.out) == hosts(postern) == ["first.test", *names]
    assert log.path.with_name("log.jsonl.5").stat().st_mode & 0o777 == 0o600


def test_repeats_are_folded_and_all_counted(postern, log):
    proxy = postern.proxy()
    for _ in range(200):
        assert proxy.status("again.test:443") == 403
    proxy.process.stop()
    assert sum(each.get("count", 1) for each in log.records()) == 200
    assert len(log.records()) < 10
    assert " 200 " in row(postern("log").ok(), "again.test")


def test_a_full_disk_is_reported_once_and_changes_no_verdict(postern, small_disk):
    disk = small_disk
    filler = write(disk / "filler", "x" * 16384)
    proxy = postern.proxy("--log", disk / "log", "--allow", "a.test")
    for each in range(5):
        assert proxy.status(f"h{each}.test:443") == 403
        assert proxy.status("a.test:443") == 200
    filler.unlink()
    assert proxy.status("later.test:443") == 403
    assert "later.test" in hosts(postern, "--log", disk / "log")
    proxy.process.stop()
    assert proxy.process.err.count("No space left on device") == 1


def test_a_run_on_a_full_disk_is_confined_served_and_told(postern, host, small_disk):
    write(small_disk / "filler", "x" * 16384)
    result = postern.sh("curl -so /dev/null -w '%{http_code} ' http://b.test/; "
                        "curl -s http://a.test/; postern log",
                        "--log", small_disk / "log", "--allow", "a.test")
    assert result.ok().startswith("403 hello from a.test") and "allow = b.test" in result.stdout
    assert [each.headers["Host"] for each in host.requests] == ["a.test"]
    assert result.stderr.count(f"cannot write the log {small_disk}/log: No space left") == 1


def test_a_log_whose_reader_has_gone_stops_nothing(postern):
    proxy = postern.proxy("--log", "-", "--allow", "a.test", stdout=subprocess.PIPE)
    proxy.process.stdout.close()
    assert [proxy.status(f"{each}.test:443") for each in "bca"] == [403, 403, 200]
    proxy.process.stop()
    assert proxy.process.err.count("Broken pipe") == 1


@pytest.mark.parametrize("count", [10, 11])
def test_following_starts_with_the_last_ten(postern, log, count):
    write(log.path, "".join(line(f"h{each}.test") for each in range(count)))
    follower = postern.start("log", "--follow").wait_output(f"h{count - 1}.test")
    assert re.findall(r"refused h(\d+)", follower.out) == list(map(str, range(count - 10, count)))


def test_the_manuals_examples(postern, log, workspace):
    record, counting, learning = re.findall(r"(?s)\.Bd -literal.*?\n(.*?)\.Ed", MANUAL)
    write(log.path, json.dumps({**json.loads(record), "time": json.loads(line(""))["time"]}) + "\n"
          + line("pypi.org", count=2) + line("old.test", age=86500))
    assert json.loads(postern.outside("sh", "-ec", counting).ok()) == {
        "host": "pypi.org", "requests": 3}
    write(workspace / "Makefile", "all:\n\tcurl -s http://a.test/\n")
    assert postern.outside("sh", "-ec", learning).ok().endswith("[network]\nallow = a.test\n")


def test_records_can_go_to_standard_output(postern, log):
    proxy = postern.proxy("--log", "-")
    assert proxy.status("a.test:443") == 403
    wait_for(lambda: proxy.process.out.endswith("\n"), "a record")
    assert json.loads(proxy.process.out)["host"] == "a.test" and not log.path.exists()


def test_a_sandbox_sees_its_own_run_alone(postern, log, isolation):
    write(log.path, line("earlier.test"))
    fetch = "curl -s http://mine.test/; "
    table = postern.sh(fetch + "postern log").ok()
    assert "allow = mine.test" in row(table, "mine.test") and "earlier.test" not in table
    assert "ask the user" in table


def test_a_sandbox_can_follow_its_run(postern):
    script = ("curl -so /dev/null http://one.test/; postern log --follow --json | "
              "{ read -r a; curl -so /dev/null http://two.test/; read -r b; echo $a $b; }")
    assert re.findall(r'"host":"(.*?)"', postern.sh(script).ok()) == ["one.test", "two.test"]


@pytest.fixture
def supervisor(postern, scratch):
    """A socket that postern takes for that of a sandbox's supervisor."""
    path = scratch / "socket"
    with message_socket() as listener:
        listener.settimeout(PATIENCE)
        listener.bind(str(path))
        path.chmod(0o777)
        listener.listen()
        postern.env["POSTERN_SOCKET"] = str(path)
        yield listener


def test_a_supervisor_that_does_not_answer_is_given_ten_seconds(postern, supervisor):
    start = time.monotonic()
    result = postern("log", env={"POSTERN_TEST_LOG_SPEEDUP": "25"})
    assert 0.4 < time.monotonic() - start < 9
    assert result.returncode == 1 and "did not answer in time" in result.stderr


def test_following_inside_prints_equal_records_once_each(postern, supervisor, scratch):
    follower = postern.start("log", "--follow", "--json", env={"POSTERN_TEST_LOG_SPEEDUP": "2"})
    twins = 2 * line("twin.test")
    for number, text in enumerate([twins, twins + line("last.test")]):
        with supervisor.accept()[0] as link, write(scratch / str(number), text).open() as copy:
            assert receive_message(link)[0] == b"L"
            send_message(link, b"\0", [copy.fileno()])
    follower.wait_output("last.test")
    assert follower.out.count('"twin.test"') == 2
