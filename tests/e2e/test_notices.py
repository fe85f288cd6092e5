"""What `postern run` itself says on standard error, and how much of it."""
import fcntl
import os
import re

import pytest

REFUSE = """
import os, socket, sys
port = int(os.environ["https_proxy"].rsplit(":", 1)[1].strip("/"))
for number in range({count}):
    with socket.create_connection(("127.0.0.1", port)) as proxy:
        proxy.sendall(b"CONNECT {name}:{port} HTTP/1.1\\r\\n\\r\\n" % number)
        proxy.recv(1)
print("done", flush=True)
"""


def requests(count, name="h%d.test", port=443):
    return REFUSE.format(count=count, name=name, port=port)


def test_a_host_gets_one_line_and_the_run_a_summary(postern):
    errors = postern.sh("for i in 1 2 3; do curl -s https://other.test/; done").stderr
    assert errors.count('Add "allow = other.test"') == 1
    assert "refused 3 requests" in errors


def test_quiet_prints_neither_but_still_logs(postern, log):
    assert postern.sh("curl -s https://other.test/", "--quiet").stderr == ""
    assert log.records(event="refused", host="other.test")


@pytest.mark.parametrize("count", [100, 101])
def test_a_hundred_refused_hosts_get_a_line(postern, log, count):
    errors = postern.python(requests(count)).stderr
    assert len(re.findall(r"refused h\d+\.test:443", errors)) == 100
    assert ("further refused hosts" in errors) == (count > 100)
    assert len(log.records(event="refused")) == count


@pytest.mark.parametrize("count", [20, 21])
def test_twenty_unreachable_hosts_get_a_line(postern, host, count):
    errors = postern.python(requests(count, port=host.CLOSED), "--allow", "*.test:*").stderr
    assert len(re.findall(r"h\d+\.test:9\b", errors)) == 20


def test_a_stderr_that_nobody_reads_holds_nothing_up(postern, log):
    reader, writer = os.pipe()
    os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
    process = postern.start("run", "--", "/usr/bin/python3", "-c", requests(100) + "input()",
                            stderr=writer, stdin=-1)
    os.close(writer)
    process.wait_output("done")
    assert len(log.records(event="refused")) == 100
    with open(reader) as errors:
        left_out = next(line for line in errors if "left out" in line)
        process.stdin.close()
        errors.read()
    assert 0 < int(left_out.split()[1]) < 100


def test_a_run_with_no_workspace_is_told_so(postern, home):
    assert postern.run("true").stderr == ""
    for folder in (home, home.parent, "/"):
        assert "running with no workspace" in postern.run("true", cwd=folder).stderr


def test_a_log_on_standard_output_is_not_offered_for_reading(postern):
    result = postern.sh("curl -s https://other.test/", "--log", "-")
    assert '"host":"other.test"' in result.stdout
    assert "postern allow other.test" in result.stderr and "postern log" not in result.stderr
