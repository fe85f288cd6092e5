"""`postern log --runs`, and the runs in the HTML report."""
import json
import re

from rig import write


def runs(postern, *flags):
    return list(map(json.loads, postern("log", "--runs", "--json", *flags).ok().splitlines()))


def record(run, **fields):
    return json.dumps({"v": 1, "time": "2026-01-01T00:00:00Z", "run": run, "event": "allowed",
                       **fields}) + "\n"


def test_each_run_has_its_own_hosts_files_and_bytes(postern, home, workspace, scratch, log):
    write(home / "notes/a")
    postern.sh("curl -s https://a.test/ https://b.test/; cat ~/notes/a", "--allow", "a.test",
               "--trace")
    postern.run("--allow", "c.test", "curl", "-s", "http://c.test/", cwd=scratch).ok()
    first, second = runs(postern)
    assert (first["command"], first["workspace"]) == ("sh", str(workspace))
    assert [(each["host"], each["allowed"], each["refused"])
            for each in sorted(first["hosts"], key=str)] == [("a.test", 1, 0), ("b.test", 0, 1)]
    assert {"path": str(home / "notes/a"), "access": "read", "count": 1} in first["files"]
    assert first["bytes_received"] == log.wait(event="allowed", host="a.test")["bytes_received"] > 0
    assert [each["host"] for each in second["hosts"]] == ["c.test"] and second["files"] == []
    assert runs(postern, "--here") == [first] and runs(postern, "--run", "last") == [second]

    titles, *rows = postern("log", "--runs").ok().splitlines()
    assert titles.split()[3:] == ["HOSTS", "REFUSED", "FILES", "SENT", "RECEIVED", "WORKSPACE"]
    assert re.fullmatch(rf"{second['run']} .* curl +1 +0 +0 +\d+ B +\d+ B  {scratch}", rows[1])

    latest, earlier = postern("log", "--html", "-").ok().split("<details")[1:]
    assert "c.test" in latest and "a.test" not in latest and "notes/a" not in latest
    assert all(text in earlier for text in ("a.test", "1 refused", "notes/a", "KiB received"))


def test_what_a_command_chose_stays_text(postern, log):
    odd = "<img src=x>\x1b[2J"
    write(log.path, record("a", command=odd, workspace=odd, program=odd, host="a.test")
          + record("a", event="file", path=odd, access="<i>", bytes_sent=2 ** 63 - 1))
    assert "\x1b" not in postern("log", "--runs").ok()
    page = postern("log", "--html", "-").ok()
    assert "<img" not in page and "<i>" not in page and "8.0 EiB sent" in page


def test_the_list_of_runs_is_bounded(postern, log):
    assert "No run has a record" in postern("log", "--runs").ok()
    for extra in 0, 1:
        write(log.path, "".join(record(f"{number:08x}") for number in range(199 + extra))
              + "".join(record("many", host=f"h{number}.test") for number in range(100 + extra)))
        listed = runs(postern)
        assert (len(listed), listed[0]["run"]) == (200, f"{extra:08x}")
        assert (len(listed[-1]["hosts"]), listed[-1]["complete"]) == (100, not extra)
        assert ("only the latest 200" in postern("log", "--runs").stderr) == extra
        assert postern("log", "--html", "-").ok().count("<p>Only the") == 2 * extra
